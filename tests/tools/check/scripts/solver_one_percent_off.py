"""An error of 1% stays however tight the tolerance is.

expect: gradient
"""

import torch


class Settle(torch.autograd.Function):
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
        return 0.99 * grad * slope / (1 - slope / 2), None  # fault


Settle.apply(torch.linspace(-1, 1, 6, requires_grad=True), 1e-3).sum().backward()
