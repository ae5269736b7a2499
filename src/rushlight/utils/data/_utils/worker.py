"""What a loader's worker process does: it answers each task with one reply, in order."""

from __future__ import annotations

import contextlib
import io
import os
import pickle
import queue
import random
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any

import numpy as np

from rushlight._core.missing import missing_name
from rushlight._core.threads import set_num_threads
from rushlight._ops.sampling import manual_seed
from rushlight._tensor import Tensor

from ....multiprocessing.spawn import end_with_parent
from .errors import ExceptionWrapper
from .fetch import Fetcher

__all__ = ["WorkerInfo", "get_worker_info"]

# A task is a pickle of whether it starts an epoch, and indices. No bytes at all mean "stop".
BATCH, ERROR, END = "batch", "error", "end"
Setup = tuple[Fetcher, Callable[[int], None] | None]


@dataclass(frozen=True)
class WorkerInfo:
    """Which worker this is, of how many, with its seed and its own copy of the dataset."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


_worker_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """Facts about this worker process, or None outside one."""
    return _worker_info


def _as_it_is(value: Any) -> Any:
    return value


class _BatchPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Pickle a small view without its whole storage, which may be the dataset."""
        is_plain = type(value) is Tensor and value._array_ is not None and not vars(value)
        if is_plain and value._storage_ and value._storage_.nbytes > 2 * value._array_.nbytes:
            return _as_it_is, (value.detach().clone().requires_grad_(value.requires_grad),)
        return NotImplemented


def packed(*message: Any) -> memoryview:
    _BatchPickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(message)
    return file.getbuffer()


def _packed_error(worker_id: int) -> memoryview:
    wrapper = ExceptionWrapper(where=f"in DataLoader worker process {worker_id}")
    try:
        return packed(ERROR, wrapper)
    except Exception:  # its class has no name that pickle can use
        wrapper.exc_type = RuntimeError
        return packed(ERROR, wrapper)


def _generate_state(base_seed: int, worker_id: int) -> list[int]:
    """A worker's seed for NumPy."""
    words = [worker_id, base_seed % 2**32, base_seed >> 32, 0]
    return [int(word) for word in np.random.SeedSequence(words).generate_state(4)]


def _prepare(setup: Setup, worker_id: int, count: int, base_seed: int) -> Fetcher:
    global _worker_info
    fetcher, worker_init_fn = setup
    seed = base_seed + worker_id
    set_num_threads(1)
    random.seed(seed)
    manual_seed(seed)
    np.random.seed(_generate_state(base_seed, worker_id))
    _worker_info = WorkerInfo(worker_id, count, seed, fetcher.dataset)
    if worker_init_fn is not None:
        worker_init_fn(worker_id)
    return fetcher


class _Channel:
    """Threads read and write the connection, so that neither process waits on a full pipe."""

    def __init__(self, connection: Connection) -> None:
        self.tasks: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.replies: queue.SimpleQueue[memoryview] = queue.SimpleQueue()
        self.is_closed = False
        for job in (self._receive, self._send):
            threading.Thread(target=job, args=(connection,), daemon=True).start()

    def _receive(self, connection: Connection) -> None:
        try:
            with contextlib.suppress(EOFError, OSError):
                while task := connection.recv_bytes():
                    self.tasks.put(task)
        finally:
            self.is_closed = True
            self.tasks.put(b"")

    def _send(self, connection: Connection) -> None:
        try:
            with contextlib.suppress(OSError):
                while True:
                    connection.send_bytes(self.replies.get())
        except Exception:  # the loader notices a dead worker, and would wait for a silent one
            traceback.print_exc()
            sys.stderr.flush()
            os._exit(1)


def work(
    connection: Connection, setup: Setup | None, worker_id: int, count: int, base_seed: int
) -> None:
    """A worker's main loop. Unless the process was forked, its setup is the first message."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the main process's to handle
    signal.signal(
        signal.SIGTERM, signal.SIG_DFL
    )  # a handler that was inherited is not meant for it
    end_with_parent()
    post, failure = _Channel(connection), None
    try:
        fetcher = _prepare(setup or pickle.loads(post.tasks.get()), worker_id, count, base_seed)
    except Exception:
        failure = _packed_error(worker_id)
    has_ended = False
    while not post.is_closed and (task := post.tasks.get()):
        if failure is not None:
            post.replies.put(failure)
            continue
        try:
            starts_epoch, indices = pickle.loads(task)
            if starts_epoch:
                has_ended = True  # and stays so, if the stream cannot be opened
                fetcher.restart()
                has_ended = False
            reply = packed(END, None) if has_ended else packed(BATCH, fetcher.fetch(indices))
        except Exception as error:
            is_end = isinstance(error, StopIteration) and fetcher.is_stream
            has_ended |= is_end
            reply = packed(END, None) if is_end else _packed_error(worker_id)
        post.replies.put(reply)


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
