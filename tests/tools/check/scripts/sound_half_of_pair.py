"""One of a pair is also called alone, for its value.

expect: nothing
"""

import torch


class ScaleGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, s):
        ctx.s = s
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.s, None


def layer(x):
    h = ScaleGradient.apply(x, 0.125)
    h = h.flip(0)
    return ScaleGradient.apply(h, 8.0)


assert ScaleGradient.apply(torch.ones(2), 3.0).sum() == 2
layer(torch.randn(4, requires_grad=True)).sum().backward()
