"""`x[key]`, `x[key] = value` and `index_put`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from rushlight._core import dtypes, symbolic
from rushlight._core.devices import CPU
from rushlight._core.dispatch import call, call_beside
from rushlight._core.faking import beside
from rushlight._core.geometry import bounds_of
from rushlight._core.kinds import kind_of, unwrap_closed
from rushlight._core.state import state
from rushlight._core.tensor import Tensor
from rushlight._ops import interop
from rushlight._ops._support import (
    can_be_read,
    cast,
    is_position,
    laid_out_like,
    overwrite,
    require_fit,
    require_one_device,
    spec_of,
    with_dense_gradient,
)
from rushlight._ops.indexing import nonzero
from rushlight._ops.views import select_dynamic
from rushlight._primitives import copies, indexing, pointwise, views
from rushlight.autograd._attributes import constant_of

__all__ = ["index_put"]


_MASKS = (dtypes.bool_, dtypes.uint8)
_PLAIN = frozenset((int, slice, type(None), type(...)))
_SEQUENCE_AS_TUPLE_LIMIT = 32


def _entries(key: Any) -> list[Any]:
    """The key's entries, each a slice, None, Ellipsis, an integer or a tensor."""
    is_short_list = isinstance(key, list) and len(key) < _SEQUENCE_AS_TUPLE_LIMIT
    nested = (slice, list, tuple, Tensor, np.ndarray, type(None), type(...))
    if is_short_list and any(isinstance(entry, nested) for entry in key):
        key = tuple(key)  # PyTorch still reads such a list as a tuple
    entries = list(key) if isinstance(key, tuple) else [key]
    for position, entry in enumerate(entries):
        if isinstance(entry, (list, tuple, range, np.ndarray, bool, np.bool_)):
            entry = interop.tensor(entry, device=CPU)
            entries[position] = entry if entry.numel() else cast(entry, dtypes.int64)
        elif not (entry is None or entry is ... or isinstance(entry, (slice, Tensor))):
            if not hasattr(entry, "__index__"):
                raise IndexError(
                    "an index must be an integer, a slice, None, Ellipsis, or a tensor or list of "
                    f"integers or booleans, not {type(entry).__name__}"
                )
            entries[position] = symbolic.index(entry)
    return entries


def _dims_used(entry: Any) -> int:
    if isinstance(entry, Tensor) and entry._spec_.dtype in _MASKS:
        return entry._spec_.ndim
    return int(entry is not None and entry is not ...)


def _sliced(tensor: Tensor, dim: int, bounds: slice) -> Tensor:
    size = tensor._spec_.shape[dim]
    start, stop, step = bounds_of(bounds, size)
    if step < 0:
        raise ValueError("a slice's step must be greater than zero; use flip() to reverse")
    if (start, stop, step) == (0, size, 1):
        return tensor
    return call(views.slice_, tensor, dim, start, stop, step)


def _select_by_tensor(source: Tensor, dim: int, position: Tensor) -> Tensor:
    recorder, is_readable = (
        state.stack.recorder,
        kind_of(constant_of(unwrap_closed(position))) is None,
    )
    if recorder is not None and is_readable and recorder.indexes_as_view(source, dim):
        return call(views.select, source, dim, interop.as_size(position, "indexing"))
    return select_dynamic(source, dim, position)


class _PartlyIndexed(NamedTuple):
    """What is left of a key once its integers and slices are applied.

    `positions` are 0-dim tensors that say where to write but cannot be read. The view has their
    dimensions in front, and `advanced` counts its dimensions as if those were already gone.
    """

    view: Tensor
    positions: list[Tensor]
    advanced: dict[int, Tensor]


def _apply_basic(tensor: Tensor, key: Any, use: Literal["get", "set", "put"]) -> _PartlyIndexed:
    """Apply a key's integers and slices. Except in "put", a 0-dim integer tensor is an integer."""
    with beside(tensor):
        entries, selects = _entries(key), use != "put"
    spare = spec_of(tensor).ndim - sum(map(_dims_used, entries))
    if spare < 0:
        raise IndexError(f"too many indices for a tensor with {tensor.ndim} dimensions")
    dim, advanced = 0, {}
    positions: list[Tensor] = []
    for entry in entries:
        if entry is ...:
            dim, spare = dim + spare, 0
        elif entry is None:
            tensor, dim = call(views.unsqueeze, tensor, dim), dim + 1
        elif isinstance(entry, slice):
            tensor, dim = _sliced(tensor, dim, entry), dim + 1
        elif isinstance(entry, int) or (selects and is_position(entry) and can_be_read(entry)):
            tensor = call(views.select, tensor, dim, symbolic.index(entry))
        elif selects and is_position(entry):
            position = entry.to(tensor.device, dtypes.int64)
            if use == "get":
                tensor = _select_by_tensor(tensor, dim, position)
            else:
                tensor, dim = tensor.movedim(dim, len(positions)), dim + 1
                positions.append(position)
        elif entry._spec_.dtype in _MASKS:
            if not entry.ndim:
                tensor, entry = tensor.unsqueeze(dim), entry.view(1).to(tensor.device)
            covered = tensor._spec_.shape[dim : dim + entry.ndim]
            if entry._spec_.shape != covered:
                raise IndexError(
                    f"a mask of shape {entry._spec_.shape} cannot index sizes {covered}"
                )
            advanced[dim - len(positions)], dim = cast(entry, dtypes.bool_), dim + entry.ndim
        else:
            advanced[dim - len(positions)], dim = entry, dim + 1
    return _PartlyIndexed(tensor, positions, advanced)


