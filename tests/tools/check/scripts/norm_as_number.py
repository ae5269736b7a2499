"""A norm that is kept as a Python number has no history.

expect: second-order
"""

import torch


class Norm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        ctx.norm = x.norm().item()  # fault
        return x.norm()

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return grad * x / ctx.norm


Norm.apply(torch.randn(5, requires_grad=True)).backward()
