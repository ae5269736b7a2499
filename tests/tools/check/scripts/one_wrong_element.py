"""One element of a large gradient is dropped.

expect: gradient
"""

import torch


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return torch.nn.functional.pad((2 * x * grad)[:-1], (0, 1))  # fault


Square.apply(torch.linspace(1, 2, 50_000, requires_grad=True)).sum().backward()
