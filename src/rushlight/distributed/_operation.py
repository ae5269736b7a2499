"""Something that is under way between ranks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._core.tensor import Array

# MPI before 4.0 counts in 32 bits. Far less than that bounds the copies that a reduction makes,
# and lets a waiting rank see that data still moves.
PIECE_BYTES = 2**25


def fits_one_call(values: Array) -> bool:
    return values.nbytes <= PIECE_BYTES


def pieces(values: Array) -> list[Array]:
    """Views of a flat array, each for one call of MPI."""
    step = PIECE_BYTES // values.itemsize
    return [values[start : start + step] for start in range(0, len(values), step)]


class Operation:
    def __init__(self, name: str, peers: Sequence[int], seconds: float) -> None:
        self.name, self.peers, self.seconds = name, peers, seconds
        self.is_done = False
        self.steps = 0  # finished calls of MPI. After the first, sleeping would slow the rest
        self.is_abandoned = False  # whether a wait for it has failed
        self.result: Any = None
        self.error: Exception | None = None

    def finish(self, result: Any = None, error: Exception | None = None) -> None:
        self.is_done, self.result, self.error = True, result, error

    def departed_peer(self, exits: dict[int, Any]) -> int | None:
        """A rank that has left without doing its part, if there is one."""
        raise NotImplementedError
