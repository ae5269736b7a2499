"""The wrong term would vanish with its coefficient, which is no tolerance.

expect: gradient
"""

import torch


class Decay(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, rate):
        ctx.rate = rate
        for _ in range(3):
            x = x - rate * x
        return x

    @staticmethod
    def backward(ctx, grad):
        return grad * (1 - ctx.rate) ** 2, None  # fault


x = torch.randn(4, 3, requires_grad=True)
Decay.apply(x, 0.01).sum().backward()
