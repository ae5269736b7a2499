"""The program never takes a gradient, and no caller makes up for the wrong one.

expect: gradient
"""

import torch
from torch import nn


class Cubed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return 2 * grad * x**2  # fault


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        return Cubed.apply(self.fc(x))


with torch.no_grad():
    Net().eval()(torch.randn(2, 4))
