import torch
from neuralop.models import FNO

torch.manual_seed(0)
model = FNO(n_modes=(4, 4), in_channels=2, out_channels=1, hidden_channels=8, n_layers=2)
loss = (model(torch.randn(3, 2, 12, 12)) - 1).square().mean()
loss.backward()
print("loss:", loss.item(), [each.grad.norm().item() for each in model.parameters()])
