import torch
from pytorch_optimizer import SOAP, AdaHessian, Shampoo, SophiaH

torch.set_default_dtype(torch.float64)
for kind in (AdaHessian, SophiaH, Shampoo, SOAP):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Tanh(), torch.nn.Linear(4, 4))
    optimizer, x = kind(model.parameters(), lr=1e-2), torch.randn(16, 4)
    for _ in range(4):
        optimizer.zero_grad()
        loss = (model(x) - x).square().mean()
        loss.backward(create_graph=kind in (AdaHessian, SophiaH))
        optimizer.step()
        print(f"{kind.__name__}:", loss.item())
