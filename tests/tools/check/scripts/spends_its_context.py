"""Backward takes apart what it needs for a second pass.

expect: gradient
"""

import torch


class Triple(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.factors = [3]
        return x * 3

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, grad):
        return grad * ctx.factors.pop()  # fault


x = torch.randn(4, 3, requires_grad=True)
Triple.apply(x).sum().backward()
