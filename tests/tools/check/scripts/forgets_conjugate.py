"""A complex gradient needs the conjugate of the slope.

expect: gradient
"""

import torch


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, z):
        ctx.save_for_backward(z)
        return z * z

    @staticmethod
    def backward(ctx, grad):
        (z,) = ctx.saved_tensors
        return 2 * z * grad  # fault


Square.apply(torch.randn(4, dtype=torch.complex64, requires_grad=True)).abs().sum().backward()
