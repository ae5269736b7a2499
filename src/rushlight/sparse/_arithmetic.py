"""Sums, elementwise products and the functions that keep 0 at 0."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core import dtypes, geometry
from rushlight._ops._support import Operand, as_factor, scaled
from rushlight._ops.manipulation import cat
from rushlight._ops.properties import result_type
from rushlight._tensor import Tensor
from rushlight.sparse import _entries as entries
from rushlight.sparse import _unstored as unstored
from rushlight.sparse._conversion import assign
from rushlight.sparse._tensor import (
    Origin,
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

    followed = unstored.linear(getattr(Tensor, name))(mapped) if is_linear else mapped

    def mapped_(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        x = _first(name, input)
        result = followed(x, *args, **kwargs) if is_linear and unstored.has_any(x) else None
        if not (is_linear or x._is_coalesced_):
            x._values_.copy_(entries.merged(x))
        applied(x._values_, args, kwargs, "_")
        return _with_unstored_of(x, result)

    implements(name)(followed)
    if hasattr(Tensor, f"{name}_"):
        implements(f"{name}_")(mapped_)


def _with_unstored_of(x: SparseTensor, result: Any) -> SparseTensor:
    """After a write to the values of `x`, take the rest from the same call made out of place."""
    if result is not None:
        x._unstored_, x._origin_ = result._unstored_, result._origin_
    elif unstored.has_any(x):
        unstored.reset(x)
    return x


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
        total = entries.placed(input.to(dtype).expand(y.shape), y._indices_, values)
        return total if (rest := unstored.of(other)) is None else total + scaled(rest, alpha)
    entries.require_alike("a sum of sparse tensors", input, other)
    x = entries.as_coo(input)
    total = coo(cat([x._indices_, y._indices_], 1), cat([x._values_.to(dtype), values]), x.shape)
    is_overfull = len(total._values_) > math.prod(x.shape[: indexed_dims(x)])
    if is_overfull or (input._is_coalesced_ and other._is_coalesced_):
        total = entries.coalesce(total)
    result = entries.laid_out_like(total, input)
    return unstored.settled(unstored.jointly_linear(result, _dense_sum, [input, other], alpha))


def _dense_sum(terms: Sequence[Tensor], alpha: Operand) -> Tensor:
    return terms[0] + scaled(terms[1], alpha)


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
        if (rest := unstored.of(other)) is not None:
            x.add_(rest, alpha=alpha)
        if not len(y._indices_):
            return x.add_(values.sum(0, dtype=x.dtype))
        return x.index_put_(y._indices_.unbind(), values, accumulate=True)
    is_alike = x._indices_ is other._indices_ and x._spec_ is other._spec_
    if is_alike and not (unstored.has_any(x) or unstored.has_any(other)):  # a leaf and its gradient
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
        return unstored.bilinear(with_values(x, x._values_ * _factors(x, y)), Tensor.mul, x, y)
    entries.require_alike("an elementwise product of sparse tensors", x, y)
    listed = entries.as_coo(x)
    factors, is_shared = entries.found_in(y, listed._indices_)
    product = coo(listed._indices_, listed._values_ * factors, x.shape, listed._is_coalesced_)
    result = entries.laid_out_like(entries.kept(product, is_shared), x)
    # The gradient of a sparse leaf stays sparse.
    x, y = (each if each._origin_ is Origin.DENSE else unstored.stored(each) for each in (x, y))
    return unstored.bilinear(result, Tensor.mul, x, y)


@implements("mul_ multiply_")
def mul_(x: Tensor, other: Operand) -> Tensor:
    if not is_sparse(x):
        _require_castable(x, other)
        return x.copy_(mul(x.clone(), other).to_dense(masked_grad=False))
    if is_sparse(other):
        _require_castable(x, other)
        return assign(x, mul(x, other).to(x.dtype))  # type: ignore[arg-type]
    result = mul(x, other) if unstored.has_any(x) else None
    x._values_.mul_(_factors(x, other))
    return _with_unstored_of(x, result)
