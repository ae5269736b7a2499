"""Both subclasses inherit one wrong backward.

expect: gradient
"""

import torch


class Monomial(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, exponent):
        ctx.save_for_backward(x)
        ctx.exponent = exponent
        return x**exponent

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0] ** (ctx.exponent - 1), None  # fault


class Square(Monomial):
    pass


class Cube(Monomial):
    pass


x = torch.randn(4, 3, requires_grad=True)
(Square.apply(x, 2) + Cube.apply(x, 3)).sum().backward()
