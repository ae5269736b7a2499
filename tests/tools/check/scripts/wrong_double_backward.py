"""The backward is a Function, whose own backward is wrong.

expect: second-order
"""

import torch


class CubeBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, grad, x):
        ctx.save_for_backward(grad, x)
        return 3 * x * x * grad

    @staticmethod
    def backward(ctx, outer):
        grad, x = ctx.saved_tensors
        return 3 * x * x * outer, 3 * x * grad * outer  # fault


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, grad):
        return CubeBackward.apply(grad, *ctx.saved_tensors)


Cube.apply(torch.randn(4, requires_grad=True)).sum().backward()
