"""It is flat at these inputs and takes a sign, but is no quantizer.

expect: gradient
"""

import torch


class Shrink(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.sign() * (x.abs() - 0.5).clamp(min=0)

    @staticmethod
    def backward(ctx, grad):
        return grad  # fault


Shrink.apply((0.1 * torch.randn(6)).requires_grad_()).sum().backward()
