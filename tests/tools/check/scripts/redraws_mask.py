"""The backward of a dropout draws another mask.

expect: gradient
"""

import torch


class Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return 2 * x * (torch.rand(x.shape, device=x.device) < 0.5)

    @staticmethod
    def backward(ctx, grad):
        mask = torch.rand(grad.shape, device=grad.device) < 0.5  # fault
        return 2 * grad * mask


Dropout.apply(torch.randn(40, requires_grad=True)).sum().backward()
