"""Gradients that mean something else by design, and a weight that is passed only if trained.

expect: nothing
"""

import torch


class Turn(torch.autograd.Function):
    """The angle of a unit vector. Its gradient is by that angle, padded with a zero."""

    @staticmethod
    def forward(ctx, unit):
        return torch.atan2(unit[..., 1:], unit[..., :1])

    @staticmethod
    def backward(ctx, grad):
        return torch.cat([grad, torch.zeros_like(grad)], -1)


class AbsMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        scale = x.abs().max() / 7
        return (x / scale).round() * scale

    @staticmethod
    def backward(ctx, grad):
        return grad


class Recompute(torch.autograd.Function):
    @staticmethod
    def forward(ctx, layer, x, *trained):
        ctx.layer, ctx.x, ctx.trained = layer, x.detach(), trained
        return layer(x)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, grad):
        with torch.enable_grad():
            return None, None, *torch.autograd.grad(ctx.layer(ctx.x), ctx.trained, grad)


class Normalized(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.utils.parametrizations.spectral_norm(torch.nn.Linear(3, 3))

    def forward(self, x):
        return self.layer(x)


def recomputed(layer, x):
    return Recompute.apply(layer, x, *(each for each in layer.parameters() if each.requires_grad))


x = torch.randn(4, 3, requires_grad=True)
Turn.apply(torch.tensor([[0.6, 0.8]], requires_grad=True)).sum().backward()
(AbsMax.apply(x) + Normalized()(x)).sum().backward()
recomputed(torch.nn.Linear(3, 2), x.detach()).sum().backward()
