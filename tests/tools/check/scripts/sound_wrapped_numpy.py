"""NumPy in both passes, but inside a Function that has every rule.

expect: nothing
"""

import numpy as np
import torch


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(x):
        return torch.tensor(np.flip(x.detach().cpu().numpy(), -1).copy(), device=x.device)

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass

    @staticmethod
    def backward(ctx, grad):
        return Reverse.apply(grad)

    @staticmethod
    def vmap(info, in_dims, x):
        return Reverse.apply(x.movedim(in_dims[0], 0)), 0


Reverse.apply(torch.randn(4, requires_grad=True)).sum().backward()
