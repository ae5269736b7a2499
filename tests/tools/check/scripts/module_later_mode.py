"""Only evaluation takes the branch that stays on the CPU.

expect: device
"""

import torch


class Mask(torch.nn.Module):
    def forward(self, x):
        if self.training:
            return x * 2
        return x.masked_fill(torch.eye(3, dtype=torch.bool), 0)  # fault


mask = Mask()
for step in range(5):
    mask.train(step < 4)(torch.randn(3, 3))
