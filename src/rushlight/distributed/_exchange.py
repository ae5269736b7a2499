"""A collective, on flat arrays."""

from __future__ import annotations

import enum
import functools
import hashlib
import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rushlight._core.tensor import Array
from rushlight.distributed._errors import DistBackendError

if TYPE_CHECKING:
    from rushlight.distributed._channel import Channel
    from rushlight.distributed._operation import Operation
    from rushlight.distributed._world import Requests, World

_DESCRIPTION_BYTES = 400
_MPI_OPS = {"PRODUCT": "PROD", "AVG": "SUM"}
_LOGICAL_OPS = {"SUM": "BOR", "MAX": "BOR", "PRODUCT": "BAND", "MIN": "BAND"}


def digest(value: Any) -> int:
    """A hash that is the same on every rank, and small enough to be summed over them all."""
    return int.from_bytes(hashlib.blake2b(repr(value).encode(), digest_size=5).digest())


class Pattern(enum.Enum):
    """MPI's collectives. The others are made of these."""

    BARRIER = enum.auto()
    BROADCAST = enum.auto()
    ALL_REDUCE = enum.auto()
    REDUCE_SCATTER = enum.auto()
    ALL_GATHER = enum.auto()
    ALL_TO_ALL = enum.auto()


@dataclass(frozen=True)
class Exchange:
    """One rank's part in a collective. `sent` and `received` count elements, by peer."""

    channel: Channel
    pattern: Pattern
    name: str  # as the user would say it; all ranks must agree on it
    length: int
    op: str = ""
    root: int = 0
    sent: tuple[int, ...] = ()
    received: tuple[int, ...] = ()
    advice: str = "Every rank of a group must make the same calls, in the same order"
    seconds: float | None = None

    def __repr__(self) -> str:
        return f"{self.name} among {self.channel}"

    @property
    def world(self) -> World:
        return self.channel.world

    def run(self, values: Array) -> Array:
        return self.world.wait(self.start(values))

    def values_in(self, result: Array) -> Array:
        return result

    def start(self, values: Array) -> Operation:
        channel = self.channel
        # A copy: MPI may still use it after a time-out, when the caller's memory has moved on.
        requests = self._requests(np.array(values, order="C").reshape(-1))
        seconds = channel.seconds if self.seconds is None else self.seconds
        return channel.world.start(self.name, channel.name, channel.ranks, seconds, requests)

    @functools.cached_property
    def _checksum(self) -> int:
        """A number whose sum over the ranks is zero if their calls fit together."""
        rank, size = self.channel.rank, self.channel.size
        if self.pattern is not Pattern.ALL_TO_ALL:
            shared, pairs = digest((self.name, self.sent, self.received)), 0
        else:
            shared = digest(self.name)
            pairs = sum(
                digest((rank, peer, self.sent[peer])) - digest((peer, rank, self.received[peer]))
                for peer in range(size)
            )
        return shared * (1 if rank else 1 - size) + pairs

    def _requests(self, values: Array) -> Requests:
        """Compare the ranks' calls and then transfer. MPI would hang or crash on a mismatch."""
        communicator, mpi = self.channel.communicator, self.world.mpi
        total = np.array([self._checksum], np.int64)
        yield communicator.Iallreduce(mpi.IN_PLACE, total)
        if total[0]:
            yield from self._explain()
        width, result = values.itemsize, values
        if self.pattern is Pattern.BROADCAST:
            yield communicator.Ibcast(values.view(np.uint8), self.root)
        elif self.pattern in (Pattern.ALL_REDUCE, Pattern.REDUCE_SCATTER):
            result = yield from self._reduce(values)
        elif self.pattern is not Pattern.BARRIER:
            result = np.zeros(self.length, values.dtype)
            target = [result.view(np.uint8), _layout(self.received, width)]
            if self.pattern is Pattern.ALL_GATHER:
                yield communicator.Iallgatherv(values.view(np.uint8), target)
            else:
                source = [values.view(np.uint8), _layout(self.sent, width)]
                yield communicator.Ialltoallv(source, target)
        return result if len(result) == self.length else np.zeros(self.length, values.dtype)

    def _reduce(self, values: Array) -> Requests:
        communicator, mpi, dtype = self.channel.communicator, self.world.mpi, values.dtype
        op = _MPI_OPS.get(self.op, self.op)
        if dtype == np.bool_:
            values, op = values.view(np.uint8), _LOGICAL_OPS.get(self.op, self.op)
        elif dtype.kind not in "iuc" and dtype.itemsize < 4:  # MPI has no half precision
            values = values.astype(np.float32)
        if self.pattern is Pattern.ALL_REDUCE:
            result = values
            yield communicator.Iallreduce(mpi.IN_PLACE, values, getattr(mpi, op))
        else:
            result = np.empty(self.sent[self.channel.rank], values.dtype)
            yield communicator.Ireduce_scatter(values, result, self.sent, getattr(mpi, op))
        with np.errstate(all="ignore"):
            if self.op == "AVG":
                result /= self.channel.size
            return result.astype(dtype, copy=False)

    def _explain(self) -> Requests:
        text = self.name
        for verb, counts in (("sends", self.sent), ("expects", self.received)):
            text += f", {verb} {list(counts)} elements" * bool(counts)
        own = np.array([text.encode()], f"S{_DESCRIPTION_BYTES}")
        every = np.zeros(self.channel.size, own.dtype)
        yield self.channel.communicator.Iallgather(own.view(np.uint8), every.view(np.uint8))
        callers: dict[bytes, int] = {}
        for rank, each in zip(self.channel.ranks, every, strict=True):
            callers.setdefault(each, rank)
        lines = [f"  rank {rank}: {each.decode(errors='ignore')}" for each, rank in callers.items()]
        raise DistBackendError("\n".join([f"the ranks' calls differ. {self.advice}", *lines[:8]]))


def _layout(counts: tuple[int, ...], width: int) -> tuple[list[int], list[int]]:
    sizes = [count * width for count in counts]
    return sizes, [0, *itertools.accumulate(sizes[:-1])]
