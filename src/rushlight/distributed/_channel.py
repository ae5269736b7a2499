"""The connection among the ranks of one group."""

from __future__ import annotations

import collections
from typing import Any

import numpy as np

from rushlight._core.tensor import Array
from rushlight.distributed._exchange import digest
from rushlight.distributed._operation import Operation
from rushlight.distributed._world import World

_OPENING = "opening"  # a tag that no user's message has
_opened = collections.Counter[tuple[int, ...]]()


class Channel:
    """A group's communicator, which all its ranks make together. They keep their world ranks."""

    def __init__(self, world: World, ranks: tuple[int, ...], seconds: float) -> None:
        _opened[ranks] += 1
        self.name = f"{digest(ranks):x}.{_opened[ranks]}"
        self.world, self.ranks, self.seconds = world, ranks, seconds
        self.rank, self.size = ranks.index(world.rank), len(ranks)
        self._await_members()
        with world.lock:
            everyone = world.communicator.Get_group()
            members = everyone.Incl(ranks)
            self.communicator = world.communicator.Create_group(members)
            everyone.Free()
            members.Free()

    def _await_members(self) -> None:
        """Wait for all members in a way that can time out, since making a communicator blocks."""
        first, *others = self.ranks
        peers, nothing = [first] if self.rank else others, np.empty(0, np.uint8)
        if self.rank:
            self.send(first, _OPENING, None, nothing)
        for peer in peers:
            arrival = self.receive((peer,), _OPENING)
            arrival.name = f"making a process group of {self}"
            self.world.wait(arrival)
        for peer in () if self.rank else others:
            self.send(peer, _OPENING, None, nothing)

    def send(self, peer: int, tag: int | str, note: Any, payload: Array) -> Operation:
        self.world.require_usable()
        name, topic = f"send to rank {peer}", f"{self.name} {tag}"
        with self.world.lock:
            self.world.advance()  # frees earlier messages, which nobody may ever wait for
            return self.world.mailbox.send(name, peer, topic, self.seconds, note, payload)

    def receive(self, peers: tuple[int, ...], tag: int | str) -> Operation:
        self.world.require_usable()
        name = f"recv from rank {peers[0]}" if len(peers) == 1 else "recv from any rank"
        with self.world.lock:
            return self.world.mailbox.receive(name, peers, f"{self.name} {tag}", self.seconds)

    def close(self) -> None:
        with self.world.lock:
            if not self.world.is_using(self.name):
                self.communicator.Free()

    def __repr__(self) -> str:
        return f"ranks {list(self.ranks)}"
