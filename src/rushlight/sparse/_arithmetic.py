"""Sums, elementwise products and the functions that keep 0 at 0."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from rushlight._core import dtypes, geometry
from rushlight._ops._support import Operand, as_factor, scaled
from rushlight._ops.manipulation import cat
from rushlight._ops.properties import result_type
from rushlight._tensor import Tensor
from rushlight.sparse import _entries as entries
from rushlight.sparse._conversion import assign
from rushlight.sparse._tensor import (
    SparseTensor,
    coo,
    implements,
    indexed_dims,
    is_sparse,
    refuse,
    with_values,
)

# f(a + b) is f(a) + f(b) for these, so entries that share a position need not be merged first.
_LINEAR = "neg negative conj conj_physical deg2rad rad2deg"
_NONLINEAR = """
    abs absolute angle arcsin arcsinh arctan arctanh asin asinh atan atanh ceil erf erfinv expm1 fix
    floor frac isinf isnan isneginf isposinf log1p nan_to_num relu round sgn sign signbit sin sinh
    sqrt square tan tanh trunc"""


def _mapping(name: str, is_linear: bool, require: Callable[..., None] | None = None) -> None:
    """Serve for a function of each element and its in-place form. `require` checks arguments."""

    def applied(values: Tensor, args: Any, kwargs: Any, suffix: str = "") -> Tensor:
        if require is not None:
            require(*args, **kwargs)
        return getattr(values, name + suffix)(*args, **kwargs)

    def mapped(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        x = _first(name, input)
        x = x if is_linear else entries.coalesce(x)
        return with_values(x, applied(x._values_, args, kwargs).resolve_conj())

    def mapped_(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        x = _first(name, input)
        if not (is_linear or x._is_coalesced_):
            x._values_.copy_(entries.merged(x))
        applied(x._values_, args, kwargs, "_")
        return x

    implements(name)(mapped)
    if hasattr(Tensor, f"{name}_"):
        implements(f"{name}_")(mapped_)


def _first(name: str, input: Tensor) -> SparseTensor:
    if not is_sparse(input):
        refuse(f"{name} with a sparse second argument")
    return input


def _require_positive(exponent: Operand) -> None:
    if not isinstance(exponent, (int, float)) or exponent <= 0:
        refuse("pow with an exponent that is not a positive number")


def _require_zero_within(min: float | None = None, max: float | None = None) -> None:
    bounds = [0 if each is None else each for each in (min, max)]
    if any(isinstance(each, Tensor) for each in bounds) or not bounds[0] <= 0 <= bounds[1]:
        refuse("clamp with bounds that are tensors, or that leave out 0,")


def _require_scalar(other: Operand, **options: object) -> None:
    if isinstance(other, Tensor) and (other.ndim or is_sparse(other)):
        refuse("division by more than a scalar")


def _require_true_division(other: Operand, *, rounding_mode: str | None = None) -> None:
    _require_scalar(other)
    if rounding_mode is not None:
        refuse("div with a rounding_mode")


for _name in _LINEAR.split() + _NONLINEAR.split():
    _mapping(_name, _name in _LINEAR.split())
for _name in ("div", "divide", "true_divide"):
    _mapping(_name, True, _require_true_division)
_mapping("floor_divide", False, _require_scalar)
_mapping("pow", False, _require_positive)
_mapping("clamp", False, _require_zero_within)
_mapping("clip", False, _require_zero_within)
implements("__floordiv__")(lambda x, other: x.floor_divide(other))
implements("nn.functional.relu")(
    lambda input, inplace=False: input.relu_() if inplace else input.relu()
)


@implements("add")
def add(input: Operand, other: Operand, *, alpha: Operand = 1) -> Tensor:
    if not (isinstance(input, Tensor) and isinstance(other, Tensor)):
        refuse("adding a number")
    dtype = result_type(input, other)
    if not is_sparse(other):
        return add(scaled(other.to(dtype), alpha), input)
    y = entries.as_coo(other)
    values = scaled(y._values_.to(dtype), alpha)
    if not is_sparse(input):
        if not geometry.expands_to(input.shape, y.shape):
            raise RuntimeError(f"cannot add a sparse {y._spec_} to a dense {input._spec_}")
        return entries.placed(input.to(dtype).expand(y.shape), y._indices_, values)
    entries.require_alike("a sum of sparse tensors", input, other)
    x = entries.as_coo(input)
    total = coo(cat([x._indices_, y._indices_], 1), cat([x._values_.to(dtype), values]), x.shape)
    is_overfull = len(total._values_) > math.prod(x.shape[: indexed_dims(x)])
    if is_overfull or (input._is_coalesced_ and other._is_coalesced_):
        total = entries.coalesce(total)
    return entries.laid_out_like(total, input)


@implements("add_")
def add_(x: Tensor, other: Tensor, *, alpha: Operand = 1) -> Tensor:
    if not is_sparse(other):
        raise RuntimeError(
            "the sum of a sparse and a dense tensor is dense, so it cannot be in place"
        )
    _require_castable(x, other)
    if not is_sparse(x):
        if x.shape != other.shape:
            raise RuntimeError(f"cannot add a sparse {other._spec_} to a dense {x._spec_} in place")
        y = entries.as_coo(other)
        values = scaled(y._values_.to(x.dtype), alpha)
        if not len(y._indices_):
            return x.add_(values.sum(0, dtype=x.dtype))
        return x.index_put_(y._indices_.unbind(), values, accumulate=True)
    if x._indices_ is other._indices_ and x._spec_ is other._spec_:  # as a leaf and its gradient
        x._values_.add_(scaled(other._values_, alpha))
        return x
    return assign(x, add(x, other, alpha=alpha).to(x.dtype))  # type: ignore[arg-type]


def _require_castable(x: Tensor, other: Operand) -> None:
    if not dtypes.can_cast(dtype := result_type(x, other), x.dtype):
        raise RuntimeError(f"a result of {dtype} cannot be written into a tensor of {x.dtype}")


@implements("sub subtract")
def sub(input: Operand, other: Operand, *, alpha: Operand = 1) -> Tensor:
    return add(input, other, alpha=-alpha)


@implements("sub_ subtract_")
def sub_(x: Tensor, other: Tensor, *, alpha: Operand = 1) -> Tensor:
    return add_(x, other, alpha=-alpha)


implements("__rsub__")(lambda x, other: sub(other, x))


def _factors(x: SparseTensor, other: Operand) -> Operand:
    """What the values of `x` are multiplied by."""
    if not isinstance(other, Tensor) or not other.ndim:
        return as_factor(other, x._values_)
    if not geometry.expands_to(other.shape, x.shape):
        raise RuntimeError(f"a dense {other._spec_} does not broadcast to a sparse {x._spec_}")
    return entries.sampled(other.expand(x.shape), x)


@implements("mul multiply")
def mul(input: Any, other: Any) -> Tensor:
    x, y = (input, other) if is_sparse(input) else (other, input)
    if not is_sparse(y):
        return with_values(x, x._values_ * _factors(x, y))
    entries.require_alike("an elementwise product of sparse tensors", x, y)
    listed = entries.as_coo(x)
    factors, is_shared = entries.found_in(y, listed._indices_)
    product = coo(listed._indices_, listed._values_ * factors, x.shape, listed._is_coalesced_)
    return entries.laid_out_like(entries.kept(product, is_shared), x)


@implements("mul_ multiply_")
def mul_(x: Tensor, other: Operand) -> Tensor:
    if not is_sparse(x):
        _require_castable(x, other)
        return x.copy_(mul(x, other).to_dense())
    if is_sparse(other):
        _require_castable(x, other)
        return assign(x, mul(x, other).to(x.dtype))  # type: ignore[arg-type]
    x._values_.mul_(_factors(x, other))
    return x
