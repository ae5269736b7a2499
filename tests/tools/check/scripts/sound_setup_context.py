"""Two outputs and a jvp, first called under two transforms.

expect: nothing
"""

import torch


class SinCos(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x, scale=2.0):
        return (scale * x).sin(), (scale * x).cos()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.scale = inputs[1]
        ctx.save_for_backward(*output)
        ctx.save_for_forward(*output)

    @staticmethod
    def backward(ctx, by_sin, by_cos):
        sin, cos = ctx.saved_tensors
        return ctx.scale * (by_sin * cos - by_cos * sin), None

    @staticmethod
    def jvp(ctx, tangent, _):
        sin, cos = ctx.saved_tensors
        return ctx.scale * tangent * cos, -ctx.scale * tangent * sin


torch.func.vmap(torch.func.grad(lambda x: SinCos.apply(x)[0].sum()))(torch.randn(2, 3))
