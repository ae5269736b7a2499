"""The first derivative is right, and the second is lost.

expect: second-order
"""

import torch


class Linearized(torch.nn.Module):
    def forward(self, x):
        fixed = x.detach()  # fault
        return fixed.sin() + (x - fixed) * fixed.cos()


x = torch.randn(4, 3, requires_grad=True)
Linearized()(x).sum().backward()
