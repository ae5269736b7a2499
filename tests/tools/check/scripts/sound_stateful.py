"""The result depends on a count of calls, and on statistics of earlier ones.

expect: nothing
"""

import torch


class Warmup(torch.autograd.Function):
    calls = 0
    means = ()

    @staticmethod
    def forward(ctx, x):
        Warmup.calls += 1
        ctx.scale = Warmup.calls / 10
        centre = Warmup.means[-1].to(x.device) if Warmup.means else 0
        Warmup.means += (x.mean(0),)
        return (x - centre) * ctx.scale

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.scale


for _ in range(3):
    Warmup.apply(torch.randn(4, 2, requires_grad=True)).sum().backward()
assert Warmup.calls == len(Warmup.means) == 3
