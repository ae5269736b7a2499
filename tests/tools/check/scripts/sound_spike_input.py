"""It is meant for zeros and ones, where it jumps. Its slopes between them mean nothing.

expect: nothing
"""

import torch


class FirstSpike(torch.autograd.Function):
    @staticmethod
    def forward(ctx, spikes):
        time = torch.zeros_like(spikes[0])
        for step, row in enumerate(spikes, 1):
            time = time + step * row * (time == 0)
        ctx.fired = spikes > 0
        return time

    @staticmethod
    def backward(ctx, grad):
        return -grad * ctx.fired


FirstSpike.apply(torch.eye(3).requires_grad_()).sum().backward()
