"""The caller ties the norm to x, although the program takes no gradient.

expect: nothing
"""

import torch
from torch import nn


class ByNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, norm):
        ctx.save_for_backward(x, norm)
        return x / norm

    @staticmethod
    def backward(ctx, grad):
        x, n = ctx.saved_tensors
        return grad / n - x * (grad * x).sum() / n**3, None


class OnSphere(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        n = x.norm()
        return self.fc(ByNorm.apply(x, n))


with torch.inference_mode():
    OnSphere()(torch.randn(4))
