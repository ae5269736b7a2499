"""The registered backward of an operator lacks a factor.

expect: gradient
"""

import torch


@torch.library.custom_op("scripts::cube", mutates_args=())
def cube(x: torch.Tensor) -> torch.Tensor:
    return x**3


def save(ctx, inputs, output):
    ctx.save_for_backward(*inputs)


def backward(ctx, grad):
    return grad * ctx.saved_tensors[0] ** 2  # fault


cube.register_autograd(backward, setup_context=save)
x = torch.randn(4, 3, requires_grad=True)
cube(x).sum().backward()
