"""Sorting and a median, on values that tie.

expect: nothing
"""

import torch


class SortAndMedian(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        values, order = x.sort()
        ctx.mark_non_differentiable(order)
        ctx.save_for_backward(order)
        return values, values[len(x) // 2].clone(), order

    @staticmethod
    def backward(ctx, by_values, by_median, _):
        (order,) = ctx.saved_tensors
        is_middle = torch.arange(len(order), device=order.device) == len(order) // 2
        return (by_values + by_median * is_middle)[order.argsort()]


for values in ([1.0, 2.0, 2.0, 2.0, 3.0], [1.0] * 5):
    SortAndMedian.apply(torch.tensor(values, requires_grad=True))[1].backward()
