"""Each is wrong alone: one scales the gradient up, and the other scales it down again.

expect: nothing
"""

import torch


class Enter(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return grad / 8


class Leave(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return grad * 8


x = torch.randn(4, 3, requires_grad=True)
hidden = Enter.apply(x).cumsum(0)
y = Leave.apply(hidden)
y.sum().backward()
