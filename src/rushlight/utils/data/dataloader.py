"""The loader, which makes batches of a dataset's samples."""

from __future__ import annotations

import functools
import itertools
import multiprocessing
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.context import BaseContext
from typing import Any, Generic, TypeVar

from rushlight._backends.arrays.generator import Generator

from ._utils.collate import default_collate, default_convert
from ._utils.errors import ExceptionWrapper as ExceptionWrapper
from ._utils.fetch import _DatasetKind
from ._utils.iterators import (
    _BaseDataLoaderIter,
    _MultiProcessingDataLoaderIter,
    _SingleProcessDataLoaderIter,
)
from ._utils.worker import get_worker_info
from .dataset import Dataset, IterableDataset
from .sampler import BatchSampler, RandomSampler, Sampler, SequentialSampler

__all__ = ["DataLoader", "default_collate", "default_convert", "get_worker_info"]

T_co = TypeVar("T_co", covariant=True)

# Each is built into another at the start, so a later change would have no effect.
_FIXED = ("batch_size", "batch_sampler", "sampler", "drop_last", "dataset", "persistent_workers")


class _InfiniteConstantSampler(Sampler[None]):
    """Dummy indices, which give the batches of an iterable dataset their size."""

    def __iter__(self) -> Iterator[None]:
        return itertools.repeat(None)


def _refuse_if(condition: Any, message: str) -> None:
    if condition:
        raise ValueError(message)


class DataLoader(Generic[T_co]):
    """Iterates over a dataset in batches.

    `sampler` or `shuffle` gives the order, `batch_size` or `batch_sampler` groups it, and
    `collate_fn` joins each group's samples. With `batch_size=None` they come one by one.

    With `num_workers`, that many processes each keep `prefetch_factor` batches ready. Batches come
    in order unless `in_order=False`. A worker's exception is raised here with its traceback, and
    its death, or a wait of over `timeout` seconds, is a `RuntimeError`.
    """

    def __init__(
        self,
        dataset: Dataset[T_co],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: BaseContext | str | None = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        _refuse_if(num_workers < 0, f"num_workers cannot be negative, but is {num_workers}")
        _refuse_if(timeout < 0, f"timeout cannot be negative, but is {timeout}")
        if num_workers:
            prefetch_factor = 2 if prefetch_factor is None else prefetch_factor
            _refuse_if(prefetch_factor < 1, f"prefetch_factor is at least 1, not {prefetch_factor}")
        else:
            _refuse_if(prefetch_factor is not None, "prefetch_factor needs num_workers > 0")
            _refuse_if(persistent_workers, "persistent_workers needs num_workers > 0")
            _refuse_if(multiprocessing_context, "multiprocessing_context needs num_workers > 0")
        if isinstance(multiprocessing_context, str):
            multiprocessing_context = multiprocessing.get_context(multiprocessing_context)
        if not isinstance(multiprocessing_context, BaseContext | None):
            raise TypeError(
                f"expected a start method or a context, not {multiprocessing_context!r}"
            )
        if pin_memory_device.partition(":")[0] not in ("", "cuda"):
            raise NotImplementedError(f"pinning memory for {pin_memory_device} is not implemented")

        is_ordered = shuffle or sampler is not None
        _refuse_if(shuffle and sampler is not None, "give a sampler or shuffle=True, not both")
        if isinstance(dataset, IterableDataset):
            _refuse_if(
                is_ordered or batch_sampler is not None,
                "an IterableDataset has its own order, so it takes no shuffle or sampler",
            )
            sampler = _InfiniteConstantSampler()
        elif sampler is None:
            sized: Any = dataset
            sampler = (
                RandomSampler(sized, generator=generator) if shuffle else SequentialSampler(sized)
            )
        if batch_sampler is not None:
            _refuse_if(
                batch_size != 1 or is_ordered or drop_last,
                "a batch_sampler leaves no room for batch_size, shuffle, sampler or drop_last",
            )
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        else:
            _refuse_if(drop_last, "drop_last needs batches, but batch_size is None")

        self.dataset, self.sampler, self.batch_sampler = dataset, sampler, batch_sampler
        self.batch_size, self.drop_last, self.generator = batch_size, drop_last, generator
        default = default_convert if batch_sampler is None else default_collate
        self.collate_fn: Callable[[Any], Any] = default if collate_fn is None else collate_fn
        self.num_workers, self.prefetch_factor = num_workers, prefetch_factor
        self.pin_memory, self.pin_memory_device = pin_memory, pin_memory_device
        self.timeout, self.worker_init_fn, self.in_order = timeout, worker_init_fn, in_order
        self.multiprocessing_context = multiprocessing_context
        self.persistent_workers = persistent_workers
        self._iterator: Any = None
        self.__initialized = True

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and vars(self).get("_DataLoader__initialized"):
            raise ValueError(f"{name} cannot be changed once a {type(self).__name__} is made")
        super().__setattr__(name, value)

    @functools.cached_property
    def _dataset_kind(self) -> int:
        is_stream = isinstance(self.dataset, IterableDataset)
        return _DatasetKind.Iterable if is_stream else _DatasetKind.Map

    @property
    def _auto_collation(self) -> bool:
        return self.batch_sampler is not None

    @property
    def _index_sampler(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def _get_iterator(self) -> _BaseDataLoaderIter:
        if self.num_workers:
            return _MultiProcessingDataLoaderIter(self)
        if self.timeout:
            raise AssertionError("a timeout needs num_workers > 0")
        return _SingleProcessDataLoaderIter(self)

    def __iter__(self) -> _BaseDataLoaderIter:
        if not (self.persistent_workers and self.num_workers):
            return self._get_iterator()
        if self._iterator is not None and self._iterator._pool.is_open:
            self._iterator._restart()
        else:
            self._iterator = self._get_iterator()
        return self._iterator

    def __len__(self) -> int:
        if not isinstance(self.dataset, IterableDataset):
            return len(self._index_sampler)
        whole, rest = divmod(len(self.dataset), self.batch_size or 1)  # type: ignore[arg-type]
        return whole + bool(rest and not self.drop_last)
