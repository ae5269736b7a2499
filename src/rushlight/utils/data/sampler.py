"""The order in which a loader visits a dataset. The same seed gives PyTorch's."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import rushlight
from rushlight._backends.arrays.generator import Generator
from rushlight._core import devices, dtypes

__all__ = [
    "BatchSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "SubsetRandomSampler",
    "WeightedRandomSampler",
]

T_co = TypeVar("T_co", covariant=True)
_DRAWN_AT_ONCE = 32  # shows in a shared generator's state when an epoch is left early


def _home(generator: Generator | None) -> devices.device:
    return devices.CPU if generator is None else generator.device


def permutation(length: int, generator: Generator | None) -> list[int]:
    return rushlight.randperm(length, generator=generator, device=_home(generator)).tolist()


def draw_seed(generator: Generator | None) -> int:
    seed = rushlight.empty((), dtype=dtypes.int64, device=_home(generator))
    return seed.random_(generator=generator).item()


def _require_count(name: str, value: Any) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value <= 0:
        raise ValueError(f"{name} must be a positive integer, not {value!r}")


class Sampler(Generic[T_co]):
    """Gives a dataset's indices. A subclass defines `__iter__`, and usually `__len__`."""

    def __init__(self, data_source: Sized | None = None) -> None:
        """Older subclasses pass their dataset on, which was never kept here."""

    def __iter__(self) -> Iterator[T_co]:
        raise NotImplementedError(f"{type(self).__name__} does not define __iter__")


class SequentialSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """`num_samples` indices, by default one for each sample: shuffled, or drawn independently."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        if not isinstance(replacement, bool):
            raise TypeError(f"replacement must be a bool, not {replacement!r}")
        self.data_source, self.replacement = data_source, replacement
        self._num_samples, self.generator = num_samples, generator
        _require_count("num_samples, by default the dataset's length,", self.num_samples)

    @property
    def num_samples(self) -> int:
        """How many indices an epoch has."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        length = len(self.data_source)
        if not length:
            raise ValueError("cannot draw samples from an empty dataset")
        generator = self.generator or Generator().manual_seed(draw_seed(None))
        block = _DRAWN_AT_ONCE if self.replacement else length
        whole, rest = divmod(self.num_samples, block)
        # The last shuffle is drawn even if none of it is used, which the next epoch's order shows.
        for count in itertools.chain(itertools.repeat(block, whole), [rest]):
            if self.replacement:
                yield from rushlight.randint(
                    length, (count,), generator=generator, device=generator.device
                ).tolist()
            elif count or self.generator is not None:
                yield from permutation(length, generator)[:count]

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, shuffled."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        for position in permutation(len(self.indices), self.generator):
            yield self.indices[position]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each drawn in proportion to its weight."""

    def __init__(
        self,
        weights: Any,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        _require_count("num_samples", num_samples)
        if not isinstance(replacement, bool):
            raise ValueError(f"replacement must be a bool, not {replacement!r}")
        self.weights = rushlight.as_tensor(weights, dtypes.float64)
        if self.weights.ndim != 1:
            raise ValueError(f"weights must be flat, not of shape {tuple(self.weights.shape)}")
        self.num_samples, self.replacement, self.generator = num_samples, replacement, generator

    def __iter__(self) -> Iterator[int]:
        yield from self.weights.multinomial(
            self.num_samples, self.replacement, generator=self.generator
        ).tolist()

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """Another sampler's indices, in lists of `batch_size`. `drop_last` drops a shorter last one."""

    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool) -> None:
        _require_count("batch_size", batch_size)
        if not isinstance(drop_last, bool):
            raise ValueError(f"drop_last must be a bool, not {drop_last!r}")
        self.sampler: Any = sampler
        self.batch_size, self.drop_last = batch_size, drop_last

    def __iter__(self) -> Iterator[list[int]]:
        indices = iter(self.sampler)
        while batch := list(itertools.islice(indices, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def __len__(self) -> int:
        return (
            len(self.sampler) + (0 if self.drop_last else self.batch_size - 1)
        ) // self.batch_size
