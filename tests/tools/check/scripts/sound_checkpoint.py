"""A re-entrant checkpoint of layers with dropout and running statistics.

expect: nothing
"""

import torch
from torch.utils.checkpoint import checkpoint

nn = torch.nn
block = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Dropout(0.3))
for use_reentrant in (True, False):
    x = torch.randn(6, 3, requires_grad=True)
    checkpoint(block, x, use_reentrant=use_reentrant).sum().backward()
