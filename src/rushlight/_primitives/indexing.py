"""Primitives that read and write the elements that index tensors name."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rushlight._backends.arrays import flat_indices, host
from rushlight._core import dtypes, geometry
from rushlight._core.batching import with_sample_rank
from rushlight._core.devices import CPU
from rushlight._core.dispatch import call, call_beside
from rushlight._core.geometry import Shape
from rushlight._core.primitive import Plan
from rushlight._core.spec import Spec
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives import copies
from rushlight._primitives.batching import all_batched, along, unbatchable
from rushlight._primitives.families import General

if TYPE_CHECKING:
    from rushlight._compiler.ir import Axes, Ref
    from rushlight._compiler.ir.builder import Builder

_UNSIGNED = {4: np.dtype(np.uint32), 8: np.dtype(np.uint64)}
_MANY = 256  # values, from which flat positions repay the making


def _require_integers(name: str, index: Spec, error: type[Exception]) -> None:
    if index.dtype not in (dtypes.int64, dtypes.int32):
        raise error(f"{name} needs int64 or int32 indices, not {index.dtype}")


def _check_range(index: Array, dim: int, size: int, wraps: bool, error: type[Exception]) -> None:
    # Read as unsigned, a negative index is huge, so one pass clears the usual case.
    limit = min(size, 1 << 31) if index.itemsize == 4 else size
    if index.size and host.largest(index.view(_UNSIGNED[index.itemsize])) >= limit:
        low, high = index.min(), index.max()
        if high >= size or low < (-size if wraps else 0):
            worst = high if high >= size else low
            raise error(f"index {worst} is out of bounds for dimension {dim} of size {size}")


# `index` and `index_put` apply their indices to consecutive dimensions, starting at `dim`.
# Negative indices count from the end if `wraps`, and are errors otherwise.


def _indexed_shape(x: Spec, indices: Any, dim: int) -> Shape:
    for each in indices:
        _require_integers("indexing", each, IndexError)
    try:
        picked = geometry.broadcast(*(each.shape for each in indices))
    except RuntimeError as error:
        raise IndexError(f"the index tensors do not fit together: {error}") from None
    return (*x.shape[:dim], *picked, *x.shape[dim + len(indices) :])


def _index_spec(x: Spec, *rest: Any) -> Spec:
    *indices, dim, _ = rest
    return x.fresh(_indexed_shape(x, indices, dim))


def _checked_key(x: Array, indices: Any, dim: int, wraps: bool) -> tuple[Any, ...]:
    if wraps and not x.size and all(x.shape[dim : dim + len(indices)]):
        return (*[slice(None)] * dim, *map(np.zeros_like, indices))  # PyTorch looks at none
    for position, each in enumerate(indices, dim):
        _check_range(each, position, x.shape[position], wraps, IndexError)
    return (slice(None),) * dim + tuple(indices)


def _index(x: Array, *rest: Any) -> Array:
    *indices, dim, wraps = rest
    key = _checked_key(x, indices, dim, wraps)
    if len(indices) == 1 and x.flags.c_contiguous and x.flags.aligned:  # or `take` copies it all
        return x.take(key[-1], dim)
    picked = x[key]
    return picked if any(each.ndim for each in indices) else np.array(picked)


def _index_transpose(g: Tensor, x_spec: Spec, dim: int, wraps: bool, *indices: Tensor) -> Tensor:
    return call(index_put, g.new_zeros(x_spec.shape), g, *indices, dim, wraps, True)


def _index_put_spec(x: Spec, values: Spec, *rest: Any) -> Spec:
    *indices, dim, _, _ = rest
    shape = _indexed_shape(x, indices, dim)
    if values.dtype is not x.dtype:
        raise RuntimeError(f"cannot put {values.dtype} values into a tensor of {x.dtype}")
    if not geometry.expands_to(values.shape, shape):
        raise RuntimeError(f"values of shape {values.shape} do not fit indexed shape {shape}")
    return x.like()


def _put(x: Array, key: tuple[Any, ...], values: Array, accumulate: bool) -> None:
    if not accumulate:
        x[key] = values
    elif host.is_half(x):
        sums = np.empty(x.shape, np.float32)  # of which only the indexed part is ever touched
        sums[key] = x[key]
        np.add.at(sums, key, values.astype(np.float32))
        x[key] = sums[key]
    else:
        np.add.at(x, key, values)


def _index_put(x: Array, values: Array, *rest: Any) -> None:
    *indices, dim, wraps, accumulate = rest
    key = _checked_key(x, indices, dim, wraps)
    is_large = (values.size >= _MANY or indices[0].size >= _MANY) and not host.is_half(x)
    if accumulate and is_large and x.size and is_flat_target(x, values, *indices):
        rows, row_shape = flat_indices.of_rows(x.shape, indices, dim), x.shape[len(key) :]
        if values.shape != rows.shape + row_shape:
            values = np.broadcast_to(values, rows.shape + row_shape)
        flat_indices.add_rows(x.ravel(), rows.ravel(), values.ravel(), math.prod(row_shape))
    else:
        _put(x, key, values, accumulate)


def is_flat_target(x: Array, *others: Array) -> bool:
    """Whether `x` has a flat view, which can be written a part at a time."""
    for each in others:
        is_apart = x.base is None and each.base is None and x is not each
        if not is_apart and np.may_share_memory(x, each):
            return False
    return x.flags.c_contiguous


def _index_put_base_transpose(
    g: Tensor, dim: int, wraps: bool, accumulate: bool, *indices: Tensor
) -> Tensor:
    return g if accumulate else call(index_put, g, g.new_zeros(()), *indices, dim, wraps, False)


def _aligned_indices(indices: list[Tensor], is_batched: list[bool]) -> tuple[list[Tensor], int]:
    """Indices that broadcast to the samples and then one sample's indices, and their rank."""
    rank = max(each.ndim - batched for each, batched in zip(indices, is_batched, strict=True))
    pairs = zip(indices, is_batched, strict=True)
    return [with_sample_rank(each, rank) if batched else each for each, batched in pairs], rank


