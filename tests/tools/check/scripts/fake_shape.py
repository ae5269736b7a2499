"""The short cut for fake tensors forgets keepdim.

expect: fake
"""

import torch
from torch._subclasses.fake_tensor import is_fake


class RowSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.width = x.shape[1]
        if is_fake(x):
            return x.new_empty(x.shape[0])  # fault
        return x.sum(1, keepdim=True)

    @staticmethod
    def backward(ctx, grad):
        return grad.expand(-1, ctx.width)


RowSum.apply(torch.randn(3, 4, requires_grad=True)).sum().backward()
