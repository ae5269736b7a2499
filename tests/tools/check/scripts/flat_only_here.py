"""The forward is flat at these inputs, but not everywhere.

expect: gradient
"""

import torch


class Rectify(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clamp(min=0)

    @staticmethod
    def backward(ctx, grad):
        return grad  # fault


Rectify.apply(torch.full((4,), -3.0, requires_grad=True)).sum().backward()
