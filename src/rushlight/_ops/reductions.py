"""Reductions over dimensions, scans along one, and softmax. NaN wins both `max` and `min`."""

from __future__ import annotations

import builtins
import functools
import operator
from typing import Any, TypeVar, overload

from rushlight._core import dtypes, geometry, marks
from rushlight._core.dispatch import call
from rushlight._core.geometry import Shape, wrap_dim, wrap_dims
from rushlight._core.primitive import Primitive
from rushlight._core.tensor import Tensor
from rushlight._ops import comparison, return_types
from rushlight._ops._support import (
    Dims,
    Outs,
    Sizes,
    along,
    cast,
    into,
    named_result,
    require_differentiable,
    rounded_once,
    spec_of,
    with_a_dim,
)
from rushlight._ops.return_types import Selection
from rushlight._primitives import reductions, scans, sorting
from rushlight._primitives import softmax as exponentials
from rushlight._primitives.families import require_kind
from rushlight._primitives.zero_gradients import with_connected_gradient

__operators__ = marks.Operators.FOLDED

__all__ = [
    "all", "amax", "amin", "aminmax", "any", "argmax", "argmin", "count_nonzero", "cummax",
    "cummin", "cumprod", "cumsum", "log_softmax", "logcumsumexp", "logsumexp", "max", "mean", "min",
    "nanmean", "nansum", "prod", "softmax", "sum",
]  # fmt: skip


# Sums, means and products


