"""Only a branch that the first calls do not take is wrong.

expect: gradient
"""

import torch


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, mode):
        ctx.mode = mode
        return x * (3 if mode == "triple" else 1)

    @staticmethod
    def backward(ctx, grad):
        if ctx.mode == "triple":
            return grad * 2, None  # fault
        return grad, None


for mode in ["keep"] * 5 + ["triple"]:
    Scale.apply(torch.randn(3, requires_grad=True), mode).sum().backward()
