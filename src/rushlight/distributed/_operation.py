"""Something that is under way between ranks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


class Operation:
    def __init__(self, name: str, peers: Sequence[int], seconds: float) -> None:
        self.name, self.peers, self.seconds = name, peers, seconds
        self.is_done = False
        self.is_moving = False  # whether all ranks have arrived, so that sleeping would slow it
        self.is_abandoned = False  # whether a wait for it has failed
        self.result: Any = None
        self.error: Exception | None = None

    def finish(self, result: Any = None, error: Exception | None = None) -> None:
        self.is_done, self.result, self.error = True, result, error

    def departed_peer(self, exits: dict[int, Any]) -> int | None:
        """A rank that has left without doing its part, if there is one."""
        raise NotImplementedError
