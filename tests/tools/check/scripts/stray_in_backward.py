"""A helper of the backward makes its weights on the CPU.

expect: device
"""

import torch


def ramp(count, dtype):
    steps = torch.arange(count, dtype=dtype)  # fault
    return steps + 1


class Ramp(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * torch.arange(1, len(x) + 1, device=x.device)

    @staticmethod
    def backward(ctx, grad):
        weights = ramp(len(grad), grad.dtype)
        return grad * weights


Ramp.apply(torch.randn(4, requires_grad=True)).sum().backward()
