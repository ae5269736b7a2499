"""Whether two tensors are equal, or close."""

from __future__ import annotations

from rushlight._core import dtypes
from rushlight._core.tensor import Tensor
from rushlight._ops import exchange
from rushlight._ops._support import cast, require_one_device, spec_of

__all__ = ["allclose", "equal", "isclose"]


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
    return exchange.holds(isclose(input, other, rtol, atol, equal_nan).all(), "allclose()")


def equal(input: Tensor, other: Tensor) -> bool:
    """Whether the two have the same shape and the same values."""
    require_one_device("equal", input=input, other=other)
    is_same_shape = spec_of(input).shape == spec_of(other).shape
    return is_same_shape and exchange.holds((input == other).all(), "equal()")