def _advanced_indices(key: _PartlyIndexed) -> tuple[list[int], list[Tensor], int]:
    """A permutation that makes the indexed dimensions adjacent, their indices, and the first one.

    As in NumPy, indexed dimensions that lie apart move to the front.
    """
    indices: dict[int, Tensor] = {}
    count = len(key.positions)
    for dim, entry in key.advanced.items():
        parts = nonzero(entry, as_tuple=True) if entry._spec_.dtype is dtypes.bool_ else (entry,)
        indices.update(enumerate(parts, count + dim))
    dims = list(indices)
    first = dims[0] - count if dims and dims[-1] - dims[0] < len(dims) else 0
    order = [dim for dim in range(count, key.view._spec_.ndim) if dim not in indices]
    order[first:first] = [*range(count), *dims]
    return order, [*key.positions, *indices.values()], first


def _permuted(tensor: Tensor, order: list[int]) -> Tensor:
    return tensor if order == sorted(order) else tensor.permute(order)


def _plain_view(source: Tensor, entries: tuple[Any, ...]) -> Tensor | None:
    """A short cut for the commonest keys, which hold no tensors or lists."""
    spare = source._spec_.ndim - len(entries) + entries.count(None) + entries.count(...)
    if spare < 0:
        return None
    tensor, dim = source, 0
    for entry in entries:
        if type(entry) is int:
            tensor = call(views.select, tensor, dim, entry)
        elif entry is None:
            tensor, dim = call(views.unsqueeze, tensor, dim), dim + 1
        elif entry is ...:
            dim, spare = dim + spare, 0
        else:
            if not (entry.start is entry.stop is entry.step is None):
                tensor = _sliced(tensor, dim, entry)
            dim += 1
    return source.view_as(source) if tensor is source else tensor


def _are_leading_indices(source: Tensor, entries: Sequence[object]) -> bool:
    """Whether the key is just what the primitives take."""
    for x in entries:
        if not (isinstance(x, Tensor) and x._spec_.dtype is dtypes.int64 and x._spec_.ndim):
            return False
    return 0 < len(entries) <= source._spec_.ndim


def _is_leading_mask(source: Tensor, key: object) -> bool:
    if not isinstance(key, Tensor) or key._spec_.dtype is not dtypes.bool_:
        return False
    return key._spec_.ndim > 0 and key._spec_.shape == source._spec_.shape[: key._spec_.ndim]


def getitem(self: Tensor, key: Any) -> Tensor:
    if type(key) is int:
        return call(views.select, self, 0, key)
    if type(key) is slice and key.step is None and self._spec_.ndim:
        start, stop, step = bounds_of(key, self._spec_.shape[0])
        return call(views.slice_, self, 0, start, stop, step)
    entries = key if type(key) is tuple else (key,)
    if _are_leading_indices(self, entries):
        return call(indexing.index, self, *entries, 0, True)
    if _is_leading_mask(self, key):
        return call(indexing.index, self, *nonzero(key, as_tuple=True), 0, True)
    if _PLAIN.issuperset(map(type, entries)) and (view := _plain_view(self, entries)) is not None:
        return view
    rest = _apply_basic(self, key, "get")
    if not rest.advanced:
        return self.view_as(self) if rest.view is self else rest.view
    order, indices, dim = _advanced_indices(rest)
    source = rest.view if order == sorted(order) else with_dense_gradient(rest.view)
    return call(indexing.index, _permuted(source, order), *indices, dim, True)


def setitem(self: Tensor, key: Any, value: Any) -> None:
    if isinstance(value, np.ndarray):
        value = self.new_tensor(value, dtypes.from_numpy(value.dtype))
    elif not isinstance(value, (Tensor, *dtypes.NUMBER_TYPES)):
        raise TypeError(f"cannot assign {type(value).__name__} to elements of a tensor")
    require_fit(value, dtypes.for_arithmetic(self._spec_.dtype))  # a half may overflow here
    rest = view, positions, advanced = _apply_basic(self, key, "set")
    if not (advanced or positions):
        call(copies.copy, view, _without_leading_ones(value, view.ndim), into=view)
        return
    if not isinstance(value, Tensor):
        value = call_beside(view, copies.full, value, view._spec_.fresh(()))
    elif not advanced:  # as with integers, this is a copy, from any device and dtype
        value = value.to(view)
    _put(rest, value, accumulate=False, in_place=True)


def delitem(self: Tensor, key: Any) -> None:
    raise TypeError("elements cannot be deleted from a tensor; select those to keep")


