"""A second call overwrites the first one's mask.

expect: gradient
"""

import torch


class Shrink(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        Shrink.mask = x.abs() > 0.5
        return x * Shrink.mask

    @staticmethod
    def backward(ctx, grad):
        return grad * Shrink.mask  # fault


x = torch.randn(4, 3, requires_grad=True)
Shrink.apply(x).sum().backward()
