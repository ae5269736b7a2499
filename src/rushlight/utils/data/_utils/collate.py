"""From a list of samples to one batch with the same structure."""

from __future__ import annotations

import contextlib
import copy
import re
from collections.abc import Callable, Mapping, MutableMapping, MutableSequence, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import rushlight
from rushlight._core import dtypes
from rushlight._core.missing import missing_name
from rushlight._tensor import Tensor

__all__ = ["collate", "default_collate", "default_collate_fn_map", "default_convert"]

Table = dict[type | tuple[type, ...], Callable[..., Any]]

# Programs that have their own copy of `default_collate` import these two.
np_str_obj_array_pattern = re.compile("[OSUa]")
default_collate_err_msg_format = (
    "a batch can be made of tensors, NumPy arrays, numbers, strings, dicts and lists, not of {}"
)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, (str, bytes))


def _refilled(container: Any, contents: Any) -> Any:
    """A container of the same class, if that can be made; a plain tuple becomes a list."""
    if isinstance(container, tuple):
        return type(container)(*contents) if hasattr(container, "_fields") else contents
    if type(container) is not type(contents):
        with contextlib.suppress(TypeError):
            if not isinstance(container, (MutableMapping, MutableSequence)):
                return type(container)(contents)
            result = copy.copy(container)  # which keeps its attributes
            for key in contents if isinstance(contents, dict) else range(len(contents)):
                result[key] = contents[key]
            return result
    return contents


def mapped(function: Callable[[Any], Any], data: Any) -> Any:
    """`data` with `function` applied to each of its parts, if it has any."""
    if isinstance(data, Mapping):
        return _refilled(data, {key: function(value) for key, value in data.items()})
    return _refilled(data, [function(each) for each in data]) if _is_sequence(data) else data


def _holds_numbers(value: Any) -> bool:
    return not np_str_obj_array_pattern.search(value.dtype.str)


def default_convert(data: Any) -> Any:
    """A sample with its NumPy arrays and scalars as tensors."""
    if isinstance(data, (np.ndarray, np.generic)):
        return rushlight.as_tensor(data) if _holds_numbers(data) else data
    return mapped(default_convert, data)


def collate(batch: Any, *, collate_fn_map: Table | None = None) -> Any:
    """Join samples part by part. `collate_fn_map` says how, for each type of part."""
    first, table = batch[0], collate_fn_map or {}
    join = table.get(type(first)) or next((table[t] for t in table if isinstance(first, t)), None)
    if join is not None:
        return join(batch, collate_fn_map=collate_fn_map)
    if isinstance(first, Mapping):
        columns = {key: [sample[key] for sample in batch] for key in first}
        joined = {key: collate(each, collate_fn_map=table) for key, each in columns.items()}
        return _refilled(first, joined)
    if not _is_sequence(first):
        raise TypeError(default_collate_err_msg_format.format(type(first)))
    if len(lengths := set(map(len, batch))) > 1:
        raise RuntimeError(f"the samples of a batch need one length, but have {sorted(lengths)}")
    rows = zip(*batch, strict=True)
    return _refilled(first, [collate(each, collate_fn_map=table) for each in rows])


def _tensors(batch: Any, *, collate_fn_map: Table | None = None) -> Tensor:
    from rushlight import stack  # the public one, which subclasses may take over

    return stack(batch)


def _arrays(batch: Any, *, collate_fn_map: Table | None = None) -> Any:
    first = batch[0]
    if not _holds_numbers(first):
        raise TypeError(default_collate_err_msg_format.format(f"arrays of {first.dtype}"))
    layout = np.ndarray, first.shape, first.dtype
    is_uniform = all(type(x) is np.ndarray and (type(x), x.shape, x.dtype) == layout for x in batch)
    if is_uniform and (collate_fn_map or {}).get(Tensor) is _tensors:
        return rushlight.as_tensor(np.array(batch))  # far quicker than a tensor for each
    return collate([rushlight.as_tensor(each) for each in batch], collate_fn_map=collate_fn_map)


def _numbers(batch: Any, *, collate_fn_map: Table | None = None) -> Tensor:
    return rushlight.tensor(batch)


def _floats(batch: Any, *, collate_fn_map: Table | None = None) -> Tensor:
    return rushlight.tensor(batch, dtypes.float64)


def _texts(batch: Any, *, collate_fn_map: Table | None = None) -> Any:
    return batch


default_collate_fn_map: Table = {
    Tensor: _tensors,
    np.ndarray: _arrays,
    (np.bool_, np.number): _numbers,
    float: _floats,
    int: _numbers,
    str: _texts,
    bytes: _texts,
}


def default_collate(batch: Any) -> Any:
    """Stack the samples' tensors, arrays and numbers, within their dicts, lists and tuples."""
    return collate(batch, collate_fn_map=default_collate_fn_map)


def stacks_tensors(collate_fn: Any) -> bool:
    """Whether it is the default, and nobody has changed what that does with tuples of tensors."""
    table = default_collate_fn_map
    return collate_fn is default_collate and table.get(Tensor) is _tensors and tuple not in table


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
