"""A new tensor is made of numbers, so the angle learns nothing.

expect: gradient
"""

import torch


class Rotate(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.angle = torch.nn.Parameter(torch.tensor(0.3))
        self.bias = torch.nn.Parameter(torch.zeros(2))

    def forward(self, x):
        sin, cos = self.angle.sin(), self.angle.cos()
        matrix = x.new_tensor([[cos, -sin], [sin, cos]])  # fault
        return x @ matrix + self.bias


torch.nn.Sequential(torch.nn.Linear(3, 2), Rotate())(torch.randn(5, 3)).sum().backward()
