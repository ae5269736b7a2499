"""Gradients through `dopri5`, which reads values at every step to choose the size of the next."""

import time

import torch
from torchdiffeq import odeint

torch.manual_seed(0)
field = torch.nn.Sequential(torch.nn.Linear(2, 50), torch.nn.Tanh(), torch.nn.Linear(50, 2))
optimizer = torch.optim.Adam(field.parameters(), lr=1e-2)
times = torch.linspace(0, 3, 10)
began = time.perf_counter()
for _ in range(100):
    start = torch.randn(20, 2)
    target = start * (-times).exp()[:, None, None]
    optimizer.zero_grad()
    loss = (odeint(lambda t, y: field(y), start, times, rtol=1e-6, atol=1e-8) - target).abs().mean()
    loss.backward()
    optimizer.step()
with torch.no_grad():
    result = odeint(lambda t, y: field(y), torch.ones(1, 2), times)[1].sum().item()
print(time.perf_counter() - began, result)
