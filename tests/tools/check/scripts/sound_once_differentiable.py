"""A forward in SciPy, and a backward that declares its limit.

expect: nothing
"""

import scipy.special
import torch


class Erf(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.slope = 2 / torch.pi**0.5 * (-x * x).exp()
        return torch.from_numpy(scipy.special.erf(x.detach().cpu().numpy())).to(x)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, grad):
        return grad * ctx.slope


Erf.apply(torch.randn(5, requires_grad=True)).sum().backward()
