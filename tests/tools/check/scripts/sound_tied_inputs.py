"""The caller always passes exp(x) too, and the whole gradient goes to x.

expect: nothing
"""

import torch


class TimesExp(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, exp):
        ctx.save_for_backward(x, exp)
        return x * exp

    @staticmethod
    def backward(ctx, grad):
        x, exp = ctx.saved_tensors
        return grad * exp * (1 + x), None


x = torch.randn(4, 3, requires_grad=True)
exp = x.exp()
TimesExp.apply(x, exp).sum().backward()
