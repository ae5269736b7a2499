"""The jvp has the wrong sign.

expect: forward
"""

import torch


class Cos(torch.autograd.Function):
    @staticmethod
    def forward(x):
        return x.cos()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)
        ctx.save_for_forward(*inputs)

    @staticmethod
    def backward(ctx, grad):
        return -grad * ctx.saved_tensors[0].sin()

    @staticmethod
    def jvp(ctx, tangent):
        return tangent * ctx.saved_tensors[0].sin()  # fault


Cos.apply(torch.randn(4, requires_grad=True)).sum().backward()
