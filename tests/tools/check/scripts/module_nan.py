"""The norm of each point from itself has no slope.

expect: gradient
"""

import torch


class Distances(torch.nn.Module):
    def forward(self, x):
        squares = (x[:, None] - x).square().sum(-1)
        distances = squares.sqrt()  # fault
        return torch.where(squares > 0, distances, 0)


x = torch.randn(4, 3, requires_grad=True)
Distances()(x)
