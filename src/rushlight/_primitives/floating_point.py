"""Primitives on the floating-point format: sign bit, exponent and neighbouring values."""

from __future__ import annotations

import math

import numpy as np

from rushlight._core import dtypes
from rushlight._core.dispatch import call
from rushlight._core.spec import Spec, broadcast_spec
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives.batching import vectorized
from rushlight._primitives.families import General, Pointwise, require_kind
from rushlight._primitives.pointwise_helpers import REAL, TO_BOOL, TO_FLOAT, early, flat, select

_BEYOND_ANY_EXPONENT = 2**15
_INTEGERS = {2: dtypes.int16, 4: dtypes.int32, 8: dtypes.int64}


def _ldexp(x: Array, exponent: Array) -> Array:
    """`x * 2 ** exponent`, exact in the exponent's whole part, even if that power overflows."""
    if x.dtype.kind == "c":
        return x * np.exp2(exponent)
    bounded = np.clip(exponent, -_BEYOND_ANY_EXPONENT, _BEYOND_ANY_EXPONENT)
    whole = np.trunc(bounded)
    return np.ldexp(x * np.exp2(bounded - whole), whole.astype(np.int32))


def _nextafter_spec(x: Spec, y: Spec) -> Spec:
    require_kind("nextafter", x.dtype, "f")
    return broadcast_spec((x, y), x.dtype)


def _nextafter_by_bits(x: Tensor, y: Tensor) -> Tensor:
    """Read as an integer, a number's bits count the steps from 0 to its size."""
    integer = _INTEGERS[x.dtype.itemsize]
    own, other = x.view(integer), y.view(integer)
    least = (other & dtypes.iinfo(integer).min) | 1
    moved = select(x == 0, least, select((x < y) == (x > 0), own + 1, own - 1))
    return select((x < y) | (x > y), moved.view(x.dtype), select(x == y, y, x + y))


ldexp: Pointwise = Pointwise(
    "times_power_of_two",
    "x, exponent",
    _ldexp,
    lambda g, exponent: call(ldexp, g, exponent),
    lambda g, out: g * (out * math.log(2)),
    promote=TO_FLOAT,
    kinds="fc",
)
binary_exponent = General(
    "binary_exponent",
    "x",
    spec=lambda x: x.like(dtypes.int32),
    compute=lambda x: np.frexp(x.astype(np.float64))[1],
    derivatives=[None],
    batch=vectorized,
)
signbit = Pointwise("signbit", "x", np.signbit, promote=TO_BOOL, kinds=REAL)
# Both operands have one shape and one dtype. It is not `Pointwise`, which would widen halves.
nextafter = General(
    "nextafter",
    "x, y",
    spec=_nextafter_spec,
    compute=lambda x, y: np.where(x == y, y, np.nextafter(x, y)),  # halves would keep a zero's sign
    derivatives=[lambda g, x, y: select(x != y, g), flat],
    batch=vectorized,
    rounds_once=True,
    decompose=_nextafter_by_bits,
    decomposes_if=lambda plan: plan.spec.dtype.itemsize in _INTEGERS,
    is_generated=early,
    is_exact=True,
)
