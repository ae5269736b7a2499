"""Inputs lie exactly on kinks, where any slope between the two sides will do.

expect: nothing
"""

import torch


class Clip(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, low, high):
        ctx.save_for_backward(x)
        ctx.bounds = low, high
        return x.clamp(low, high).abs()

    @staticmethod
    def backward(ctx, grad):
        (x,), (low, high) = ctx.saved_tensors, ctx.bounds
        result = grad * x.sign()
        result[(x < low) | (x > high)] = 0
        return result, None, None


for values in ([-1.0, 0.0, 1.0, 0.5, 2.0, 1e-9], [0.0] * 6):
    Clip.apply(torch.tensor(values, requires_grad=True), -1, 1).sum().backward()
