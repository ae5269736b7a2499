"""Backward ignores an output that the wrapper does not hand out.

expect: nothing
"""

import torch


class WithSlope(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sin(), x.cos()

    @staticmethod
    def backward(ctx, grad, _):
        return grad * ctx.saved_tensors[0].cos()


def sin(x):
    value, _ = WithSlope.apply(x)
    return value


x = torch.randn(4, 3, requires_grad=True)
sin(x).sum().backward()
