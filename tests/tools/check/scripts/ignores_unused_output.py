"""Gradients are not materialised, but None is not allowed for.

expect: gradient
"""

import torch


class Pair(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.set_materialize_grads(False)
        return 2 * x, 3 * x

    @staticmethod
    def backward(ctx, first, second):
        return 2 * first + 3 * second  # fault


sum(Pair.apply(torch.randn(3, requires_grad=True))).sum().backward()
