"""The infinite slope is that of the last operation, whose rule reads only its result.

expect: gradient
"""

import torch
from torch import nn


class Distances(nn.Module):
    def forward(self, x):
        d = (x[:, None] - x[None]).square().sum(-1)
        return d.sqrt()  # fault


Distances()(torch.randn(4, 3, requires_grad=True)).sum().backward()
