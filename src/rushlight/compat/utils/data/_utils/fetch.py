"""From the indices of a batch to the batch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..dataset import IterableDataset, samples_at


@dataclass
class Fetcher:
    dataset: Any
    is_batched: bool
    collate_fn: Callable[[Any], Any]
    drop_last: bool
    _stream: Any = field(default=None, init=False)

    @property
    def is_stream(self) -> bool:
        return isinstance(self.dataset, IterableDataset)

    def restart(self) -> None:
        self._stream = iter(self.dataset) if self.is_stream else None

    def fetch(self, indices: Any) -> Any:
        """A stream uses only the number of indices, and raises `StopIteration` at its end."""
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
