"""A solver that stops early, with the gradient of the exact solution.

expect: nothing
"""

import torch


class FixedPoint(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        y = torch.zeros_like(x)
        for _ in range(8):
            y = (y / 2 + x).tanh()
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx, grad):
        slope = 1 - ctx.saved_tensors[0] ** 2
        return grad * slope / (1 - slope / 2)


FixedPoint.apply(torch.linspace(-1, 1, 7, requires_grad=True)).sum().backward()
