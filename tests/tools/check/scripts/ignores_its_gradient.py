"""The program's loss is a sum, so its own gradient happens to be right.

expect: gradient
"""

import torch


class Roll(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.roll(1, 0)

    @staticmethod
    def backward(ctx, grad):
        return grad  # fault


def loss(x):
    return Roll.apply(x).sum()


x = torch.randn(4, 3, requires_grad=True)
loss(x).backward()
