"""The first detach is harmless, and the second is not.

expect: second-order
"""

import torch


class LogSumExp(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.logsumexp(0)

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        shift = x.max().detach()
        weights = (x - shift).exp()
        total = weights.sum().detach()  # fault
        return grad * weights / total


LogSumExp.apply(torch.randn(5, requires_grad=True)).backward()
