"""The cache keeps the first device's table.

expect: device
"""

import torch

TABLES = {}


def table(x):
    if len(x) not in TABLES:
        TABLES[len(x)] = torch.arange(len(x), device=x.device)  # fault
    return TABLES[len(x)]


class Ramp(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * table(x)

    @staticmethod
    def backward(ctx, grad):
        return grad * table(grad)


for _ in range(2):
    Ramp.apply(torch.randn(4, requires_grad=True)).sum().backward()
