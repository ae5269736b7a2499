"""A quantizer's scale may come from all of the elements.

expect: nothing
"""

import torch


class Ternary(torch.autograd.Function):
    @staticmethod
    def forward(ctx, w):
        scale = w.abs().mean()
        return (w / scale).round().clamp(-1, 1) * scale

    @staticmethod
    def backward(ctx, grad):
        return grad


Ternary.apply(torch.randn(4, 4, requires_grad=True)).sum().backward()
