"""The forward clamps its input, and does not mark it dirty.

expect: mutation
"""

import torch


class Relu(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        x.clamp_(min=0)  # fault
        ctx.save_for_backward(x > 0)
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0]


Relu.apply(torch.randn(6, requires_grad=True) * 2).sum().backward()
