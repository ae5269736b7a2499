"""The window is made in the default dtype.

expect: dtype
"""

import torch


class Smooth(torch.nn.Module):
    def forward(self, x):
        window = torch.ones(1, 1, 3, device=x.device) / 3  # fault
        return torch.nn.functional.conv1d(x, window)


Smooth()(torch.randn(2, 1, 8))
