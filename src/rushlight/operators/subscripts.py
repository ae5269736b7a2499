"""`x[key]` and `x[key] = value`."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from rushlight.core import dtypes
from rushlight.core.devices import CPU
from rushlight.core.dispatch import call, call_unary
from rushlight.core.tensor_base import Tensor
from rushlight.operators import exchange
from rushlight.operators._support import cast, require_fit
from rushlight.operators.indexing import nonzero
from rushlight.primitives import copies, indexing, pointwise, views

__all__ = ["index_put"]

_MASKS = (dtypes.bool_, dtypes.uint8)
_PLAIN = frozenset((int, slice))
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
            entry = exchange.tensor(entry, device=CPU)
            entries[position] = entry if entry.numel() else cast(entry, dtypes.int64)
        elif not (entry is None or entry is ... or isinstance(entry, (slice, Tensor))):
            if not hasattr(entry, "__index__"):
                raise IndexError(
                    "an index must be an integer, a slice, None, Ellipsis, or a tensor or list of "
                    f"integers or booleans, not {type(entry).__name__}"
                )
            entries[position] = operator.index(entry)
    return entries


def _dims_used(entry: Any) -> int:
    if isinstance(entry, Tensor) and entry.dtype in _MASKS:
        return entry.ndim
    return int(entry is not None and entry is not ...)


def _sliced(tensor: Tensor, dim: int, bounds: slice) -> Tensor:
    size = tensor._spec.shape[dim]
    start, stop, step = bounds.indices(size)
    if step < 0:
        raise ValueError("a slice's step must be greater than zero; use flip() to reverse")
    if (start, stop, step) == (0, size, 1):
        return tensor
    return call_unary(views.slice_, tensor, (dim, start, stop, step))


def _apply_basic(tensor: Tensor, key: Any) -> tuple[Tensor, dict[int, Tensor]]:
    """The view that the simple entries select, and the tensors by the dimension they index."""
    entries = _entries(key)
    spare = tensor.ndim - sum(map(_dims_used, entries))
    if spare < 0:
        raise IndexError(f"too many indices for a tensor with {tensor.ndim} dimensions")
    dim, advanced = 0, {}
    for entry in entries:
        if entry is ...:
            dim, spare = dim + spare, 0
        elif entry is None:
            tensor, dim = call_unary(views.unsqueeze, tensor, (dim,)), dim + 1
        elif isinstance(entry, slice):
            tensor, dim = _sliced(tensor, dim, entry), dim + 1
        elif isinstance(entry, int) or (
            not entry.ndim and entry.dtype._kind == "i" and entry.dtype not in _MASKS
        ):
            tensor = call_unary(views.select, tensor, (dim, operator.index(entry)))
        elif entry.dtype in _MASKS:
            if not entry.ndim:
                tensor, entry = tensor.unsqueeze(dim), entry.view(1)
            covered = tensor._spec.shape[dim : dim + entry.ndim]
            if entry._spec.shape != covered:
                raise IndexError(
                    f"a mask of shape {entry._spec.shape} cannot index sizes {covered}"
                )
            advanced[dim], dim = cast(entry, dtypes.bool_), dim + entry.ndim
        else:
            advanced[dim], dim = entry, dim + 1
    return tensor, advanced


def _gathered_together(
    tensor: Tensor, advanced: dict[int, Tensor]
) -> tuple[Tensor, list[Tensor], int]:
    """Integer indices for consecutive dimensions. Dimensions that lie apart move to the front."""
    indices: dict[int, Tensor] = {}
    for dim, entry in advanced.items():
        parts = nonzero(entry, as_tuple=True) if entry.dtype is dtypes.bool_ else (entry,)
        indices.update(enumerate(parts, dim))
    dims = list(indices)
    if dims[-1] - dims[0] < len(dims):
        return tensor, list(indices.values()), dims[0]
    return tensor.movedim(dims, list(range(len(dims)))), list(indices.values()), 0


def _plain_view(source: Tensor, entries: tuple[Any, ...]) -> Tensor:
    """A short cut for the commonest keys, which hold only integers and slices."""
    tensor, dim = source, 0
    for entry in entries:
        if type(entry) is int:
            tensor = call_unary(views.select, tensor, (dim, entry))
            continue
        if not (entry.start is entry.stop is entry.step is None):
            tensor = _sliced(tensor, dim, entry)
        dim += 1
    return source.view_as(source) if tensor is source else tensor


def getitem(self: Tensor, key: Any) -> Tensor:
    if type(key) is int:
        return call_unary(views.select, self, (0, key))
    if type(key) is slice and key.step is None and self._spec.ndim:
        return call_unary(views.slice_, self, (0, *key.indices(self._spec.shape[0])))
    entries = key if type(key) is tuple else (key,)
    if _PLAIN.issuperset(map(type, entries)) and len(entries) <= self._spec.ndim:
        return _plain_view(self, entries)
    tensor, advanced = _apply_basic(self, key)
    if not advanced:
        return self.view_as(self) if tensor is self else tensor
    tensor, indices, dim = _gathered_together(tensor, advanced)
    return call(indexing.index, tensor, *indices, dim, True)


def setitem(self: Tensor, key: Any, value: Any) -> None:
    if isinstance(value, np.ndarray):
        value = exchange.tensor(value)
    elif not isinstance(value, (Tensor, *dtypes.NUMBER_TYPES)):
        raise TypeError(f"cannot assign {type(value).__name__} to elements of a tensor")
    require_fit(value, dtypes.for_arithmetic(self._spec.dtype))  # a half may overflow here
    tensor, advanced = _apply_basic(self, key)
    if advanced:
        _put(tensor, advanced, value, accumulate=False)
    else:
        call(copies.copy, tensor, _without_leading_ones(value, tensor.ndim), into=tensor)


def delitem(self: Tensor, key: Any) -> None:
    raise TypeError("elements cannot be deleted from a tensor; select those to keep")


def _without_leading_ones(value: Any, ndim: int) -> Any:
    while isinstance(value, Tensor) and value.ndim > ndim and value.shape[0] == 1:
        value = value.squeeze(0)
    return value


def _put(tensor: Tensor, advanced: dict[int, Tensor], value: Any, accumulate: bool) -> None:
    if not isinstance(value, Tensor):
        value = call(copies.full, value, tensor._spec.fresh(()))
    (dim, mask), *others = advanced.items()
    if mask.dtype is dtypes.bool_ and not others and value.numel() == 1 and not accumulate:
        # One value under one mask needs no list of positions, so it can be compiled.
        mask = mask.reshape(*mask.shape, *[1] * (tensor.ndim - dim - mask.ndim))
        tensor.copy_(call(pointwise.where, mask, cast(value.reshape(()), tensor.dtype), tensor))
        return
    tensor, indices, dim = _gathered_together(tensor, advanced)
    picked = max(index.ndim for index in indices)
    value = _without_leading_ones(value, tensor.ndim - len(indices) + picked)
    if not value.ndim:
        value = cast(value, tensor.dtype)
    call(indexing.index_put, tensor, value, *indices, dim, True, accumulate, into=tensor)


def index_put_(
    self: Tensor, indices: tuple[Tensor, ...], values: Tensor, accumulate: bool = False
) -> Tensor:
    """`self[indices] = values`, or with `accumulate`, add them each time an index occurs."""
    tensor, advanced = _apply_basic(self, tuple(indices))
    if advanced:
        _put(tensor, advanced, values, bool(accumulate))
    elif accumulate:
        tensor.add_(values)
    else:
        tensor.copy_(values)
    return self


def index_put(
    input: Tensor, indices: tuple[Tensor, ...], values: Tensor, accumulate: bool = False
) -> Tensor:
    """As `index_put_`, on a copy."""
    return index_put_(input.clone(), indices, values, accumulate)
