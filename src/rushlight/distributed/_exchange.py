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
from rushlight.distributed._operation import fits_one_call, pieces
from rushlight.distributed._reductions import Reduction

if TYPE_CHECKING:
    from rushlight.distributed._channel import Channel
    from rushlight.distributed._operation import Operation
    from rushlight.distributed._world import Requests, World

_DESCRIPTION_BYTES = 400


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
        result = values
        match self.pattern:
            case Pattern.BROADCAST:
                for piece in pieces(values.view(np.uint8)):
                    yield communicator.Ibcast(piece, self.root)
            case Pattern.ALL_REDUCE:
                yield from self._all_reduce(values)
            case Pattern.REDUCE_SCATTER:
                result = yield from self._reduce_scatter(values)
            case Pattern.ALL_GATHER:
                result = yield from self._all_gather(values)
            case Pattern.ALL_TO_ALL:
                result = yield from self._swap(_parts(values, self.sent))
        return result if len(result) == self.length else np.zeros(self.length, values.dtype)

    def _all_gather(self, values: Array) -> Requests:
        result = np.empty(sum(self.received), values.dtype)
        if not fits_one_call(result):
            return (yield from self._swap([values] * self.channel.size))
        target = [result.view(np.uint8), [count * values.itemsize for count in self.received]]
        yield self.channel.communicator.Iallgatherv(values.view(np.uint8), target)
        return result

    def _swap(self, outgoing: list[Array]) -> Requests:
        """Send an array to each rank. In pairs, since only a pair knows how many pieces it has."""
        communicator = self.channel.communicator
        result = np.empty(sum(self.received), outgoing[0].dtype)
        incoming = _parts(result, self.received)
        yield from [
            start(piece, peer, 0)
            for start, arrays in ((communicator.Irecv, incoming), (communicator.Isend, outgoing))
            for peer, array in enumerate(arrays)
            for piece in pieces(array.view(np.uint8))
        ]
        return result

    def _all_reduce(self, values: Array) -> Requests:
        mpi, how = self.world.mpi, Reduction(self.op, values.dtype, self.channel.size)
        for piece in pieces(values):
            operand = how.operand(piece)
            yield self.channel.communicator.Iallreduce(mpi.IN_PLACE, operand, getattr(mpi, how.op))
            how.store(operand, piece)

    def _reduce_scatter(self, values: Array) -> Requests:
        communicator, rank = self.channel.communicator, self.channel.rank
        how = Reduction(self.op, values.dtype, self.channel.size)
        result, op = np.empty(self.sent[rank], values.dtype), getattr(self.world.mpi, how.op)
        bounds, start = np.cumsum([0, *self.sent]), 0
        for piece in pieces(values):
            counts = np.diff(bounds.clip(start, start + len(piece))).tolist()
            operand = how.operand(piece)
            share = np.empty(counts[rank], operand.dtype)
            yield communicator.Ireduce_scatter(operand, share, counts, op)
            how.store(share, result[max(start - bounds[rank], 0) :][: len(share)])
            start += len(piece)
        return result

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


def _parts(values: Array, counts: tuple[int, ...]) -> list[Array]:
    bounds = itertools.pairwise([0, *itertools.accumulate(counts)])
    return [values[start:stop] for start, stop in bounds]
