"""Primitives whose kernels talk to other processes. `distributed` supplies what they send."""

from __future__ import annotations

from typing import Protocol

from rushlight._core.dispatch import call
from rushlight._core.tensor import Array
from rushlight._primitives.batching import unbatchable
from rushlight._primitives.families import General


class Transfer(Protocol):
    """One call's whole description. It is hashable, and may be run any number of times."""

    @property
    def length(self) -> int:
        """How many elements its result has."""

    def run(self, values: Array) -> Array:
        """Give `values`, wait, and return what came back as a new flat array."""


_cannot_batch = unbatchable(
    "ranks cannot communicate inside vmap; do it on the whole batch, outside"
)

communicate = General(
    "communicate",
    "x; transfer",
    spec=lambda x, transfer: x.fresh((transfer.length,)),
    compute=lambda x, transfer: transfer.run(x),
    derivatives=[None],
    batch=_cannot_batch,
    communicates=True,
)

# Every rank's result depends on every rank's operand, so the gradients are summed in turn.
sum_over_ranks: General = General(
    "sum_over_ranks",
    "x; transfer",
    spec=lambda x, transfer: x.fresh(),
    compute=lambda x, transfer: transfer.run(x).reshape(x.shape),
    derivatives=[lambda g, transfer: call(sum_over_ranks, g, transfer)],
    linearity="joint",
    batch=_cannot_batch,
    communicates=True,
)
