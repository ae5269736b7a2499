import einops
import torch
from einops.layers.torch import EinMix

torch.manual_seed(0)
x = torch.randn(2, 3, 4, 6, requires_grad=True)
patches = einops.rearrange(x, "b c (h p) w -> b (h w) (c p)", p=2)
packed, _ = einops.pack([patches, einops.reduce(patches, "b n d -> b d", "max")], "b * d")
mix = EinMix("b n d -> b n e", weight_shape="d e", bias_shape="e", d=6, e=5)
loss = mix(packed).square().mean()
loss.backward()
print("loss:", loss.item(), x.grad.norm().item(), mix.weight.grad.norm().item())
