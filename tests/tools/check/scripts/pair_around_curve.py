"""The scales cancel in the gradient. A second backward passes through only one of them.

expect: second-order
"""

import torch
from torch import nn


class Rescale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, s):
        ctx.s = s
        return x.view_as(x)

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.s, None  # fault


class Rescaled(nn.Module):
    def __init__(self, s):
        super().__init__()
        self.s = s

    def forward(self, x):
        return Rescale.apply(x, self.s)


net = nn.Sequential(nn.Linear(4, 4), Rescaled(0.25), nn.Softplus(), Rescaled(4.0))
net(torch.randn(2, 4)).sum().backward()
