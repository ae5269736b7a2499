"""All the ranks of a job: waiting for them without hanging, and leaving them.

No MPI call that waits for another rank's program is made. Operations are started and then polled,
so that a wait can time out, yield its core, and notice that a rank has ended.
"""

from __future__ import annotations

import atexit
import collections
import contextlib
import importlib
import math
import multiprocessing
import multiprocessing.util
import os
import re
import sys
import threading
import time
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

from rushlight.distributed._errors import DistBackendError
from rushlight.distributed._exiting import fatal_error
from rushlight.distributed._mailbox import EXIT_NOTICE, Mailbox
from rushlight.distributed._operation import Operation
from rushlight.distributed._rendezvous import CoordinatorClient

Requests = Generator[Any, None, Any]  # yields MPI's requests, and returns the result

_SPINNING_SECONDS = 1e-4  # before a waiting rank offers its core to others
_YIELDING_SECONDS = 0.002  # before it starts to sleep
_MOVING_SECONDS = 1.0  # the same while data moves, which it does only when it is polled
_LONGEST_SLEEP = 0.005
_SLEEP_SHARE = 1 / 32  # of the wait so far, which bounds what sleeping adds to it
_GRACE_SECONDS = 0.2  # for what a rank sent just before it died
_yield_core = getattr(os, "sched_yield", lambda: time.sleep(0))


class Collective(Operation):
    requests: Requests
    group: str
    number: int  # within its group
    request: Any = None

    def advance(self) -> None:
        try:
            while self.request is None or self.request.Test():
                self.steps += self.request is not None
                self.request = next(self.requests)
        except StopIteration as end:
            self.finish(end.value)
        except Exception as error:  # kept for whoever waits for this operation
            self.finish(error=error)
        except BaseException:
            self.finish(error=DistBackendError(f"{self.name} was interrupted"))
            raise

    def departed_peer(self, exits: dict[int, Any]) -> int | None:
        for peer in self.peers:
            if peer in exits and exits[peer]["finished"].get(self.group, 0) < self.number:
                return peer
        return None


