"""The special functions that also have a name at the top level."""

from __future__ import annotations

import math
import operator

from rushlight._core import dtypes
from rushlight._core.dispatch import call, call_beside
from rushlight._core.tensor import Tensor
from rushlight._ops._lifting import binary, of_tensors, unary
from rushlight._ops._precision import rounded_once
from rushlight._ops._support import cast, into, spec_of
from rushlight._ops.pointwise import where
from rushlight._primitives import bessel, copies, special

__all__ = [
    "digamma", "erfinv", "i0", "igamma", "igammac", "lgamma", "logit", "mvlgamma", "polygamma",
    "sinc", "xlogy",
]  # fmt: skip

lgamma = unary(special.lgamma, "The logarithm of the gamma function's absolute value.")
digamma = unary(special.digamma, "The derivative of `lgamma`.")
erfinv = unary(special.erfinv, "The inverse of the error function.")
sinc = unary(bessel.sinc, "`sin(pi * x) / (pi * x)`, which is 1 at 0.")
xlogy = binary(special.xlogy, "`input * log(other)`, which is 0 where `input` is.", "xlogy")
igamma = of_tensors(
    special.igamma, "The regularised lower incomplete gamma function, of shape `input` at `other`."
)
igammac = of_tensors(special.igammac, "`1 - igamma(input, other)`, accurate in the tail.")


def polygamma(n: int, input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The `n`-th derivative of `digamma`."""
    if isinstance(n, Tensor):
        raise TypeError("polygamma takes the order first, as an integer, and then the tensor")
    n = operator.index(n)
    if n < 0:
        raise RuntimeError(f"polygamma needs an order of 0 or more, not {n}")
    return call(special.polygamma, input, n, into=out) if n else digamma(input, out=out)


def polygamma_of(self: Tensor, n: int, *, out: Tensor | None = None) -> Tensor:
    """The `n`-th derivative of `digamma`."""
    return polygamma(n, self, out=out)


polygamma_of.__name__ = "polygamma"


@rounded_once
def mvlgamma(input: Tensor, p: int, *, out: Tensor | None = None) -> Tensor:
    """The logarithm of the multivariate gamma function in `p` dimensions."""
    spec = spec_of(input)
    if operator.index(p) < 1:
        raise RuntimeError(f"mvlgamma needs a dimension p of 1 or more, not {p}")
    if spec.dtype is dtypes.bool_:
        raise RuntimeError("mvlgamma does not take a boolean tensor")
    dtype = dtypes.to_floating(spec.dtype)
    halves = cast(call_beside(input, copies.arange, p, spec.device), dtype) / 2
    total = lgamma(input.unsqueeze(-1) - halves).sum(-1)
    return into(out, total + p * (p - 1) * math.log(math.pi) / 4)


def logit(input: Tensor, eps: float | None = None, *, out: Tensor | None = None) -> Tensor:
    """The inverse of `sigmoid`. With `eps`, the input is first kept that far from 0 and 1."""
    if eps is None or eps < 0:
        return call(special.logit, input, into=out)
    bounded = where(input < eps, eps, where(input > 1 - eps, 1 - eps, input))
    return into(out, call(special.logit, bounded))


def i0(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The modified Bessel function of the first kind and order 0."""
    return call(bessel.i, input, 0, into=out)
