"""A quantizer with a learned scale is flat in its input, and both gradients are surrogates.

expect: nothing
"""

import torch


class Quantize(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, scale):
        ctx.save_for_backward(x, scale)
        return (x / scale).round() * scale

    @staticmethod
    def backward(ctx, grad):
        x, scale = ctx.saved_tensors
        return grad, (grad * ((x / scale).round() - x / scale)).sum()


x = torch.randn(4, 3, requires_grad=True)
Quantize.apply(x, torch.tensor(0.3, requires_grad=True)).sum().backward()
