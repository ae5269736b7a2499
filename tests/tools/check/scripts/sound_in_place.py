"""A write that is declared with mark_dirty.

expect: nothing
"""

import torch


class Exp(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x.exp_())
        ctx.save_for_backward(x)
        ctx.save_for_forward(x)
        return x

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0]

    @staticmethod
    def jvp(ctx, tangent):
        return tangent.mul_(ctx.saved_tensors[0])


Exp.apply(torch.randn(4, requires_grad=True).clone()).sum().backward()
