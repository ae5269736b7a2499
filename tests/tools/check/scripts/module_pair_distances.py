"""Each point's distance from itself is a norm of zeros, whose curvature is NaN on PyTorch.

expect: second-order
"""

import torch


class Lengths(torch.nn.Module):
    def forward(self, x):
        return (x[:, None] - x).norm(dim=-1)  # fault


Lengths()(torch.randn(4, 3, requires_grad=True)).sum().backward()
