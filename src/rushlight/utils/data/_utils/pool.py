"""The main process's side of a loader's workers. Every wait also watches for a worker's death."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import time
import weakref
from collections.abc import Iterable
from multiprocessing.connection import Connection, wait
from multiprocessing.reduction import ForkingPickler
from typing import Any, NoReturn

from ....multiprocessing.spawn import ending, stop
from .worker import Setup, packed, work

_SECONDS_TO_FINISH = 1.0  # for a worker that is told to stop in the middle of a batch
_SECONDS_BETWEEN_CHECKS = 1.0


class _PickledAtSpawn:
    """Pickles a worker's setup while the process starts, the only time that locks can be.

    It is sent afterwards, since `start` hangs on a large message if the new process fails early.
    """

    pickled: Any = None

    def __init__(self, setup: Setup) -> None:
        self._setup = setup

    def __reduce__(self) -> tuple[Any, ...]:
        self.pickled = ForkingPickler.dumps(self._setup)
        return tuple, ()


def _shut_down(owner: int, processes: list[Any], connections: list[Connection]) -> None:
    if os.getpid() != owner:  # a forked process has a copy of the pool, and is not its owner
        return
    for connection in connections:
        with connection, contextlib.suppress(OSError):
            os.set_blocking(connection.fileno(), False)
            connection.send_bytes(b"")
    stop(processes, _SECONDS_TO_FINISH)


class Pool:
    def __init__(self, setup: Setup, count: int, base_seed: int, context: Any) -> None:
        context = context or multiprocessing.get_context()
        self.processes: list[Any] = []
        self._connections: list[Connection] = []
        self.shut_down = weakref.finalize(
            self, _shut_down, os.getpid(), self.processes, self._connections
        )
        is_forked = context.get_start_method() == "fork"
        parcels = [_PickledAtSpawn(setup) for _ in range(count)]
        try:
            for worker, parcel in enumerate(parcels):
                ours, theirs = context.Pipe()
                self._connections.append(ours)
                arguments = theirs, setup if is_forked else parcel, worker, count, base_seed
                process = context.Process(target=work, args=arguments, daemon=True)
                with theirs:
                    process.start()
                self.processes.append(process)
            for worker, parcel in enumerate([] if is_forked else parcels):
                self._send_bytes(worker, parcel.pickled)
        except BaseException:
            self.shut_down()
            raise

    @property
    def is_open(self) -> bool:
        return self.shut_down.alive

    def send(self, worker: int, starts_epoch: bool, indices: Any) -> None:
        self._send_bytes(worker, packed(starts_epoch, indices))

    def _send_bytes(self, worker: int, message: Any) -> None:
        try:
            self._connections[worker].send_bytes(message)
        except OSError:
            self._report_death(worker)
        except BaseException:  # half a message would garble all that follow
            self.shut_down()
            raise

    def ready(self, workers: Iterable[int], timeout: float) -> int:
        """Wait for one of these workers to reply."""
        connections = {self._connections[worker]: worker for worker in workers}
        sentinels = [process.sentinel for process in self.processes]
        deadline = time.monotonic() + (timeout or float("inf"))
        while (remaining := deadline - time.monotonic()) > 0:
            found = wait([*connections, *sentinels], min(remaining, _SECONDS_BETWEEN_CHECKS))
            for connection, worker in connections.items():
                if connection in found:
                    return worker
            # A worker's own children hold its sentinel open, so ask the system.
            for worker, process in enumerate(self.processes):
                if process.sentinel in found or not process.is_alive():
                    self._report_death(worker)
        raise RuntimeError(f"the DataLoader timed out: no batch came within {timeout} seconds")

    def receive(self, worker: int) -> Any:
        try:
            return self._connections[worker].recv_bytes()
        except (EOFError, OSError):
            self._report_death(worker)
        except BaseException:
            self.shut_down()
            raise

    def _report_death(self, worker: int) -> NoReturn:
        process = self.processes[worker]
        self.shut_down()
        raise RuntimeError(
            f"DataLoader worker {worker} (pid {process.pid}) {ending(process.exitcode)}. It may "
            "have run out of memory, or printed an error above; num_workers=0 shows more"
        ) from None
