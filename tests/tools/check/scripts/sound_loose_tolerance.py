"""The error of the gradient shrinks with the tolerance.

expect: nothing
"""

import torch


class Solve(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, tolerance):
        y = torch.zeros_like(x)
        while (y - (y / 2 + x).tanh()).abs().max() > tolerance:
            y = (y / 2 + x).tanh()
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx, grad):
        slope = 1 - ctx.saved_tensors[0] ** 2
        return grad * slope / (1 - slope / 2), None


Solve.apply(torch.linspace(-1, 1, 6, requires_grad=True), 0.02).sum().backward()
