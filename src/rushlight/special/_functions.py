"""The special functions that have no name at the top level."""

from __future__ import annotations

import math
from collections.abc import Callable

from rushlight._core import dtypes
from rushlight._core.dispatch import call
from rushlight._core.tensor import Tensor
from rushlight._ops import pointwise
from rushlight._ops._support import into, named, rounded_once, spec_of
from rushlight._ops.pointwise import Unary, binary, unary
from rushlight._primitives import bessel, special
from rushlight._primitives.families import require_kind

entr = unary(special.entr, "`-x * log(x)`: 0 at 0, and minus infinity below.", "entr")
erfcx = unary(special.erfcx, "`exp(x**2) * erfc(x)`, without overflow.", "erfcx")
log_ndtr = unary(special.log_ndtr, "The logarithm of `ndtr`, accurate in the tails.", "log_ndtr")
ndtri = unary(special.ndtri, "The quantiles of the standard normal distribution.", "ndtri")
airy_ai = unary(bessel.airy_ai, "The Airy function of the first kind.", "airy_ai")
xlog1py = binary(special.xlog1py, "`input * log1p(other)`, which is 0 where `input` is.", "xlog1py")
zeta = binary(special.zeta, "Hurwitz's zeta function: the sum of `(k + other) ** -input`.", "zeta")


@rounded_once
def ndtr(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The distribution function of the standard normal distribution."""
    return into(out, pointwise.erfc(input * -math.sqrt(0.5)) / 2)


def _bessel(
    name: str, family: Callable[[Tensor, int, Tensor | None], Tensor], order: int, description: str
) -> Unary:
    def operator(input: Tensor, *, out: Tensor | None = None) -> Tensor:
        require_kind(name, dtypes.to_floating(spec_of(input).dtype), "f")
        return family(input, order, out)

    return named(operator, name, f"The {description}, of order {order}.")


_J, _Y = "Bessel function of the first kind", "Bessel function of the second kind"
_I, _K = f"modified {_J}", f"modified {_Y}"
_SCALED_I, _SCALED_K = f"{_I} times `exp(-|x|)`", f"{_K} times `exp(x)`"

bessel_j0 = _bessel("bessel_j0", bessel.j, 0, _J)
bessel_j1 = _bessel("bessel_j1", bessel.j, 1, _J)
bessel_y0 = _bessel("bessel_y0", bessel.y, 0, _Y)
bessel_y1 = _bessel("bessel_y1", bessel.y, 1, _Y)
i0e = _bessel("i0e", bessel.scaled_i, 0, _SCALED_I)
i1 = _bessel("i1", bessel.i, 1, _I)
i1e = _bessel("i1e", bessel.scaled_i, 1, _SCALED_I)
modified_bessel_i0 = _bessel("modified_bessel_i0", bessel.i, 0, _I)
modified_bessel_i1 = _bessel("modified_bessel_i1", bessel.i, 1, _I)
modified_bessel_k0 = _bessel("modified_bessel_k0", bessel.k, 0, _K)
modified_bessel_k1 = _bessel("modified_bessel_k1", bessel.k, 1, _K)
scaled_modified_bessel_k0 = _bessel("scaled_modified_bessel_k0", bessel.scaled_k, 0, _SCALED_K)
scaled_modified_bessel_k1 = _bessel("scaled_modified_bessel_k1", bessel.scaled_k, 1, _SCALED_K)
spherical_bessel_j0 = _bessel(
    "spherical_bessel_j0",
    lambda x, n, out: call(bessel.spherical_j, x, n, into=out),
    0,
    f"spherical {_J}",
)
