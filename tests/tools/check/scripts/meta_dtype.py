"""The short cut for meta tensors forgets the dtype.

expect: fake
"""

import torch


class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        if x.is_meta:
            return torch.empty(x.shape, device=x.device)  # fault
        return 2 * x

    @staticmethod
    def backward(ctx, grad):
        return 2 * grad


Double.apply(torch.randn(3, dtype=torch.float64, requires_grad=True)).sum().backward()
