"""One kernel takes only float32, and the other works in half precision.

expect: nothing
"""

import torch


class SingleOnly(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        assert x.dtype == torch.float32
        ctx.save_for_backward(x)
        return x.sin().cumsum(0) + 100

    @staticmethod
    def backward(ctx, grad):
        return grad.flip(0).cumsum(0).flip(0) * ctx.saved_tensors[0].cos()


class InHalf(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.half().tanh().to(x.dtype)

    @staticmethod
    def backward(ctx, grad):
        return (grad.half() * (1 - ctx.saved_tensors[0].half().tanh() ** 2)).to(grad.dtype)


InHalf.apply(SingleOnly.apply(torch.randn(12, requires_grad=True)) - 100).sum().backward()
