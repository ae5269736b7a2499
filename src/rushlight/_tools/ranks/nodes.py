"""Decides when a job has ended, and which rank is to blame. The head does so for all nodes."""

from __future__ import annotations

import math
import time
from typing import Any, NamedTuple

from rushlight._tools.ranks.flags import Job
from rushlight.distributed._coordinator import Coordinator
from rushlight.distributed._network import Address, Link
from rushlight.multiprocessing.spawn import ending

_SECONDS_TO_NOTICE = 2.0  # in which the others raise by themselves, and so flush and clean up


class Place(NamedTuple):
    """A node's part of the job."""

    node: int
    first_rank: int
    size: int  # of the whole job
    master_addr: str
    coordinator: Address | str
    token: str


class Verdict(NamedTuple):
    status: int
    reason: str
    was_signalled: bool = False  # so it was asked to end, and is not started again


class Head:
    def __init__(
        self, job: Job, place: Place, coordinator: Coordinator, members: dict[Link, range]
    ) -> None:
        self.place, self._job, self._coordinator, self._members = place, job, coordinator, members
        self._statuses: dict[int, int] = {}
        self._endings: dict[int, str] = {}
        self._signalled: dict[range, int] = {}  # the ranks of a node, and its launcher's signal
        self._deadline = math.inf

    def note_exit(self, rank: int, status: int, how: str = "") -> None:
        if rank not in self._statuses:
            self._statuses[rank], self._endings[rank] = status, how or ending(status)
            self._coordinator.note_exit(rank, self._endings[rank])

    def note_signal(self, number: int) -> None:
        self._signalled[range(self._job.count)] = number

    def verdict(self) -> Verdict | None:
        """None while the job goes on."""
        self._hear_members()
        statuses, now = self._statuses, time.monotonic()
        is_one_stopped = any(statuses.keys() >= set(ranks) for ranks in self._signalled)
        if self._deadline == math.inf and (is_one_stopped or any(statuses.values())):
            patience = self._job.seconds_to_save if self._signalled else _SECONDS_TO_NOTICE
            self._deadline = now + patience
        if len(statuses) < self.place.size and now < self._deadline:
            return None
        verdict = Verdict(*self._outcome(), was_signalled=bool(self._signalled))
        for link in self._members:
            link.send(verdict=verdict)
        return verdict

    def _hear_members(self) -> None:
        for node, (link, ranks) in enumerate(self._members.items(), 1):
            for message in link.receive():
                match message:
                    case {"rank": int(rank), "status": int(status)} if rank in ranks:
                        self.note_exit(rank, status)
                    case {"signal": int(number)}:
                        self._signalled[ranks] = number
            for rank in ranks if link.is_lost else ():
                self.note_exit(rank, 1, f"was lost with the launcher of node {node}")

    def _outcome(self) -> tuple[int, str]:
        statuses, errors = self._statuses, dict(self._coordinator.endings)
        # The first to leave the others is to blame, though it may not be the first to exit.
        for rank in (*errors, *statuses):
            if status := statuses.get(rank, 0):
                error = errors.get(rank)
                how = f"failed with {error}" if error and status == 1 else self._endings[rank]
                return (status if status > 0 else 128 - status), f"rank {rank} {how}"
        if len(statuses) == self.place.size:
            return 0, ""
        return 128 + max(self._signalled.values()), "the launcher of a node was told to stop"


class Member:
    """Any node but the head."""

    def __init__(self, place: Place, head: Link, heard: list[Any]) -> None:
        self.place, self._head, self._heard = place, head, heard

    def note_exit(self, rank: int, status: int) -> None:
        self._head.send(rank=rank, status=status)

    def note_signal(self, number: int) -> None:
        self._head.send(signal=number)

    def verdict(self) -> Verdict | None:
        """None while the job goes on."""
        heard, self._heard = self._heard + self._head.receive(), []
        for message in heard:
            if "verdict" in message:
                return Verdict(*message["verdict"])
        return Verdict(1, "the launcher of node 0 was lost") if self._head.is_lost else None


Node = Head | Member
