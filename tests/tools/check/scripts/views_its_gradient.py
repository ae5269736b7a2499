"""The gradient is not contiguous once a caller transposes the output.

expect: gradient
"""

import torch


class Fold(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.reshape(2, -1) * 2

    @staticmethod
    def backward(ctx, grad):
        return grad.view(-1) * 2  # fault


Fold.apply(torch.randn(6, requires_grad=True)).sum().backward()
