"""Primitives that put elements in order. NaN counts as the largest value."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from rushlight._backends.arrays import host, ordering, threaded
from rushlight._core import dtypes
from rushlight._core.dispatch import call, call_beside
from rushlight._core.geometry import Shape, replaced
from rushlight._core.primitive import Plan, Rule
from rushlight._core.scalars import Formula
from rushlight._core.spec import Spec
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives import copies
from rushlight._primitives.batching import all_batched, along
from rushlight._primitives.families import General, require_kind
from rushlight._primitives.multiple_results import MultipleResults
from rushlight._primitives.reductions import reduced_shape, shared_among_ties

# Selecting before sorting pays only when it discards most of a long row.
_LONG_ROW = 64

if TYPE_CHECKING:
    from rushlight._compiler.ir import Ref
    from rushlight._compiler.ir.builder import Builder

_IS_RECORD = Formula(lambda x, best: (x == best) | (x != x), 2)


def _argsort_spec(x: Spec, dim: int, descending: bool) -> Spec:
    require_kind("sort", x.dtype, "bif")
    return x.like(dtypes.int64)


def _argsort(x: Array, dim: int, descending: bool) -> Array:
    x = host.widened(x)
    if (order := ordering.first_in_order(x, x.shape[dim], dim, descending)) is not None:
        return order
    if not descending:
        return x.argsort(dim, "stable")
    backwards = (*[slice(None)] * dim, slice(None, None, -1))
    # Reversing before and after keeps equal elements in their first order.
    return x.shape[dim] - 1 - x[backwards].argsort(dim, "stable")[backwards]


def _argtopk_spec(x: Spec, count: int, dim: int, largest: bool) -> Spec:
    require_kind("topk", x.dtype, "if")
    if not 0 <= count <= x.shape[dim]:
        raise RuntimeError(f"topk cannot take {count} elements from {x.shape[dim]}")
    return x.fresh(replaced(x.shape, dim, count), dtypes.int64)


def _argtopk(x: Array, count: int, dim: int, largest: bool) -> Array:
    x, length = host.widened(x), x.shape[dim]
    if (order := ordering.first_in_order(x, count, dim, largest)) is not None:
        return order
    if length < _LONG_ROW or not 0 < count <= length // 2:
        return _argsort(x, dim, largest).take(np.arange(count), dim)
    start = length - count if largest else 0
    parted = np.argpartition(x, start if largest else count - 1, dim)
    chosen = np.sort(parted.take(np.arange(start, start + count), dim), dim)
    order = _argsort(np.take_along_axis(x, chosen, dim), dim, largest)
    return np.take_along_axis(chosen, order, dim)


def _runs(rows: Array, sorts: bool) -> tuple[Array, Array]:
    rows, is_first = host.widened(rows), np.ones(len(rows), np.int64)
    if not (sorts and rows.size):
        order = np.arange(len(rows))
    else:
        order = _argsort(rows[:, 0], 0, False) if rows.shape[1] == 1 else np.lexsort(rows.T[::-1])
    ordered = rows.take(order, 0) if sorts else rows
    is_first[1:] = (ordered[1:] != ordered[:-1]).any(1)
    return order, is_first


def _runs_by_columns(rows: Tensor, sorts: bool) -> tuple[Tensor, Tensor]:
    length = rows.shape[0]
    order = positions = call_beside(rows, copies.arange, length, rows.device)
    for column in reversed(rows.unbind(1)) if sorts else ():
        order = order[call(argsort, column[order], 0, False)]
    ordered = rows[order]
    differs = (ordered != ordered[positions - 1]).any(1) | (positions == 0)
    return order, differs.long()


def _batch_runs(plan: Plan, size: int, operands: list[Any], is_batched: list[bool]) -> list[Tensor]:
    samples = (runs_of_rows.as_views(rows, *plan.params) for rows in operands[0])
    return [call(copies.cat, *(x[None] for x in each), 0) for each in zip(*samples, strict=True)]


def _median_spec(x: Spec, dims: Shape) -> Spec:
    require_kind("median", x.dtype, "if")
    return x.fresh(reduced_shape(x.shape, dims, keepdim=False))


def _as_rows(x: Array, dims: Shape) -> Array:
    """`x` with `dims` merged into one last dimension."""
    kept = [dim for dim in range(x.ndim) if dim not in dims]
    shape = [*(x.shape[dim] for dim in kept), math.prod(x.shape[dim] for dim in dims)]
    return host.widened(x).transpose([*kept, *dims]).reshape(shape)


def _median(x: Array, dims: Shape) -> Array:
    rows = _as_rows(x, dims)
    middle = (rows.shape[-1] - 1) // 2
    parted = np.partition(rows, (middle, -1))
    return np.where(np.isnan(parted[..., -1]), parted[..., -1], parted[..., middle])


def _nanmedian(x: Array, dims: Shape) -> Array:
    rows = np.sort(_as_rows(x, dims))
    middle = np.maximum((~np.isnan(rows)).sum(-1, keepdims=True) - 1, 0) // 2
    return np.take_along_axis(rows, middle, -1)[..., 0]


def _positions(x: Array, dim: int) -> Array:
    return np.arange(x.shape[dim]).reshape(replaced([1] * x.ndim, dim, x.shape[dim]))


def _argmode_spec(x: Spec, dim: int) -> Spec:
    require_kind("mode", x.dtype, "bif")
    return x.fresh(replaced(x.shape, dim, 1), dtypes.int64)


def _argmode(x: Array, dim: int) -> Array:
    order = _argsort(x, dim, False)
    values, positions = np.take_along_axis(x, order, dim), _positions(x, dim)
    run_starts = np.maximum.accumulate(
        np.where(values != np.roll(values, 1, dim), positions, 0), dim
    )
    return np.take_along_axis(order, (positions - run_starts).argmax(dim, keepdims=True), dim)


def _argcumextreme_spec(x: Spec, dim: int, largest: bool) -> Spec:
    require_kind("cummax" if largest else "cummin", x.dtype, "bif")
    return x.fresh(dtype=dtypes.int64)


def _argcumextreme(x: Array, dim: int, largest: bool) -> Array:
    x = host.widened(x)
    is_record = (x == (np.maximum if largest else np.minimum).accumulate(x, dim)) | np.isnan(x)
    return np.maximum.accumulate(np.where(is_record, _positions(x, dim), 0), dim)


def _lower_argcumextreme(b: Builder, plan: Plan, x: Ref, dim: int, largest: bool) -> Ref | None:
    if not _has_generated_form(plan) or not (best := b.scan(x, dim, "max" if largest else "min")):
        return None
    steps = replaced([0] * len(x.shape), dim, 1)
    places = b.iota(x.shape[dim], dtypes.int64).laid(x.shape, steps)
    is_record = b.apply(_IS_RECORD, [x, b.shaped(best, x.shape)], dtypes.bool_)
    latest = b.select(is_record, places, b.number(0, dtypes.int64), plan.spec)
    return b.scan(latest, dim, "max")


def _has_generated_form(plan: Plan) -> bool:
    return plan.operands[0].dtype.itemsize >= 4 and bool(plan.spec.ndim)


def _searchsorted_spec(sequence: Spec, values: Spec, right: bool) -> Spec:
    require_kind("searchsorted", sequence.dtype, "if")
    if sequence.ndim != 1 and (not sequence.ndim or sequence.shape[:-1] != values.shape[:-1]):
        raise RuntimeError(
            "searchsorted needs one vector to search, or one for each row of the values; "
            f"got shapes {sequence.shape} and {values.shape}"
        )
    return values.fresh(dtype=dtypes.int64)


def _searchsorted(sequence: Array, values: Array, right: bool) -> Array:
    sequence, values = host.widened(sequence), host.widened(values)
    if sequence.ndim == 1:
        search: Rule = functools.partial(sequence.searchsorted, side="right" if right else "left")
        return threaded.elementwise(search, np.int64)(values)
    # NumPy searches only a vector, so bisect every row at once, in the same order of NaN.
    length, ranks = sequence.shape[-1], np.zeros(values.shape, np.int64)
    for bit in reversed(range(length.bit_length())):
        further = np.minimum(ranks + (1 << bit), length)
        last = np.take_along_axis(sequence, further - 1, -1)
        is_before = last <= values if right else last < values
        ranks = np.where(is_before | (np.isnan(values) & (right | ~np.isnan(last))), further, ranks)
    return ranks


def _batch_search(plan: Plan, size: int, operands: list[Any], is_batched: list[bool]) -> Tensor:
    sequence, values = all_batched(size, operands, is_batched)
    if plan.operands[0].ndim > 1:
        return call(searchsorted, sequence, values, *plan.params)
    if not is_batched[0]:
        return call(searchsorted, *operands, *plan.params)
    rows = values.reshape(size, plan.spec.numel)
    return call(searchsorted, sequence, rows, *plan.params).view(values.shape)


def _positions_along_dim(
    name: str, params: str, spec: Rule, compute: Rule, **traits: Any
) -> General:
    return General(
        name,
        f"x; {params}",
        spec=spec,
        compute=compute,
        derivatives=[None],
        batch=along("dim"),
        **traits,
    )


def _middle(name: str, compute: Rule) -> General:
    """None of its `dims` has size 0."""
    return General(
        name,
        "x; dims",
        spec=_median_spec,
        compute=compute,
        derivatives=[shared_among_ties],
        batch=along("dims"),
    )


argsort = _positions_along_dim("argsort", "dim, descending", _argsort_spec, _argsort)
argtopk = _positions_along_dim("argtopk", "count, dim, largest", _argtopk_spec, _argtopk)
argmode = _positions_along_dim("argmode", "dim", _argmode_spec, _argmode)
argcumextreme = _positions_along_dim(
    "argcumextreme",
    "dim, largest",
    _argcumextreme_spec,
    _argcumextreme,
    lower=_lower_argcumextreme,
    is_generated=_has_generated_form,
    is_exact=True,
)
median, nanmedian = _middle("median", _median), _middle("nanmedian", _nanmedian)
# Two vectors: the positions of a matrix's rows, in order if it `sorts`, and 1 where a row then
# differs from the one before it.
runs_of_rows: MultipleResults = MultipleResults(
    "runs_of_rows",
    "rows; sorts",
    spec=lambda rows, sorts: (rows.fresh(rows.shape[:1], dtypes.int64),) * 2,
    compute=_runs,
    derivatives=[None],
    batch=_batch_runs,
    decompose=_runs_by_columns,
)
searchsorted: General = General(
    "searchsorted",
    "sequence, values; right",
    spec=_searchsorted_spec,
    compute=_searchsorted,
    derivatives=[None, None],
    batch=_batch_search,
)