class World:
    def __init__(self, mpi: Any, client: CoordinatorClient | None) -> None:
        """`client` is None under MPI's own launcher, which ends the job when a rank dies."""
        self.mpi, self.communicator = mpi, mpi.COMM_WORLD.Dup()
        self.rank, self.size = self.communicator.Get_rank(), self.communicator.Get_size()
        self.lock = threading.RLock()  # around every call of MPI
        self.mailbox = Mailbox(mpi, self.communicator)
        self._client, self._process = client, os.getpid()
        self._queues: dict[str, collections.deque[Collective]] = {}
        self._finished = collections.Counter[str]()
        self._has_left = False
        self.communicator.Barrier()
        _unlink_shared_memory()
        atexit.register(self._leave)
        if multiprocessing.parent_process() is not None:  # which may skip `atexit`
            multiprocessing.util.Finalize(None, self._leave, exitpriority=0)

    def require_usable(self) -> None:
        if os.getpid() != self._process:
            raise DistBackendError("a process forked from a rank, such as a worker, is no rank")
        if self._has_left:
            raise DistBackendError("this rank is exiting, and has left the others")

    def start(
        self, name: str, group: str, peers: Sequence[int], seconds: float, requests: Requests
    ) -> Collective:
        """Queue a collective. Those of a group run one at a time, in the order of their starts."""
        self.require_usable()
        operation = Collective(name, peers, seconds)
        with self.lock:
            queue = self._queues.setdefault(group, collections.deque())
            operation.requests, operation.group = requests, group
            operation.number = self._finished[group] + len(queue) + 1
            queue.append(operation)
        return operation

    def is_using(self, group: str) -> bool:
        """Whether the group's communicator must be left alone."""
        return group in self._queues or self._has_left or os.getpid() != self._process

    def advance(self) -> None:
        with self.lock:
            try:
                for group, queue in list(self._queues.items()):
                    while queue:
                        if not queue[0].is_done:
                            queue[0].advance()
                        if not queue[0].is_done:
                            break
                        queue.popleft()
                        self._finished[group] += 1
                    if not queue:
                        del self._queues[group]
                self.mailbox.advance()
            except self.mpi.Exception as error:
                raise DistBackendError(f"MPI failed on rank {self.rank}: {error}") from None

    def wait(self, operation: Operation, seconds: float | None = None) -> Any:
        """The operation's result. With `seconds` it may be waited for again after a time-out."""
        try:
            is_done = self._poll(operation, operation.seconds if seconds is None else seconds)
        except BaseException:
            operation.is_abandoned = True
            raise
        if not is_done:
            operation.is_abandoned = seconds is None
            raise DistBackendError(
                f"{operation.name} timed out on rank {self.rank} after "
                f"{operation.seconds if seconds is None else seconds:g} s. Another rank is stuck, "
                "skips this call, or needs a longer `timeout` in init_process_group"
            )
        if operation.error is not None:
            raise operation.error
        return operation.result

    def _poll(self, operation: Operation, seconds: float) -> bool:
        began = changed_at = time.monotonic()
        before = 0, 0
        while not operation.is_done:
            self.advance()
            if operation.is_done:
                break
            with self.lock:
                now, progress = time.monotonic(), (operation.steps, self.mailbox.pieces_under_way)
            if progress != before:
                changed_at, before = now, progress
            if now - changed_at < _SPINNING_SECONDS:
                continue
            if now - changed_at < (_MOVING_SECONDS if any(progress) else _YIELDING_SECONDS):
                _yield_core()
                continue
            self.require_peers(operation)
            if now - began > seconds:
                return False
            time.sleep(min((now - changed_at) * _SLEEP_SHARE, _LONGEST_SLEEP))
        return True

    def require_peers(self, operation: Operation) -> None:
        """Raise if the operation waits for a rank that will never answer."""
        start = f"{operation.name} cannot finish on rank {self.rank}"
        if (departed_peer := operation.departed_peer(self.mailbox.exits)) is not None:
            raise DistBackendError(f"{start}: rank {departed_peer} exited without taking part")
        if self._client is not None:
            with self.lock:
                self._client.listen()
            for rank, (how, heard) in list(self._client.failures.items()):
                if rank in operation.peers and time.monotonic() > heard + _GRACE_SECONDS:
                    raise DistBackendError(f"{start}: rank {rank} {how}")
            if self._client.is_lost:
                raise DistBackendError(f"{start}: the process that introduced the ranks has died")

    # Leaving

    def _leave(self) -> None:
        if os.getpid() != self._process or self._has_left or self.mpi.Is_finalized():
            return
        error = fatal_error()
        # Ranks on one machine lose nothing if one exits first, and its status is known sooner.
        waits_for_all = not (self._client and self._client.is_local and sys.platform == "linux")
        if error is None:
            try:
                self._send_exit_notices(waits_for_all)
            except DistBackendError as caught:
                error = f"{type(caught).__name__}: {caught}"
        self._has_left = True
        if error is None and waits_for_all:
            self.mpi.Finalize()
        if self._client is not None:
            self._client.close(error)
        elif error is not None:  # ends the whole job, once Python has cleaned up
            importlib.import_module("mpi4py.run").set_abort_status(1)

    def _send_exit_notices(self, waits_for_all: bool) -> None:
        """Tell the others how far this rank got, so that one that waits for more can raise."""
        for queue in list(self._queues.values()):
            if any(each.is_abandoned for each in queue):
                if waits_for_all:
                    raise DistBackendError(f"{queue[0].name} was left unfinished")
            elif queue:
                self.wait(queue[-1])
        others = [peer for peer in range(self.size) if peer != self.rank]
        with self.lock:
            for peer in others:
                note = {"finished": self._finished, "received": self.mailbox.received[peer]}
                self.mailbox.send("leaving", peer, EXIT_NOTICE, math.inf, note)
        for sending in list(self.mailbox.sending):
            with contextlib.suppress(DistBackendError):  # its receiver has gone
                self.wait(sending)
        if waits_for_all:
            for peer in others:
                self._await_exit_notice(peer)

    def _await_exit_notice(self, peer: int) -> None:
        try:
            self.wait(self.mailbox.receive("leaving", (peer,), EXIT_NOTICE, math.inf))
        except DistBackendError:
            if peer not in self.mailbox.exits:
                raise


def _unlink_shared_memory() -> None:
    """Unlink MPICH's files, once every rank has them. It would do so only in `Finalize`."""
    with contextlib.suppress(OSError):
        mapped = Path("/proc/self/maps").read_bytes()
        for path in set(re.findall(rb"/dev/shm/mpich_\w+$", mapped, re.MULTILINE)):
            Path(path.decode()).unlink(missing_ok=True)
