"""The step's surrogate does not excuse the weight's gradient.

expect: gradient
"""

import torch


class Gate(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(x, weight)
        return (x > 0) * weight

    @staticmethod
    def backward(ctx, grad):
        _, weight = ctx.saved_tensors
        return grad * weight, grad  # fault


x = torch.randn(4, 3, requires_grad=True)
Gate.apply(x, torch.randn(4, 3, requires_grad=True)).sum().backward()