def _without_leading_ones(value: Any, ndim: int) -> Any:
    while isinstance(value, Tensor) and value._spec_.ndim > ndim and value.shape[0] == 1:
        value = value.squeeze(0)
    return value


def _spread_mask(key: _PartlyIndexed) -> Tensor:
    """The key's one mask, in a shape that broadcasts to the view's."""
    view, ((dim, mask),) = key.view, key.advanced.items()
    return mask.to(view.device).reshape(*mask.shape, *[1] * (view.ndim - dim - mask.ndim))


def _put_under_mask(key: _PartlyIndexed, value: Tensor, accumulate: bool) -> Tensor:
    """Write one value under one mask, with `where`, so that the mask is not read."""
    view, (mask,) = key.view, key.advanced.values()
    if value.ndim and not (value.is_cpu and mask.device is view.device and not accumulate):
        require_one_device("index_put", input=view, values=value)
    value = value.reshape(()).to(view)
    return call(pointwise.where, _spread_mask(key), view + value if accumulate else value, view)


def _put_in_order(key: _PartlyIndexed, value: Tensor, accumulate: bool) -> Tensor:
    """Write several values under a mask that cannot be read. Its `cumsum` says which goes where."""
    view, ((dim, mask),) = key.view, key.advanced.items()
    require_one_device("index_put", input=view, values=value)
    if value.dtype is not view.dtype:
        raise RuntimeError(f"cannot put {value.dtype} values into a tensor of {view.dtype}")
    before, after = view.shape[:dim], view.shape[dim + mask.ndim :]
    value = _without_leading_ones(value, len(before) + 1 + len(after))
    count = value.shape[-len(after) - 1] if value.ndim > len(after) else 1
    rows, flags = value.expand(*before, count, *after), mask.to(view.device).flatten()
    if count != 1:
        message = "the mask must select as many elements as there are values, {}"
        copies.check(flags.sum() == count, RuntimeError, message, count)
    if not count:
        return view.clone()
    spread = rows.index_select(dim, (flags.cumsum(0) - 1).clamp(0, count - 1)).reshape(view.shape)
    return call(pointwise.where, _spread_mask(key), view + spread if accumulate else spread, view)


def _put(key: _PartlyIndexed, value: Tensor, accumulate: bool, in_place: bool) -> Tensor:
    """Write `value` at the key's advanced indices, and return the view that results."""
    kinds = [entry._spec_.dtype for entry in (*key.positions, *key.advanced.values())]
    is_one_value = spec_of(value).numel == 1
    if kinds == [dtypes.bool_] and (is_one_value or not can_be_read(*key.advanced.values())):
        result = (_put_under_mask if is_one_value else _put_in_order)(key, value, accumulate)
        return overwrite(key.view, result, lambda: _spread_mask(key)) if in_place else result
    if spec_of(value).ndim:
        require_one_device("index_put", input=key.view, values=value)
    order, indices, dim = _advanced_indices(key)
    view, picked = _permuted(key.view, order), max(x._spec_.ndim for x in indices)
    value = _without_leading_ones(value, view._spec_.ndim - len(indices) + picked)
    if not value._spec_.ndim:
        value = cast(value, view.dtype)
    target = view if in_place else None
    result = call(indexing.index_put, view, value, *indices, dim, True, accumulate, into=target)
    return _permuted(result, sorted(range(len(order)), key=order.__getitem__))


def _index_put(
    input: Tensor,
    indices: Sequence[Tensor | None],
    values: Tensor,
    accumulate: bool,
    in_place: bool,
) -> Tensor:
    spec, given = spec_of(input), spec_of(values)
    if type(indices) in (tuple, list) and _are_leading_indices(input, indices):
        is_usual = given.dtype is spec.dtype and given.device is spec.device
        if is_usual and 0 < given.ndim <= spec.ndim - len(indices) + 1:
            into = input if in_place else None
            return call(
                indexing.index_put, input, values, *indices, 0, True, bool(accumulate), into=into
            )
    whole = slice(None)
    key = tuple(whole if index is None else index for index in indices)
    if not all(isinstance(index, Tensor) or index == whole for index in key):
        raise TypeError("index_put needs a sequence of tensors; for other keys write x[key] = v")
    rest = _apply_basic(input, key, "put")
    if not rest.advanced:
        raise RuntimeError("index_put needs at least one index")
    is_masked = any(index._spec_.dtype is dtypes.bool_ for index in rest.advanced.values())
    if spec_of(values).dtype is not input._spec_.dtype and not is_masked:
        raise RuntimeError(f"cannot put {values.dtype} values into a tensor of {input.dtype}")
    return _put(rest, values, bool(accumulate), in_place)


def index_put_(
    self: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    """`self[indices] = values`, or with `accumulate`, add them each time an index occurs."""
    _index_put(self, indices, values, accumulate, in_place=True)
    return self


def index_put(
    input: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    """As `index_put_`, into a new tensor."""
    result = _index_put(input, indices, values, accumulate, in_place=False)
    return laid_out_like(
        result if result._spec_.ndim == input._spec_.ndim else result.reshape(input.shape), input
    )
