"""The program does not train the divisor, whose gradient has the wrong sign.

expect: gradient
"""

import torch


class Divide(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, by):
        ctx.save_for_backward(x, by)
        return x / by

    @staticmethod
    def backward(ctx, grad):
        x, by = ctx.saved_tensors
        return grad / by, grad * x / by**2  # fault


x = torch.randn(4, 3, requires_grad=True)
Divide.apply(x, torch.rand(4, 3) + 1).sum().backward()
