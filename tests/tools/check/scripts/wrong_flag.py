"""The weight's gradient depends on whether the input needs one.

expect: gradient
"""

import torch


class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(x, weight)
        return x * weight

    @staticmethod
    def backward(ctx, grad):
        x, weight = ctx.saved_tensors
        return grad * weight, grad * x if ctx.needs_input_grad[0] else None  # fault


x = torch.randn(4, 3, requires_grad=True)
Product.apply(x, torch.randn(4, 3, requires_grad=True)).sum().backward()
