"""Comparisons, tests for NaN and infinity, and whether two tensors are equal or close."""

from __future__ import annotations

import math

from rushlight._core import dtypes
from rushlight._core.dispatch import call
from rushlight._core.tensor import Tensor
from rushlight._ops import interop
from rushlight._ops._support import cast, require_one_device, spec_of
from rushlight._ops.creation import ones_like
from rushlight._ops.pointwise import require_predicate, tensor_first, tensors_only, unary
from rushlight._primitives import pointwise

__all__ = [
    "allclose", "eq", "equal", "fmax", "fmin", "ge", "greater", "greater_equal", "gt", "isclose",
    "isfinite", "isinf", "isnan", "isneginf", "isposinf", "isreal", "le", "less", "less_equal",
    "lt", "maximum", "minimum", "ne", "not_equal",
]  # fmt: skip


eq = tensor_first(pointwise.eq, "Where the two are equal.")
ne = tensor_first(pointwise.ne, "Where the two differ.")
lt = tensor_first(pointwise.lt, "Where `input < other`.")
le = tensor_first(pointwise.le, "Where `input <= other`.")
gt = tensor_first(pointwise.gt, "Where `input > other`.")
ge = tensor_first(pointwise.ge, "Where `input >= other`.")
maximum = tensors_only(pointwise.maximum, "The larger of each pair. NaN wins.")
minimum = tensors_only(pointwise.minimum, "The smaller of each pair. NaN wins.")
fmax = tensors_only(pointwise.fmax, "The larger of each pair. NaN loses.")
fmin = tensors_only(pointwise.fmin, "The smaller of each pair. NaN loses.")
isinf = unary(pointwise.isinf, "Which elements are infinite.")
greater = gt
greater_equal = ge
less = lt
less_equal = le
not_equal = ne


def isnan(input: Tensor) -> Tensor:
    """Which elements are NaN."""
    return call(pointwise.ne, input, input)


def isfinite(input: Tensor) -> Tensor:
    """Which elements are neither infinite nor NaN."""
    return ~(isnan(input) | isinf(input))


def isneginf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Which elements are minus infinity."""
    require_predicate("isneginf", input, out)
    return eq(input, -math.inf, out=out)


def isposinf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Which elements are plus infinity."""
    require_predicate("isposinf", input, out)
    return eq(input, math.inf, out=out)


def isreal(input: Tensor) -> Tensor:
    """Which elements have an imaginary part of 0."""
    if spec_of(input).dtype.is_complex:
        return input.imag == 0
    return ones_like(input, dtype=dtypes.bool_)


def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Where `abs(input - other) <= atol + rtol * abs(other)`, or the two are equal."""
    dtype = spec_of(input).dtype
    if spec_of(other).dtype is not dtype:
        raise RuntimeError(f"closeness needs one dtype, not {dtype} and {other.dtype}")
    if rtol < 0 or atol < 0:
        raise RuntimeError(f"tolerances cannot be negative, but rtol={rtol} and atol={atol}")
    close = input == other
    if equal_nan:
        close = close | (input.isnan() & other.isnan())
    if not rtol and not atol:
        return close
    x, y = (cast(each.detach(), dtypes.to_floating(dtype)) for each in (input, other))
    gap = (x - y).abs()
    return close | (gap.isfinite() & (gap <= atol + (rtol * y).abs()))


def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere."""
    return interop.as_bool(isclose(input, other, rtol, atol, equal_nan).all(), "allclose()")


def equal(input: Tensor, other: Tensor) -> bool:
    """Whether the two have the same shape and the same values."""
    require_one_device("equal", input=input, other=other)
    is_same_shape = spec_of(input).shape == spec_of(other).shape
    return is_same_shape and interop.as_bool((input == other).all(), "equal()")
