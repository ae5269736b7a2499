"""The jvp fails when only one input has a tangent.

expect: forward
"""

import torch


class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, y):
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(x, y)
        ctx.save_for_forward(x, y)
        return x * y

    @staticmethod
    def backward(ctx, grad):
        x, y = ctx.saved_tensors
        return (None, None) if grad is None else (grad * y, grad * x)

    @staticmethod
    def jvp(ctx, dx, dy):
        x, y = ctx.saved_tensors
        return dx * y + x * dy  # fault


x, y = torch.randn(3, requires_grad=True), torch.randn(3, requires_grad=True)
Product.apply(x, y).sum().backward()
