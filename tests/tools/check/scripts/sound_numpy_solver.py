"""A solver in NumPy gives a value and a slope, which a Function attaches.

expect: nothing
"""

import numpy as np
import torch


class Tie(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, value, slope):
        ctx.save_for_backward(slope)
        return value.clone()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0], None, None


def solve(x):
    given, x = x, x.detach().cpu().numpy()
    return Tie.apply(given, given.new_tensor(np.sin(x).sum()), given.new_tensor(np.cos(x)))


x = torch.randn(4, 3, requires_grad=True)
solve(x).backward()
