"""Python objects between ranks. They travel as pickles, so the ranks must trust each other."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight._core.state import not_replayable
from rushlight.distributed._collectives import exchange, root_in
from rushlight.distributed._exchange import Pattern
from rushlight.distributed._groups import Group, ProcessGroup, member_group
from rushlight.distributed._messages import route_to

__all__ = [
    "all_gather_object",
    "broadcast_object_list",
    "gather_object",
    "recv_object_list",
    "scatter_object_list",
    "send_object_list",
]

_TAG = "objects"  # which no tensor's tag equals


def _member(group: Group, caller: str) -> ProcessGroup | None:
    not_replayable(f"exchanges Python objects, by {caller}")
    return member_group(group, caller)


def _swapped(group: ProcessGroup, name: str, outgoing: Sequence[bytes]) -> list[bytes]:
    """Send some bytes to each rank, and return those from each."""
    ones, sent = (1,) * group.size(), tuple(map(len, outgoing))
    sizes = exchange(group, Pattern.ALL_TO_ALL, name, len(ones), sent=ones, received=ones)
    if sizes is None:
        return list(outgoing)
    received = tuple(sizes.run(np.array(sent, np.int64)).tolist())
    data = exchange(group, Pattern.ALL_TO_ALL, name, sum(received), sent=sent, received=received)
    assert data is not None
    incoming = data.run(np.frombuffer(b"".join(outgoing), np.uint8))
    return [each.tobytes() for each in np.split(incoming, np.cumsum(received))[:-1]]


def _fill(caller: str, places: list[Any], objects: Sequence[Any]) -> None:
    _require_length(caller, places, len(objects))
    places[:] = objects


def _require_length(caller: str, objects: Any, length: int) -> None:
    if not isinstance(objects, (list, tuple)) or len(objects) != length:
        found = f"one of {len(objects)}" if isinstance(objects, list) else type(objects).__name__
        raise ValueError(f"{caller} needs a list of {length} here, not {found}")


def all_gather_object(object_list: list[Any], obj: Any, group: Group = None) -> None:
    """Fill the list with every rank's object."""
    if (group := _member(group, "all_gather_object")) is not None:
        _require_length("all_gather_object", object_list, group.size())
        incoming = _swapped(group, "all_gather_object", [pickle.dumps(obj)] * group.size())
        object_list[:] = map(pickle.loads, incoming)


def gather_object(
    obj: Any,
    object_gather_list: list[Any] | None = None,
    dst: int | None = None,
    group: Group = None,
    group_dst: int | None = None,
) -> None:
    """Fill the list of rank `dst` with every rank's object."""
    if (group := _member(group, "gather_object")) is None:
        return
    root = root_in(group, "dst", dst, group_dst)
    if root == group.rank():
        _require_length("gather_object", object_gather_list, group.size())
    elif object_gather_list:
        raise ValueError(f"rank {group._ranks[root]}, and no other, must give object_gather_list")
    outgoing = [pickle.dumps(obj) if each == root else b"" for each in range(group.size())]
    incoming = _swapped(group, f"gather_object to rank {group._ranks[root]}", outgoing)
    if object_gather_list:
        object_gather_list[:] = map(pickle.loads, incoming)


def broadcast_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Group = None,
    device: Any = None,
    group_src: int | None = None,
) -> None:
    """Replace the items of each rank's list by those of rank `src`."""
    if (group := _member(group, "broadcast_object_list")) is None:
        return
    root = root_in(group, "src", src, group_src)
    name, is_root = f"broadcast_object_list from rank {group._ranks[root]}", root == group.rank()
    data = np.frombuffer(pickle.dumps(list(object_list)) if is_root else b"", np.uint8)
    if size := exchange(group, Pattern.BROADCAST, name, 1, root=root):
        length = int(size.run(np.array([len(data)], np.int64))[0])
        whole = exchange(group, Pattern.BROADCAST, name, length, root=root)
        assert whole is not None
        data = whole.run(data if is_root else np.empty(length, np.uint8))
    if not is_root:
        _fill("broadcast_object_list", object_list, pickle.loads(data.data))


def scatter_object_list(
    scatter_object_output_list: list[Any],
    scatter_object_input_list: list[Any] | None = None,
    src: int | None = None,
    group: Group = None,
    group_src: int | None = None,
) -> None:
    """Put each rank's own item, of the list of rank `src`, first in its output list."""
    if (group := _member(group, "scatter_object_list")) is None:
        return
    if not isinstance(scatter_object_output_list, list) or not scatter_object_output_list:
        raise ValueError("scatter_object_output_list must be a list with room for one object")
    root, outgoing = root_in(group, "src", src, group_src), [b""] * group.size()
    if root == group.rank():
        _require_length("scatter_object_list", scatter_object_input_list, group.size())
        outgoing = [pickle.dumps(each) for each in scatter_object_input_list or ()]
    incoming = _swapped(group, f"scatter_object_list from rank {group._ranks[root]}", outgoing)
    scatter_object_output_list[0] = pickle.loads(incoming[root])


def send_object_list(
    object_list: list[Any],
    dst: int | None = None,
    group: Group = None,
    device: Any = None,
    group_dst: int | None = None,
) -> None:
    """Send the items of a list to rank `dst`."""
    if (group := _member(group, "send_object_list")) is not None:
        channel, (peer,) = route_to(group, "dst", dst, group_dst)
        payload = np.frombuffer(pickle.dumps(list(object_list)), np.uint8)
        channel.world.wait(channel.send(peer, _TAG, None, payload))


def recv_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Group = None,
    device: Any = None,
    group_src: int | None = None,
) -> int:
    """Replace the items of a list by those from rank `src`, or any. Returns the sender's rank."""
    if (group := _member(group, "recv_object_list")) is None:
        return -1
    channel, peers = route_to(group, "src", src, group_src)
    message = channel.world.wait(channel.receive(peers, _TAG))
    _fill("recv_object_list", object_list, pickle.loads(message.payload.data))
    return message.source
