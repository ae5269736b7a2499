"""Scatters that combine the values which meet. Their operands are those of `indexing.scatter`."""

from __future__ import annotations

import numpy as np

from rushlight._backends.arrays import flat_indices
from rushlight._core import dtypes
from rushlight._core.dispatch import call, call_beside
from rushlight._core.geometry import replaced
from rushlight._core.interpreters import plan_for
from rushlight._core.spec import Spec
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives import copies, indexing, sorting
from rushlight._primitives.batching import along
from rushlight._primitives.families import General, require_kind
from rushlight._primitives.pointwise import select
from rushlight._primitives.reductions import is_tied
from rushlight._primitives.zero_gradients import with_connected_gradient


def _extreme_spec(
    x: Spec, index: Spec, source: Spec, dim: int, largest: bool, include_self: bool
) -> Spec:
    require_kind("scatter_reduce by amax or amin", x.dtype, "bif")
    return x.like()


def _extreme(
    x: Array, index: Array, source: Array, dim: int, largest: bool, include_self: bool
) -> None:
    key = indexing.elementwise_key(index, dim)
    if source.shape == index.shape and indexing.is_flat_target(x, source, index):
        key = (flat_indices.of_elements(x.shape, index, dim).reshape(-1),)
        x, source = x.reshape(-1), source.reshape(-1)
    if not include_self:
        x[key] = source
    (np.maximum if largest else np.minimum).at(x, key, source)


def _filled(x: Tensor, index: Tensor, value: int, dim: int) -> Tensor:
    """`x` with a number wherever something arrives."""
    filler = call_beside(x, copies.full, value, x._spec_.fresh(())).expand(index.shape)
    return call(indexing.scatter, x, index, filler, dim, False)


def _ties(
    x: Tensor, index: Tensor, source: Tensor, out: Tensor, dim: int, include_self: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Which elements of `x` and of the source equal their result, and how many do for each."""
    own = is_tied(x, out) if include_self else _filled(is_tied(x, out), index, 0, dim)
    arrived = is_tied(source, call(indexing.gather, out, index, dim))
    return own, arrived, call(indexing.scatter, own.long(), index, arrived.long(), dim, True)


def _own_share(
    g: Tensor, x: Tensor, index: Tensor, source: Tensor, out: Tensor, dim: int, include_self: bool
) -> Tensor:
    own, _, count = _ties(x, index, source, out, dim, include_self)
    return select(own, g / count)


def _source_share(
    g: Tensor, x: Tensor, index: Tensor, source: Tensor, out: Tensor, dim: int, include_self: bool
) -> Tensor:
    _, arrived, count = _ties(x, index, source, out, dim, include_self)
    return select(arrived, call(indexing.gather, g / count, index, dim))


# The caller has checked the operands' shapes and the index's range.
scatter_extreme = General(
    "scatter_extreme",
    "x, index, source; dim, largest, include_self",
    spec=_extreme_spec,
    update=_extreme,
    derivatives=[_own_share, None, _source_share],
    batch=along("dim"),
    can_fail=True,
)


def _products(x: Tensor, index: Tensor, source: Tensor, dim: int) -> Tensor:
    """The product of what arrives at each element of `x`.

    This sorts by destination and multiplies within each run, doubling the reach in each round.
    Nothing divides, so zeros need no special case at any order.
    """
    size, length = x.shape[dim], index.shape[dim]
    order = call(sorting.argsort, index, dim, False)
    index, source = index.gather(dim, order), source.gather(dim, order)
    reach = 1
    while reach < length:
        near = length - reach
        is_run = index.narrow(dim, 0, near) == index.narrow(dim, reach, near)
        factors = select(is_run, source.narrow(dim, reach, near), True)
        source = source.slice_scatter(source.narrow(dim, 0, near) * factors, dim, 0, near)
        reach *= 2
    if length > 1:  # the first of a run has its product; the others go to a spare place
        later = index.narrow(dim, 1, length - 1)
        is_first = later != index.narrow(dim, 0, length - 1)
        index = index.slice_scatter(select(is_first, later, size), dim, 1)
    ones = call_beside(x, copies.full, 1, x._spec_.fresh(replaced(x.shape, dim, size + 1)))
    return call(indexing.scatter, ones, index, source, dim, False).narrow(dim, 0, size)


def combined(
    x: Tensor, index: Tensor, source: Tensor, dim: int, reduce: str, include_self: bool
) -> Tensor:
    """`x`, with what arrives combined by "sum", "prod", "mean", "amax" or "amin"."""
    plan_for(indexing.scatter, (x, index, source), (dim, False))  # for its checks
    if reduce not in ("sum", "mean"):
        message = "an index is out of bounds for dimension {} of size {}"
        copies.check(
            (index >= 0) & (index < x.shape[dim]), RuntimeError, message, dim, x.shape[dim]
        )
    if reduce in ("amax", "amin"):
        return call(scatter_extreme, x, index, source, dim, reduce == "amax", include_self)
    if x.dtype in copies.HALVES and reduce != "sum":
        wide = combined(copies.widened(x), index, copies.widened(source), dim, reduce, include_self)
        return wide.to(x.dtype)
    if reduce == "prod":
        x, source = with_connected_gradient(x.clone(), source), with_connected_gradient(source, x)
    base = x if include_self else _filled(x, index, int(reduce == "prod"), dim)
    if reduce == "prod":
        return base * _products(x, index, source, dim)
    total = call(indexing.scatter, base, index, source, dim, True)
    if reduce == "sum":
        return total
    counted = call_beside(x, copies.full, int(include_self), x._spec_.fresh(dtype=dtypes.int64))
    ones = counted.new_ones(()).expand(index.shape)
    count = call(indexing.scatter, counted, index, ones, dim, True).clamp_min(1)
    return total / count if x.dtype._differentiable else (total // count).to(x.dtype)