def _sample_numbers(x: Tensor, size: int, rank: int) -> Tensor:
    return call_beside(x, copies.arange, size, x.device).view(size, *[1] * rank)


def _batch_index(plan: Plan, size: int, operands: list[Any], is_batched: list[bool]) -> Tensor:
    (x, *indices), (dim, wraps) = operands, plan.params
    if not any(is_batched[1:]):
        return call(index, x, *indices, dim + 1, wraps)
    indices, rank = _aligned_indices(indices, is_batched[1:])
    if is_batched[0]:
        x, indices = x.movedim(0, dim), [_sample_numbers(x, size, rank), *indices]
    return call(index, x, *indices, dim, wraps).movedim(dim, 0)


def _batch_index_put(plan: Plan, size: int, operands: list[Any], is_batched: list[bool]) -> Tensor:
    (dim, *flags), (x, values) = plan.params, all_batched(size, operands[:2], is_batched[:2])
    indices, rank = _aligned_indices(operands[2:], is_batched[2:])
    values = with_sample_rank(values.to(x.device), x.ndim - 1 - len(indices) + rank)
    if not any(is_batched[2:]):
        return call(index_put, x, values, *indices, dim + 1, *flags)
    x, values = x.movedim(0, dim), values.movedim(0, dim)
    indices = [_sample_numbers(x, size, rank), *indices]
    return call(index_put, x, values, *indices, dim, *flags).movedim(dim, 0)


def _subscripted(x: Ref, indices: Sequence[Ref], dim: int) -> tuple[Ref, list[Ref], Axes]:
    """`x` held at position 0 of the indexed axes, the indices in that shape, and those axes."""
    picked, end = geometry.broadcast(*(index.shape for index in indices)), dim + len(indices)
    shape = (*x.shape[:dim], *picked, *x.shape[end:])
    held = x.laid(shape, (*x.strides[:dim], *[0] * len(picked), *x.strides[end:]))
    before, after = [0] * dim, [0] * (len(x.shape) - end)
    spread = [
        each.laid(shape, (*before, *each.expanded(picked).strides, *after)) for each in indices
    ]
    return held, spread, tuple(zip(x.shape[dim:end], x.strides[dim:end], strict=True))


def _lower_index(b: Builder, plan: Plan, x: Ref, *rest: Any) -> Ref:
    *indices, dim, wraps = rest
    return b.gather(*_subscripted(x, indices, dim), wraps)


def _lower_put(b: Builder, base: Ref, where: Ref, values: Ref, *rest: Any) -> Ref:
    *indices, dim, wraps, accumulate = rest
    place = _subscripted(where, indices, dim)
    return b.scatter(base, *place, values, wraps=wraps, accumulate=accumulate)


def _lower_into_a_copy(b: Builder, plan: Plan, x: Ref, *rest: object) -> Ref:
    spec, lower_into = plan.spec, plan.primitive.lower_into
    assert lower_into is not None
    return lower_into(
        b, x.in_order_of(spec), b.place(0, spec.shape, spec.strides, spec.dtype), *rest
    )


index: General = General(
    "index",
    "x, *indices; dim, wraps",
    spec=_index_spec,
    compute=_index,
    derivatives=[_index_transpose, None],
    can_fail=True,
    linearity="joint",
    elsewhere={"indices": lambda spec, params: params[1] and spec.device is CPU},
    batch=_batch_index,
    lower=_lower_index,
    only_moves=True,
    is_generated=True,
)
index_put: General = General(
    "index_put",
    "x, values, *indices; dim, wraps, accumulate",
    spec=_index_put_spec,
    update=_index_put,
    derivatives=[
        _index_put_base_transpose,
        lambda g, dim, wraps, *indices: call(index, g, *indices, dim, wraps),
        None,
    ],
    can_fail=True,
    linearity="joint",
    elsewhere={
        "values": lambda spec, params: params[1] and not spec.ndim,
        "indices": lambda spec, params: params[1],
    },
    batch=_batch_index_put,
    lower=_lower_into_a_copy,
    is_generated=True,
    is_exact=True,
    lower_into=_lower_put,
)

