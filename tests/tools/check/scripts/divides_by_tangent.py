"""The jvp is NaN for a tangent of zero.

expect: forward
"""

import torch


class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return 2 * x

    @staticmethod
    def backward(ctx, grad):
        return 2 * grad

    @staticmethod
    def jvp(ctx, tangent):
        size = tangent.norm()
        return 2 * size * (tangent / size)  # fault


Double.apply(torch.randn(4, requires_grad=True)).sum().backward()
