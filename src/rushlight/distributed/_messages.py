"""Tensors from one rank to another."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.state import not_replayable
from rushlight._core.tensor import Array, Tensor
from rushlight.distributed._errors import DistBackendError
from rushlight.distributed._groups import (
    Group,
    ProcessGroup,
    channel_of,
    group_rank_of,
    member_group,
)
from rushlight.distributed._work import (
    LazyWork,
    PendingWork,
    Work,
    needs_primitives,
    packed,
    require_tensor,
    started,
    transferred,
)

if TYPE_CHECKING:
    from rushlight.distributed._channel import Channel
    from rushlight.distributed._mailbox import Message
    from rushlight.distributed._operation import Operation
    from rushlight.distributed._world import World

__all__ = ["P2POp", "batch_isend_irecv", "irecv", "isend", "recv", "send"]


@dataclass(frozen=True)
class _Route:
    channel: Channel
    peers: tuple[int, ...]
    tag: int
    dtype: dtypes.dtype
    count: int

    @property
    def world(self) -> World:
        return self.channel.world


@dataclass(frozen=True)
class _Send(_Route):
    waits: bool
    length = 1

    def start(self, values: Array) -> Operation:
        payload = np.ascontiguousarray(values).view(np.uint8)
        return self.channel.send(self.peers[0], self.tag, [str(values.dtype), self.count], payload)

    def run(self, values: Array) -> Array:
        operation = self.start(values)
        if self.waits:
            self.world.wait(operation)
        return np.zeros(1, values.dtype)

    def values_in(self, result: None) -> Array:
        return np.zeros(1, self.dtype._numpy)


@dataclass(frozen=True)
class _Receive(_Route):
    @property
    def length(self) -> int:
        return max(self.count, 1)

    def start(self, values: Array | None = None) -> Operation:
        return self.channel.receive(self.peers, self.tag)

    def run(self, values: Array) -> Array:
        return self.values_in(self.world.wait(self.start()))

    def values_in(self, result: Message) -> Array:
        dtype = np.dtype(self.dtype._numpy)
        if result.note != [str(dtype), self.count]:
            raise DistBackendError(
                f"rank {result.source} sent {result.note[1]} {result.note[0]} elements, but rank "
                f"{self.world.rank} receives into a tensor of {self.count} {dtype} elements"
            )
        return result.payload.view(dtype) if self.count else np.zeros(1, dtype)


def route_to(
    group: ProcessGroup, role: str, rank: int | None, position: int | None
) -> tuple[Channel, tuple[int, ...]]:
    """The group's channel, and the one peer or, for a receive that names none, all of them."""
    is_any = role == "src" and rank is None and position is None
    named = group._ranks if is_any else [group._ranks[group_rank_of(group, role, rank, position)]]
    peers, channel = tuple(each for each in named if each != group._own), channel_of(group)
    if not peers or channel is None:
        raise ValueError(f"{role} must be another rank than this one, {group._own}")
    return channel, peers


def _send(
    tensor: Tensor, dst: int | None, group: Group, tag: int, position: int | None, waits: bool
) -> Work | None:
    if (group := member_group(group, "send")) is None:
        return None
    spec, route = require_tensor("send", tensor), route_to(group, "dst", dst, position)
    transfer = _Send(*route, operator.index(tag), spec.dtype, spec.numel, waits)
    return transferred(transfer, packed([tensor]), [], is_async=not waits)


def send(
    tensor: Tensor,
    dst: int | None = None,
    group: Group = None,
    tag: int = 0,
    group_dst: int | None = None,
) -> None:
    """Send a tensor to rank `dst`."""
    _send(tensor, dst, group, tag, group_dst, waits=True)


def isend(
    tensor: Tensor,
    dst: int | None = None,
    group: Group = None,
    tag: int = 0,
    group_dst: int | None = None,
) -> Work | None:
    """Start to send a copy of a tensor to rank `dst`."""
    return _send(tensor, dst, group, tag, group_dst, waits=False)


# A replay has no handles, so in a compiled step a receive takes place where it is waited for.
_postponed: dict[LazyWork, _Receive] = {}


def _receiver(
    tensor: Tensor, src: int | None, group: ProcessGroup, tag: int, position: int | None
) -> _Receive:
    spec, route = require_tensor("recv", tensor, True), route_to(group, "src", src, position)
    return _Receive(*route, operator.index(tag), spec.dtype, spec.numel)


def _finish_earlier_receives(receive: _Receive, own: Work | None = None) -> None:
    """Run the postponed receives that match the same messages and were started first."""
    for work, other in list(_postponed.items()):
        if work is own:
            del _postponed[work]
            return
        is_same_topic = (other.channel, other.tag) == (receive.channel, receive.tag)
        if is_same_topic and set(other.peers) & set(receive.peers):
            work.wait()


def _started(receive: _Receive, tensor: Tensor) -> PendingWork:
    _finish_earlier_receives(receive)
    return started(receive, receive.start(), tensor.new_empty(0, device="cpu")._spec_, [tensor])


def _receive_now(receive: _Receive, tensor: Tensor, own: Work | None = None) -> None:
    _finish_earlier_receives(receive, own)
    transferred(receive, tensor.new_zeros(1, device="cpu"), [tensor], is_async=False)


def recv(
    tensor: Tensor,
    src: int | None = None,
    group: Group = None,
    tag: int = 0,
    group_src: int | None = None,
) -> int:
    """Fill a tensor with the next from rank `src`, or from any. Returns the sender's rank."""
    if (group := member_group(group, "recv")) is None:
        return -1
    receive = _receiver(tensor, src, group, tag, group_src)
    if len(receive.peers) == 1:
        _receive_now(receive, tensor)
        return receive.peers[0]
    not_replayable("receives from whichever rank sends first")
    work = _started(receive, tensor)
    source = receive.world.wait(work.operation).source
    work.wait()
    return source


def irecv(
    tensor: Tensor,
    src: int | None = None,
    group: Group = None,
    tag: int = 0,
    group_src: int | None = None,
) -> Work | None:
    """Start to receive into a tensor, from rank `src` or from any."""
    if (group := member_group(group, "irecv")) is None:
        return None
    receive = _receiver(tensor, src, group, tag, group_src)
    if not needs_primitives(tensor):
        return _started(receive, tensor)
    work: LazyWork = LazyWork(lambda: _receive_now(receive, tensor, work), [tensor])
    _postponed[work] = receive
    return work


class P2POp:
    """A call of `isend` or `irecv`, for `batch_isend_irecv` to make."""

    def __init__(
        self,
        op: Callable[..., Work | None],
        tensor: Tensor,
        peer: int | None = None,
        group: Group = None,
        tag: int = 0,
        group_peer: int | None = None,
    ) -> None:
        if op not in (isend, irecv):
            raise ValueError(f"op must be isend or irecv, not {op!r}")
        require_tensor("P2POp", tensor)
        self.op, self.tensor, self.peer, self.group = op, tensor, peer, group
        self.tag, self.group_peer = tag, group_peer


def batch_isend_irecv(p2p_op_list: Sequence[P2POp]) -> list[Any]:
    """Start several sends and receives, and return their handles."""
    if not all(isinstance(each, P2POp) for each in p2p_op_list):
        raise ValueError("p2p_op_list must be a list of P2POp")
    works = [x.op(x.tensor, x.peer, x.group, x.tag, x.group_peer) for x in p2p_op_list]
    return [each for each in works if each is not None]
