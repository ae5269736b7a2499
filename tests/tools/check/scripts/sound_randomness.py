"""Draws from four sources, of which the last cannot be rewound.

expect: nothing
"""

import random

import numpy as np
import torch


class Noisy(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, is_fresh):
        number = np.random.default_rng().random() if is_fresh else np.random.rand()
        scale = (torch.rand_like(x) > 0.3) * (1 + number + random.random())
        ctx.save_for_backward(scale)
        return x * scale

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0], None


for is_fresh in (False, True):
    Noisy.apply(torch.randn(20, requires_grad=True), is_fresh).sum().backward()
