"""One pass over a loader, in this process or with workers."""

from __future__ import annotations

import collections
import pickle
from typing import TYPE_CHECKING, Any, Self

from rushlight._core import gpus
from rushlight._core.warn import warn

from ..sampler import draw_seed
from .collate import mapped
from .fetch import Fetcher, _DatasetKind
from .pool import Pool
from .worker import BATCH, END

if TYPE_CHECKING:
    from ..dataloader import DataLoader


def _pinned(data: Any) -> Any:
    return data.pin_memory() if hasattr(data, "pin_memory") else mapped(_pinned, data)


class _BaseDataLoaderIter:
    def __init__(self, loader: DataLoader[Any]) -> None:
        self._index_sampler = loader._index_sampler
        self._sampler_iter = iter(self._index_sampler)
        self._base_seed = draw_seed(loader.generator)  # also without workers, as PyTorch does
        self._pins = loader.pin_memory and bool(gpus.available())
        if loader.pin_memory and not self._pins:
            warn("pin_memory=True does nothing, since there is no GPU")
        # Libraries pass loaders of their own, which have only what PyTorch's iterators read.
        is_stream, is_batched = (
            loader._dataset_kind == _DatasetKind.Iterable,
            loader._auto_collation,
        )
        self._fetcher = Fetcher(
            loader.dataset, is_stream, is_batched, loader.collate_fn, loader.drop_last
        )

    def _next_data(self) -> Any:
        raise NotImplementedError

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        batch = self._next_data()
        return _pinned(batch) if self._pins else batch

    def __len__(self) -> int:
        return len(self._index_sampler)


class _SingleProcessDataLoaderIter(_BaseDataLoaderIter):
    def __init__(self, loader: DataLoader[Any]) -> None:
        super().__init__(loader)
        self._fetcher.restart()

    def _next_data(self) -> Any:
        return self._fetcher.fetch(next(self._sampler_iter))


class _MultiProcessingDataLoaderIter(_BaseDataLoaderIter):
    """Each reply earns its worker the next task, so the workers take turns in a fixed order."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        super().__init__(loader)
        self._timeout, self._in_order = loader.timeout, loader.in_order
        self._is_persistent, self._prefetch = loader.persistent_workers, loader.prefetch_factor or 1
        self._pending: collections.deque[int] = collections.deque()  # the worker of each open task
        setup, context = (self._fetcher, loader.worker_init_fn), loader.multiprocessing_context
        self._pool = Pool(setup, loader.num_workers, self._base_seed, context)
        self._workers = self._pool.processes
        self._start()

    def _start(self) -> None:
        for turn in range(self._prefetch):
            for worker in range(len(self._workers)):
                self._assign(worker, starts_epoch=not turn)

    def _restart(self) -> None:
        """Begin another epoch with the same workers."""
        while self._pending:
            self._reply()
        self._sampler_iter = iter(self._index_sampler)
        self._start()

    def _assign(self, worker: int, starts_epoch: bool = False) -> None:
        try:
            indices = next(self._sampler_iter)
        except StopIteration:
            return
        self._pool.send(worker, starts_epoch, indices)
        self._pending.append(worker)

    def _reply(self) -> tuple[int, bytes]:
        awaited = [self._pending[0]] if self._in_order else self._pending
        worker = self._pool.ready(awaited, self._timeout)
        self._pending.remove(worker)
        return worker, self._pool.receive(worker)

    def _next_data(self) -> Any:
        if not self._pool.is_open and self._sampler_iter is not _FINISHED:
            raise RuntimeError("this DataLoader's workers have stopped; start a new epoch")
        while self._pending:
            worker, reply = self._reply()
            kind = None
            try:
                kind, value = pickle.loads(reply)
            finally:
                if kind != END:
                    self._assign(worker)
            if kind == BATCH:
                return value
            if kind != END:
                if issubclass(value.exc_type, StopIteration):  # which would pass for the end
                    value.exc_type = RuntimeError
                value.reraise()
        if not self._is_persistent:
            self._shutdown_workers()
        raise StopIteration

    def _shutdown_workers(self) -> None:
        self._sampler_iter = _FINISHED
        self._pending.clear()
        self._pool.shut_down()


_FINISHED: Any = iter(())
