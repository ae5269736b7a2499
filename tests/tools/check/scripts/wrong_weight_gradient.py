"""One of three gradients is transposed, which a square weight hides.

expect: gradient
"""

import torch


class Affine(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, bias):
        ctx.save_for_backward(x, weight)
        return x @ weight.t() + bias

    @staticmethod
    def backward(ctx, grad):
        x, weight = ctx.saved_tensors
        by_x = grad @ weight
        by_weight = x.t() @ grad  # fault
        by_bias = grad.sum(0)
        return by_x, by_weight, by_bias


layer = torch.nn.Linear(4, 4)
Affine.apply(torch.randn(3, 4, requires_grad=True), layer.weight, layer.bias).sum().backward()
