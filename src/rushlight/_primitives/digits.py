"""Primitives on how a number is written: its sign bit, binary exponent and divisors."""

from __future__ import annotations

import math

import numpy as np

from rushlight._core import dtypes, scalars
from rushlight._core.dispatch import call
from rushlight._core.tensor import Array
from rushlight._primitives.batching import vectorized
from rushlight._primitives.families import General, Pointwise
from rushlight._primitives.slopes import REAL, TO_BOOL, TO_FLOAT, flat, select

_BEYOND_ANY_EXPONENT = 2**15


def _ldexp(x: Array, exponent: Array) -> Array:
    """The whole part of the exponent is applied exactly, even where its power would overflow."""
    if x.dtype.kind == "c":
        return x * np.exp2(exponent)
    bounded = np.clip(exponent, -_BEYOND_ANY_EXPONENT, _BEYOND_ANY_EXPONENT)
    whole = np.trunc(bounded)
    return np.ldexp(x * np.exp2(bounded - whole), whole.astype(np.int32))


def _heaviside(x: Array, values: Array) -> Array:
    return np.where(x == 0, values, x > 0)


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
heaviside = Pointwise(
    "heaviside",
    "x, values",
    _heaviside,
    flat,
    lambda g, x: select(x == 0, g),
    kinds=REAL,
    scalar=lambda x, values: scalars.select(x == 0, values, x > 0),
)
real_angle = Pointwise(
    "angle",
    "x",
    lambda x: np.where(np.isnan(x), x, np.pi * (x < 0)),
    flat,
    promote=TO_FLOAT,
    kinds="f",
    scalar=lambda x: scalars.select(x < 0, math.pi, scalars.select(x == x, 0, x)),
)
gcd = Pointwise("gcd", "x, y", np.gcd, kinds="i")
lcm = Pointwise("lcm", "x, y", np.lcm, kinds="i")
