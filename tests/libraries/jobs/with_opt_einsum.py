import opt_einsum
import torch

torch.manual_seed(0)
a, b, c = (torch.randn(shape, requires_grad=True) for shape in [(3, 4, 5), (5, 6), (6, 4, 2)])
loss = opt_einsum.contract("ijk,kl,ljm->im", a, b, c).square().mean()
loss.backward()
print("loss:", loss.item(), [each.grad.norm().item() for each in (a, b, c)])
