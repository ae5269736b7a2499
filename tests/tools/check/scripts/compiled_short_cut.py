"""The branch for the compiler computes something else.

expect: compile
"""

import torch


class Gelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        if torch.compiler.is_compiling():
            return x * torch.sigmoid(1.702 * x)  # fault
        return torch.nn.functional.gelu(x)

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        density = (-x * x / 2).exp() / (2 * torch.pi) ** 0.5
        return grad * ((1 + torch.erf(x / 2**0.5)) / 2 + x * density)


Gelu.apply(torch.randn(6, requires_grad=True)).sum().backward()