def _reduce(primitive: Primitive, input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    ndim = spec_of(input).ndim
    is_plain = type(dim) is int and -ndim <= dim < ndim
    dims = (dim % ndim,) if is_plain else wrap_dims(dim, ndim)  # type: ignore[operator]
    return call(primitive, input, dims, bool(keepdim))


def sum(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The sum over `dim`, or over everything. Integers and booleans sum to int64."""
    if dtype is None and out is None:
        if dim is None and keepdim is False and isinstance(input, Tensor):
            return call(reductions.sum_, input, input._spec_.dims, False)
        return _reduce(reductions.sum_, input, dim, keepdim)
    return into(out, cast(_reduce(reductions.sum_, cast(input, dtype), dim, keepdim), dtype))


def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    """How many elements over `dim` are not 0."""
    return sum(cast(input, dtypes.bool_), dim)


def sum_to_size(self: Tensor, *size: Sizes) -> Tensor:
    """Sum down to a shape that expands to this tensor's."""
    shape, own = geometry.integers(size), self._spec_.shape
    if geometry.same_shape(shape, own):
        return self if own or self.dtype._differentiable else sum(self)
    dims, keepdim, needs_view = _sum_leading_to(shape, own)
    total = call(reductions.sum_, self, dims, keepdim)
    return total.view(shape) if needs_view else total


@functools.lru_cache(maxsize=256)
def _sum_leading_to(shape: Shape, own: Shape) -> tuple[Shape, bool, bool]:
    """The dimensions to sum, whether to keep them, and whether that misses some of size 1."""
    if not geometry.expands_to(shape, own):
        raise RuntimeError(f"shape {shape} does not expand to {own}, so no sum leads to it")
    extra = len(own) - len(shape)
    shrunk = [dim for dim in range(extra, len(own)) if shape[dim - extra] != own[dim]]
    return (*range(extra), *shrunk), not extra, bool(extra and shrunk)


def mean(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The mean over `dim`, or over everything."""
    spec = spec_of(input)
    dtype = spec.dtype if dtype is None else dtypes.as_dtype(dtype)
    if not dtype._differentiable:
        raise RuntimeError(f"mean needs a floating or complex tensor, not {dtype}; give dtype=")
    terms = cast(input, dtypes.for_arithmetic(dtype))
    return into(out, cast(_reduce(reductions.mean, terms, dim, keepdim), dtype))


def nansum(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """As `sum`, with NaN counting as 0."""
    terms = input.masked_fill(input.isnan(), 0) if spec_of(input).dtype._differentiable else input
    return sum(terms, dim, keepdim, dtype=dtype, out=out)


def nanmean(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The mean of the elements over `dim` that are not NaN; NaN if there are none."""
    require_differentiable("nanmean", input)
    dtype = input.dtype if dtype is None else dtypes.as_dtype(dtype)
    if not dtype._differentiable:
        raise RuntimeError(f"nanmean needs a floating or complex dtype, not {dtype}")
    total = nansum(input, dim, keepdim, dtype=dtypes.for_arithmetic(dtype))
    return into(out, cast(total / sum(~input.isnan(), dim, keepdim), dtype))


def _to_accumulate(input: Tensor, dtype: dtypes.dtype | None, out: Tensor | None) -> Tensor:
    if dtype is None and out is not None:
        dtype = spec_of(out).dtype
    if dtype is None and not spec_of(input).dtype._differentiable:
        dtype = dtypes.int64
    return cast(input, dtype)


def prod(
    input: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The product along `dim`, or of everything. Integers and booleans multiply to int64."""
    factors = _to_accumulate(input, dtype, out)
    if dim is None:
        factors, dim = factors.flatten(), 0
    dim = wrap_dim(dim, factors.ndim)
    product = call(scans.prod, with_a_dim(factors), dim)
    return into(out, product if keepdim and input.ndim else product.squeeze(dim))


# Largest and smallest


def _amax_or_amin(primitive: Primitive, input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    if not spec_of(input).numel and dim in (None, (), []):
        raise RuntimeError(f"{primitive.name} has nothing to choose from in an empty tensor")
    return _reduce(primitive, input, dim, keepdim)


def amax(
    input: Tensor,
    dim: Dims = (),
    keepdim: bool = False,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The largest value over `dim`. Tied elements share its gradient."""
    return into(out, _amax_or_amin(reductions.amax, input, dim, keepdim))


def amin(
    input: Tensor,
    dim: Dims = (),
    keepdim: bool = False,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The smallest value over `dim`. Tied elements share its gradient."""
    return into(out, _amax_or_amin(reductions.amin, input, dim, keepdim))


def _argmax_or_argmin(
    primitive: Primitive, input: Tensor, dim: int | None, keepdim: bool
) -> Tensor:
    ndim = spec_of(input).ndim
    if dim is not None:
        return _reduce(primitive, input, wrap_dim(dim, ndim), keepdim)
    position = _reduce(primitive, input.flatten(), 0, keepdim=False)
    return position.view((1,) * ndim) if keepdim else position


def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The first position of the largest value along `dim`, or in the flattened tensor."""
    return _argmax_or_argmin(reductions.argmax, input, dim, keepdim)


def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The first position of the smallest value along `dim`, or in the flattened tensor."""
    return _argmax_or_argmin(reductions.argmin, input, dim, keepdim)


S = TypeVar("S", bound=Selection)


def gather_selection(
    kind: type[S], input: Tensor, dim: int, index: Tensor, keepdim: bool, out: Outs
) -> S:
    """The elements along `dim` that `index` names."""
    values = input.gather(dim, index)
    if not keepdim:
        values, index = values.squeeze(dim), index.squeeze(dim)
    return named_result(kind, out, values, index)


_EXTREMES: dict[type[Selection], Any] = {
    return_types.max: (comparison.maximum, amax, argmax),
    return_types.min: (comparison.minimum, amin, argmin),
}


def _max_or_min(
    kind: type[Selection], input: Tensor, dim: Any, keepdim: bool, other: Any, out: Any
) -> Any:
    of_two, of_all, position = _EXTREMES[kind]
    if isinstance(dim, Tensor) or other is not None:
        return of_two(input, dim if other is None else other, out=out)
    if dim is not None:
        return gather_selection(kind, input, dim, position(input, dim, keepdim=True), keepdim, out)
    if keepdim:
        raise TypeError(f"{kind.__name__} takes keepdim only together with dim")
    if not spec_of(input).numel:
        raise RuntimeError(f"{kind.__name__} has nothing to choose from in an empty tensor")
    return of_all(input, out=out)


@overload
def max(input: Tensor, other: Tensor = ..., /, *, out: Tensor | None = None) -> Tensor: ...
@overload
def max(input: Tensor, dim: int, keepdim: bool = False, *, out: Outs = None) -> Selection: ...
def max(
    input: Tensor,
    dim: Any = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
    out: Any = None,
) -> Any:
    """The largest element; the largest along `dim`, with indices; or the larger of two tensors."""
    return _max_or_min(return_types.max, input, dim, keepdim, other, out)


@overload
def min(input: Tensor, other: Tensor = ..., /, *, out: Tensor | None = None) -> Tensor: ...
@overload
def min(input: Tensor, dim: int, keepdim: bool = False, *, out: Outs = None) -> Selection: ...
def min(
    input: Tensor,
    dim: Any = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
    out: Any = None,
) -> Any:
    """The least element; the least along `dim`, with indices; or the lesser of two tensors."""
    return _max_or_min(return_types.min, input, dim, keepdim, other, out)


def aminmax(
    input: Tensor,
    *,
    dim: int | None = None,
    keepdim: bool = False,
    out: Outs = None,
) -> return_types.aminmax:
    """`amin` and `amax` together."""
    if dim is None and not spec_of(input).numel:
        raise RuntimeError("aminmax has nothing to choose from in an empty tensor")
    dims = () if dim is None else operator.index(dim)
    ends = amin(input, dims, keepdim), amax(input, dims, keepdim)
    if isinstance(out, (tuple, list)) and builtins.any(
        spec_of(x).dtype is not input.dtype for x in out
    ):
        raise RuntimeError(f"aminmax needs both tensors of out to be of {input.dtype}")
    return named_result(return_types.aminmax, out, *ends)


# Any and all


def _any_or_all(primitive: Primitive, input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    flags = cast(input, dtypes.bool_)
    if dim in ((), []):
        verdict = flags.clone()
    elif builtins.all(flags.shape):
        verdict = _reduce(primitive, flags, dim, keepdim)
    else:  # amax and amin refuse to choose from nothing
        verdict = (sum(flags, dim, keepdim) == 0) == (primitive is reductions.amin)
    return cast(verdict, dtypes.uint8) if input.dtype is dtypes.uint8 else verdict


def any(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Whether some element over `dim` is not 0."""
    return into(out, _any_or_all(reductions.amax, input, dim, keepdim))


def all(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Whether no element over `dim` is 0."""
    return into(out, _any_or_all(reductions.amin, input, dim, keepdim))


# Scans


def cumsum(
    input: Tensor,
    dim: int | None = None,
    *,
    dtype: dtypes.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The running sums along `dim`. Integers and booleans sum to int64."""
    return into(out, along(scans.cumsum, _to_accumulate(input, dtype, out), dim))


def cumprod(
    input: Tensor,
    dim: int | None = None,
    *,
    dtype: dtypes.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The running products along `dim`. Integers and booleans multiply to int64."""
    return into(out, along(scans.cumprod, _to_accumulate(input, dtype, out), dim))


@rounded_once
def logcumsumexp(input: Tensor, dim: int | None = None, *, out: Tensor | None = None) -> Tensor:
    """The logarithms of the running sums of exponentials along `dim`, without overflow."""
    require_kind("logcumsumexp", spec_of(input).dtype, "fc")
    return into(out, along(scans.logcumsumexp, input, dim))


def cummax(input: Tensor, dim: int | None = None, *, out: Outs = None) -> Selection:
    """The largest element so far along `dim`, and the last position at which it occurs."""
    return _cummax_or_cummin(return_types.cummax, input, dim, True, out)


def cummin(input: Tensor, dim: int | None = None, *, out: Outs = None) -> Selection:
    """The smallest element so far along `dim`, and the last position at which it occurs."""
    return _cummax_or_cummin(return_types.cummin, input, dim, False, out)


def _cummax_or_cummin(
    kind: type[Selection], input: Tensor, dim: Any, largest: bool, out: Outs
) -> Selection:
    input = input if spec_of(input).numel else with_connected_gradient(input)
    return gather_selection(
        kind, input, dim, along(sorting.argcumextreme, input, dim, largest), True, out
    )


# Sums of exponentials


def softmax(
    input: Tensor,
    dim: int | None = None,
    dtype: dtypes.dtype | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The exponentials, scaled to sum to 1 along `dim`."""
    return into(out, along(exponentials.softmax, cast(input, dtype), dim))


def log_softmax(
    input: Tensor,
    dim: int | None = None,
    dtype: dtypes.dtype | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The logarithm of `softmax`, which stays accurate where that underflows."""
    return into(out, along(exponentials.log_softmax, cast(input, dtype), dim))


def logsumexp(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`log(sum(exp(input)))` over `dim`, without overflow."""
    if dim is None:
        raise TypeError("logsumexp needs dim")
    dtype = dtypes.to_floating(spec_of(input).dtype)
    x = cast(input, dtypes.for_arithmetic(dtype))
    if not x.numel():
        return into(out, cast(x.sum(dim, keepdim).log(), dtype))
    # The result does not depend on the shift, so no derivative of any order need follow it.
    shift = x.detach().real.amax(dim, keepdim=True)
    shift = shift.masked_fill(shift.isinf(), 0)
    logarithm = (x - shift).exp().sum(dim, keepdim).log()
    return into(out, cast(logarithm + shift.view(logarithm.shape), dtype))
