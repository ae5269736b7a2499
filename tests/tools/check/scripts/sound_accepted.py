"""A straight-through estimator is wrong on purpose, and says so.

expect: nothing
"""

import torch


class Round(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.round()

    @staticmethod
    def backward(ctx, grad):
        return grad  # rushlight: accept gradient


Round.apply(torch.randn(5, requires_grad=True)).sum().backward()
