"""An adjoint method with Euler steps, whose error shrinks with their size.

expect: nothing
"""

import torch


class Flow(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, dt):
        ctx.dt = dt
        for _ in range(round(1 / dt)):
            x = x + dt * x.sin()
        ctx.save_for_backward(x)
        return x

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        for _ in range(round(1 / ctx.dt)):
            x, grad = x - ctx.dt * x.sin(), grad + ctx.dt * grad * x.cos()
        return grad, None


x = torch.randn(4, 3, requires_grad=True)
Flow.apply(x, 0.125).sum().backward()