# `gather` and `scatter` take one index for each element. Their operands have at least one
# dimension, and the source has the shape of the index.


def _check_elementwise_index(name: str, x: Spec, index: Spec, dim: int) -> None:
    _require_integers(name, index, RuntimeError)
    pairs = zip(geometry.replaced(index.shape, dim), geometry.replaced(x.shape, dim), strict=False)
    if index.ndim != x.ndim or any(wanted > size for wanted, size in pairs):
        raise RuntimeError(
            f"{name} needs an index with as many dimensions as the tensor and, outside dimension "
            f"{dim}, no larger sizes; got shapes {index.shape} and {x.shape}"
        )


def _gather_spec(x: Spec, index: Spec, dim: int) -> Spec:
    _check_elementwise_index("gather", x, index, dim)
    return x.fresh(index.shape)


def _scatter_spec(x: Spec, index: Spec, source: Spec, dim: int, accumulate: bool) -> Spec:
    _check_elementwise_index("scatter", x, index, dim)
    if source.dtype is not x.dtype:
        raise RuntimeError(f"cannot scatter {source.dtype} values into a tensor of {x.dtype}")
    return x.like()


def elementwise_key(index: Array, dim: int) -> tuple[Array, ...]:
    """NumPy's subscript for the elements that `gather` reads."""
    grid = np.indices(index.shape, sparse=True)
    return (*grid[:dim], index, *grid[dim + 1 :])


def _gather(x: Array, index: Array, dim: int) -> Array:
    _check_range(index, dim, x.shape[dim], False, RuntimeError)
    if x.flags.c_contiguous:
        return x.take(flat_indices.of_elements(x.shape, index, dim))
    return x[elementwise_key(index, dim)]


def _scatter(x: Array, index: Array, source: Array, dim: int, accumulate: bool) -> None:
    _check_range(index, dim, x.shape[dim], False, RuntimeError)
    if source.shape == index.shape and is_flat_target(x, source, index):
        key = (flat_indices.of_elements(x.shape, index, dim).ravel(),)
        _put(x.ravel(), key, source.ravel(), accumulate)
    else:
        _put(x, elementwise_key(index, dim), source, accumulate)


def _scatter_base_transpose(g: Tensor, index: Tensor, dim: int, accumulate: bool) -> Tensor:
    return g if accumulate else call(scatter, g, index, g.new_zeros(index.shape), dim, False)


def _elementwise(x: Ref, index: Ref, dim: int) -> tuple[Ref, list[Ref], Axes]:
    held = x.laid(index.shape, geometry.replaced(x.strides, dim, 0))
    return held, [index], ((x.shape[dim], x.strides[dim]),)


def _lower_scatter(
    b: Builder, base: Ref, where: Ref, index: Ref, source: Ref, dim: int, accumulate: bool
) -> Ref:
    return b.scatter(base, *_elementwise(where, index, dim), source, accumulate=accumulate)


gather: General = General(
    "gather",
    "x, index; dim",
    spec=_gather_spec,
    compute=_gather,
    derivatives=[
        lambda g, x_spec, index, dim: call(scatter, g.new_zeros(x_spec.shape), index, g, dim, True),
        None,
    ],
    batch=along("dim"),
    lower=lambda b, plan, x, index, dim: b.gather(*_elementwise(x, index, dim), False),
    only_moves=True,
    is_generated=True,
    can_fail=True,
    linearity="joint",
)
scatter: General = General(
    "scatter",
    "x, index, source; dim, accumulate",
    spec=_scatter_spec,
    update=_scatter,
    derivatives=[_scatter_base_transpose, None, lambda g, index, dim: call(gather, g, index, dim)],
    batch=along("dim"),
    lower=_lower_into_a_copy,
    is_generated=True,
    is_exact=True,
    lower_into=_lower_scatter,
    can_fail=True,
    linearity="joint",
)


def nonzero_rows(x: Array) -> Array:
    """As `np.argwhere`, which is several times slower in more than one dimension."""
    (rest,) = x.ravel().nonzero()
    rows = np.empty((len(rest), x.ndim), np.int64)
    for dim in range(x.ndim - 1, 0, -1):
        np.divmod(rest, x.shape[dim] or 1, rest, rows[:, dim])
    rows[:, :1] = rest[:, None]
    return rows


# `count` is the number of elements that hold, which the caller has read.
nonzero = General(
    "nonzero",
    "x; count",
    spec=lambda x, count: x.fresh((count, x.ndim), dtypes.int64),
    compute=lambda x, count: nonzero_rows(x),
    derivatives=[None],
    batch=unbatchable("nonzero cannot be batched, since each sample has its own number of them"),
)
