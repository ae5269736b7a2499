"""From the indices of a batch to the batch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import rushlight
from rushlight._core import devices, dtypes
from rushlight._tensor import Tensor

from ..dataset import Subset, TensorDataset, samples_at
from .collate import stacks_tensors


def _gathered(dataset: Any, indices: Any) -> list[Tensor] | None:
    """The default batch of a plain `TensorDataset`, without making a tensor for each row."""
    while type(dataset) is Subset:
        dataset, indices = dataset.dataset, [dataset.indices[index] for index in indices]
    if type(dataset) is not TensorDataset or type(indices) is not list:
        return None
    if set(map(type, indices)) != {int} or set(map(type, dataset.tensors)) != {Tensor}:
        return None
    if any(tensor.ndim > 4 for tensor in dataset.tensors):  # stacking may keep channels last
        return None
    rows = rushlight.tensor(indices, dtypes.int64, devices.CPU)
    return [tensor[rows].contiguous() for tensor in dataset.tensors]


class _DatasetKind:
    """Whether a dataset is indexed or iterated over."""

    Map, Iterable = 0, 1


@dataclass
class Fetcher:
    dataset: Any
    is_stream: bool
    is_batched: bool
    collate_fn: Callable[[Any], Any]
    drop_last: bool
    _stream: Any = field(default=None, init=False)

    def restart(self) -> None:
        self._stream = iter(self.dataset) if self.is_stream else None

    def fetch(self, indices: Any) -> Any:
        """A stream uses only the number of indices, and raises `StopIteration` at its end."""
        is_default = self.is_batched and stacks_tensors(self.collate_fn)
        if is_default and (batch := _gathered(self.dataset, indices)):
            return batch
        if self._stream is None:
            samples = (
                samples_at(self.dataset, indices) if self.is_batched else self.dataset[indices]
            )
        elif self.is_batched:
            samples = [sample for _, sample in zip(indices, self._stream, strict=False)]
            if is_short := len(samples) < len(indices):
                self._stream = iter(())  # some streams start again after their end
            if is_short and (self.drop_last or not samples):
                raise StopIteration
        else:
            samples = next(self._stream)
        return self.collate_fn(samples)
