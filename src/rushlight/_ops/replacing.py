"""Operators that replace some elements with a value. `pointwise` publishes these."""

from __future__ import annotations

import math

from rushlight._core import dtypes
from rushlight._core.dispatch import call
from rushlight._core.tensor import Tensor
from rushlight._ops._support import (
    Number,
    Operand,
    as_scalar,
    into,
    require_one_device,
    spec_of,
)
from rushlight._primitives import copies, views
from rushlight._primitives.slopes import select


def masked_fill(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """`input`, with `value` wherever `mask` holds."""
    is_on_cpu = spec_of(input).device.type == "cpu"
    require_one_device("masked_fill", input=input, mask=mask, value=value if is_on_cpu else None)
    if isinstance(value, Tensor) and value.is_complex() and not input.is_complex():
        message = f"masked_fill cannot store an imaginary part in {input.dtype}"
        copies.check(value.imag == 0, RuntimeError, message)
        value = value.real
    return select(mask, as_scalar("masked_fill", value, input), input).contiguous()


def nan_to_num(
    input: Tensor,
    nan: Number | None = 0.0,
    posinf: Number | None = None,
    neginf: Number | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Replace NaN, and infinities by default with the largest finite values."""
    dtype = spec_of(input).dtype
    if dtype.is_complex:
        parts = nan_to_num(call(views.view_as_real, input), nan, posinf, neginf)
        return into(out, call(views.view_as_complex, parts.contiguous()))
    if not dtype.is_floating_point:
        return into(out, input.clone())
    limits = dtypes.finfo(dtype)
    result = select(input != input, nan or 0, input)
    result = select(input == math.inf, limits.max if posinf is None else posinf, result)
    return into(out, select(input == -math.inf, limits.min if neginf is None else neginf, result))
