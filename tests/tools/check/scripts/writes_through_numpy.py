"""The write to the input is one that no version counter sees.

expect: mutation
"""

import torch


class Shift(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        values = x.detach().cpu().numpy()
        values += 1  # fault
        return torch.tensor(values, device=x.device)

    @staticmethod
    def backward(ctx, grad):
        return grad


Shift.apply(torch.randn(4, requires_grad=True) * 2).sum().backward()
