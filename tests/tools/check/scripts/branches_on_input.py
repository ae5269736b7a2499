"""The backward branches on a saved input, so it has no per-sample gradients.

expect: vmap
"""

import torch


class Relu(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.clamp(min=0)

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        if (x > 0).all():  # fault
            return grad
        return grad * (x > 0)


Relu.apply(torch.randn(9, requires_grad=True)).sum().backward()
