"""A batch of gradients does not fit into zeros that are made for one.

expect: vmap
"""

import torch


class Head(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x[:2].clone()

    @staticmethod
    def backward(ctx, grad):
        result = torch.zeros_like(ctx.saved_tensors[0])
        result[:2] = grad  # fault
        return result


Head.apply(torch.randn(5, requires_grad=True)).sum().backward()
