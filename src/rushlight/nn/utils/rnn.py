"""Batches of sequences of different lengths: padded, or packed for the recurrent layers."""

from __future__ import annotations

import typing as _typing
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from rushlight import tensor
from rushlight._core import dtypes
from rushlight._core import marks as _marks
from rushlight._core.missing import missing_name as _missing_name
from rushlight._ops.manipulation import cat
from rushlight._tensor import Tensor

__calls__ = _marks.Calls.PAST_OVERRIDES

__all__ = [
    "PackedSequence",
    "invert_permutation",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]


class _Fields(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_Fields):
    """Sequences without padding: `data` has one time after another, the longest sequence first.

    `batch_sizes`, always on the CPU, says how many sequences reach each time. `sorted_indices`
    gives each one's place in the original batch.
    """

    def __new__(
        cls,
        data: Tensor,
        batch_sizes: Any = None,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> Self:
        if batch_sizes is None:  # the first two fields may come as a pair
            data, batch_sizes = data
        if isinstance(batch_sizes, Tensor) and not batch_sizes.is_cpu:
            raise ValueError(f"batch_sizes must be on the CPU, not on {batch_sizes.device}")
        if unsorted_indices is None:
            unsorted_indices = invert_permutation(sorted_indices)
        return tuple.__new__(cls, (data, batch_sizes, sorted_indices, unsorted_indices))

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Convert the data as `Tensor.to` does. The indices follow it to its device."""
        data = self.data.to(*args, **kwargs)
        if data is self.data:
            return self
        indices = [None if each is None else each.to(data.device) for each in self[2:]]
        return type(self)(data, self.batch_sizes, *indices)

    def cpu(self) -> Self:
        """Move to the CPU."""
        return self.to("cpu")

    def cuda(self, device: Any = None, non_blocking: bool = False) -> Self:
        """Move to a GPU."""
        return self.to(self.data.new_empty(0).cuda(device).device, non_blocking=non_blocking)

    def double(self) -> Self:
        """Convert to float64."""
        return self.to(dtypes.float64)

    def float(self) -> Self:
        """Convert to float32."""
        return self.to(dtypes.float32)

    def half(self) -> Self:
        """Convert to float16."""
        return self.to(dtypes.float16)

    def long(self) -> Self:
        """Convert to int64."""
        return self.to(dtypes.int64)

    def int(self) -> Self:
        """Convert to int32."""
        return self.to(dtypes.int32)

    @property
    def is_cuda(self) -> bool:
        """Whether the data is on a GPU."""
        return self.data.is_cuda


def invert_permutation(permutation: Tensor | None) -> Tensor | None:
    """The permutation that undoes this one."""
    return None if permutation is None else permutation.argsort()


def _integers(values: Any, device: Any = "cpu") -> Tensor:
    return tensor(values, dtype=dtypes.int64, device=device)


def pack_padded_sequence(
    input: Tensor,
    lengths: Tensor | Sequence[int],
    batch_first: bool = False,
    enforce_sorted: bool = True,
) -> PackedSequence:
    """Pack a `(T, N, ...)` or `(N, T, ...)` batch. By default its lengths must not increase."""
    if isinstance(lengths, Tensor) and not (lengths.is_cpu and lengths.ndim == 1):
        raise RuntimeError(f"lengths must be a vector on the CPU, not {lengths._spec_}")
    counts = np.array([int(each) for each in _listed(lengths)], np.int64)
    if input.ndim < 2 or not input.numel():
        raise RuntimeError(f"there are no sequences to pack in shape {tuple(input.shape)}")
    padded = input.transpose(0, 1) if batch_first else input
    time, samples = padded.shape[:2]
    if len(counts) != samples or counts.min() < 1 or counts.max() > time:
        raise RuntimeError(
            f"{samples} sequences need as many lengths from 1 to {time}, not {counts.tolist()}"
        )
    if enforce_sorted and (counts[:-1] < counts[1:]).any():
        raise RuntimeError("the lengths must not increase; sort them, or pass enforce_sorted=False")
    order = np.argsort(-counts, kind="stable")
    is_present = np.arange(counts.max())[:, None] < counts[order]
    times, ranks = is_present.nonzero()
    rows = _integers(times * samples + order[ranks], input.device)
    return PackedSequence(
        padded.flatten(0, 1).index_select(0, rows),
        _integers(is_present.sum(1)),
        None if enforce_sorted else _integers(order, input.device),
    )


def _listed(values: Tensor | Sequence[int]) -> Any:
    return values.tolist() if isinstance(values, Tensor) else values


def _padded(rows: Tensor, is_present: Any, value: float) -> Tensor:
    """Rows spread over the true places of a NumPy matrix, with `value` at the others."""
    filler = rows.new_full((1, *rows.shape[1:]), value)
    places = np.where(is_present.ravel(), is_present.cumsum() - 1, int(rows.size(0)))
    spread = cat([rows, filler]).index_select(0, _integers(places, rows.device))
    return spread.view(*is_present.shape, *rows.shape[1:])


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Undo `pack_padded_sequence`: the padded batch in its original order, and the lengths."""
    sizes = list(_listed(sequence.batch_sizes))
    if total_length is not None:
        if total_length < len(sizes):
            raise ValueError(f"total_length {total_length} is less than the longest, {len(sizes)}")
        sizes += [0] * (total_length - len(sizes))
    if sum(sizes) != len(sequence.data):
        raise RuntimeError(
            f"batch_sizes sum to {sum(sizes)}, but data has {len(sequence.data)} rows"
        )
    is_present = np.arange(sizes[0]) < np.array(sizes)[:, None]
    padded, lengths = (
        _padded(sequence.data, is_present, padding_value),
        _integers(is_present.sum(0)),
    )
    if batch_first:
        padded = padded.transpose(0, 1)
    order = sequence.unsorted_indices
    if order is None:
        return padded, lengths
    return padded.index_select(0 if batch_first else 1, order), lengths[order.cpu()]


def pad_sequence(
    sequences: Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stack sequences as `(T, N, ...)` or `(N, T, ...)`, padding each to the longest."""
    sequences = list(sequences)
    if not sequences:
        raise RuntimeError("pad_sequence needs at least one sequence")
    if padding_side not in ("left", "right"):
        raise RuntimeError(f"padding_side must be 'left' or 'right', not {padding_side!r}")
    lengths = np.array([int(each.size(0)) for each in sequences])
    is_present = np.arange(lengths.max()) < lengths[:, None]
    if padding_side == "left":
        is_present = is_present[:, ::-1]
    padded = _padded(cat(sequences).to(sequences[0].dtype), is_present, padding_value)
    return padded if batch_first else padded.transpose(0, 1).contiguous()


def unpad_sequence(
    padded_sequences: Tensor, lengths: Tensor, batch_first: bool = False
) -> list[Tensor]:
    """Undo `pad_sequence`."""
    rows = padded_sequences.unbind(0 if batch_first else 1)
    return [row[:length].clone() for row, length in zip(rows, _listed(lengths), strict=True)]


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack a list of sequences. By default their lengths must not increase."""
    lengths = [each.size(0) for each in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """Undo `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))


if not _typing.TYPE_CHECKING:
    __getattr__ = _missing_name(__name__)
