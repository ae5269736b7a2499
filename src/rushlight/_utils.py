"""The helpers with which data-parallel code packs tensors into buckets."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from rushlight._core import dtypes, gpus
from rushlight._core.missing import missing_name
from rushlight._core.tensor import Tensor
from rushlight._ops.manipulation import cat

__all__ = [
    "_element_size",
    "_flatten_dense_tensors",
    "_reorder_tensors_as",
    "_take_tensors",
    "_unflatten_dense_tensors",
]


def _element_size(dtype: dtypes.dtype) -> int:
    """The size of one element in bytes."""
    return dtypes.as_dtype(dtype).itemsize


def _get_available_device_type() -> str | None:
    """The type of the GPUs, if there are any."""
    return "cuda" if gpus.available() else None


def _flatten_dense_tensors(tensors: Iterable[Tensor]) -> Tensor:
    """The elements of all the tensors in one vector. Of a lone tensor it is a view, if possible."""
    vectors = [tensor.ravel() for tensor in tensors]
    return vectors[0] if len(vectors) == 1 else cat(vectors)


def _unflatten_dense_tensors(flat: Tensor, tensors: Iterable[Tensor]) -> tuple[Tensor, ...]:
    """Views of consecutive parts of a vector, in the shapes of `tensors`."""
    parts, start = [], 0
    for tensor in tensors:
        parts.append(flat.narrow(0, start, tensor.numel()).view_as(tensor))
        start += tensor.numel()
    return tuple(parts)


def _take_tensors(tensors: Iterable[Tensor], size_limit: int) -> Iterator[list[Tensor]]:
    """Buckets of one `type()` and at most `size_limit` bytes. A larger tensor has its own."""
    buckets: dict[str, list[Tensor]] = {}
    filled: dict[str, int] = {}
    for tensor in tensors:
        kind = tensor.type()
        if filled.get(kind) and filled[kind] + tensor.nbytes > size_limit:
            yield buckets[kind]
            buckets[kind], filled[kind] = [], 0
        buckets.setdefault(kind, []).append(tensor)
        filled[kind] = filled.get(kind, 0) + tensor.nbytes
    yield from buckets.values()


def _reorder_tensors_as(
    tensors: Sequence[Tensor], ordered_tensors: Iterable[Tensor]
) -> tuple[Tensor, ...]:
    """Undo the grouping by type of `_take_tensors`, given the tensors that went into it."""
    by_kind: dict[str, list[Tensor]] = {}
    for tensor in reversed(tensors):
        by_kind.setdefault(tensor.type(), []).append(tensor)
    return tuple(by_kind[tensor.type()].pop() for tensor in ordered_tensors)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Plain pickles of PyTorch's tensors name the functions that rebuild them here."""
        from rushlight.serialization._rebuilding import REBUILDERS

        return REBUILDERS.get(f"torch._utils.{name}") or missing_name(__name__)(name)
