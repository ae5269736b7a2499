"""An output keeps its history as an attribute of ctx too.

expect: nothing
"""

import torch


class Tanh(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.result = x.tanh()
        return ctx.result

    @staticmethod
    def backward(ctx, grad):
        return grad * (1 - ctx.result**2)


Tanh.apply(torch.randn(4, requires_grad=True)).sum().backward()
