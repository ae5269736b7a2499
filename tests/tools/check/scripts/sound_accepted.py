"""Gradient reversal is wrong on purpose, and says so.

expect: nothing
"""

import torch


class Negate(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return -grad  # rushlight: accept gradient


Negate.apply(torch.randn(5, requires_grad=True)).sum().backward()
