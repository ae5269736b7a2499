"""Integer tensors, constants, numbers, strings and None among the arguments.

expect: nothing
"""

import torch


class Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx, table, index, weights, count, mode, unused):
        ctx.save_for_backward(index, weights, count)
        ctx.shape, ctx.scale = table.shape, 2 if mode == "double" else 1
        return table[index] * weights * ctx.scale / int(count)

    @staticmethod
    def backward(ctx, grad):
        index, weights, count = ctx.saved_tensors
        rows = grad * weights * ctx.scale / int(count)
        return grad.new_zeros(ctx.shape).index_add_(0, index, rows), None, None, None, None, None


rest = torch.tensor([0, 2, 2]), torch.rand(3, 1), torch.tensor(3), "double", None
Lookup.apply(torch.randn(4, 2), *rest)
Lookup.apply(torch.randn(4, 2, requires_grad=True), *rest).sum().backward()
