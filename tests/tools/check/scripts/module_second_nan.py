"""The slope is finite at zero, but the curvature is not.

expect: second-order
"""

import torch


class Power(torch.nn.Module):
    def forward(self, x):
        size = x.abs()
        power = size**1.5  # fault
        return power.sum()


Power()(torch.tensor([0.0, 1.0], requires_grad=True)).backward()
