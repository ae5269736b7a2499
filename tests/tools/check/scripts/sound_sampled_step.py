"""The forward is flat wherever its input is a probability, and raises elsewhere.

expect: nothing
"""

import torch


class Sample(torch.autograd.Function):
    @staticmethod
    def forward(ctx, p):
        return torch.bernoulli(p)

    @staticmethod
    def backward(ctx, grad):
        return grad


Sample.apply(torch.randn(3, 4, requires_grad=True).sigmoid()).sum().backward()
