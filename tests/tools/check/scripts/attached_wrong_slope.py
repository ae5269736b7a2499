"""The slope that the caller attaches is not that of its value.

expect: gradient
"""

import torch


class Fasten(torch.autograd.Function):
    @staticmethod
    def forward(ctx, value, slope, x):
        ctx.slope = slope
        return value.clone()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, grad):
        return None, None, grad * ctx.slope  # fault


x = torch.randn(4, 3, requires_grad=True)
plain = x.detach()
Fasten.apply((plain**3).sum(), 2 * plain**2, x).backward()
