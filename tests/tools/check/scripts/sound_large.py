"""Many elements, of very different sizes, summed to one number.

expect: nothing
"""

import torch


class LogCosh(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return (x.abs() + torch.log1p((-2 * x.abs()).exp())).mean()

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return grad * x.tanh() / x.numel()


x = torch.randn(200, 250) * torch.logspace(-4, 3, 250)
LogCosh.apply(x.requires_grad_()).backward()
