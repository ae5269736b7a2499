"""The two scales do not cancel.

expect: gradient
"""

import torch


class Lower(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return grad / 4  # fault


class Lift(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return grad * 8  # fault


x = torch.randn(4, 3, requires_grad=True)
Lift.apply(Lower.apply(x).tanh()).sum().backward()
