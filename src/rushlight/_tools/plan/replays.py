"""Replays a run's allocations: as they were, and as they would be after a change that saves."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator
from typing import Any

from rushlight._tools.plan.allocator import Life, peak_of, reserved
from rushlight._tools.plan.locations import Layer
from rushlight._tools.plan.memory import ACTIVATIONS, NEVER, Allocation, DeviceMemory

Change = Callable[[list[Allocation]], Iterator[Life]]
_WORTH_SAYING = 0.95  # of the peak
_ROOM = 1.1  # times the peak, from which the allocator is made to give back its empty segments


def _halved(entry: Allocation, is_halved: bool) -> Life:
    return entry.allocated_at, entry.freed_at, entry.size // (1 + is_halved)


def _with_half_the_batch(entries: list[Allocation]) -> Iterator[Life]:
    return (_halved(x, x.role == ACTIVATIONS and not x.is_of_weights) for x in entries)


def _in_bfloat16(entries: list[Allocation]) -> Iterator[Life]:
    """Where most activations are half already, the rest are taken to be float32 on purpose."""
    activations = [each for each in entries if each.role == ACTIVATIONS]
    is_mixed = sum(x.size if x.is_float32 else -3 * x.size for x in activations) < 0
    for entry in entries:
        if not (is_mixed and entry.role == ACTIVATIONS):
            yield _halved(entry, entry.is_float32)
        elif not entry.is_of_weights:  # autocast's copies of them would go
            yield _halved(entry, False)


def _with_a_fused_optimizer(entries: list[Allocation]) -> Iterator[Life]:
    return (_halved(each, False) for each in entries if not each.is_fusable)


def _is_saved(entry: Allocation) -> bool:
    """Whether it is an intermediate that a layer keeps for the backward pass."""
    if entry.layer is None or entry.role != ACTIVATIONS:
        return False
    return 0 < entry.layer.backward_at < entry.freed_at < NEVER


def _checkpointed(entries: list[Allocation]) -> Iterator[Life]:
    """A layer's intermediates end with it, and are back when the first of them has been used."""
    back_at: dict[Layer | None, int] = {}
    for entry in filter(_is_saved, entries):
        back_at[entry.layer] = min(back_at.get(entry.layer, NEVER), entry.freed_at - 1)
    for entry in entries:
        if entry.layer is not None and _is_saved(entry):
            yield entry.allocated_at, entry.layer.ended_at, entry.size
            yield back_at[entry.layer], entry.freed_at, entry.size
        else:
            yield _halved(entry, False)


def _unchanged(entries: list[Allocation]) -> Iterator[Life]:
    return (_halved(each, False) for each in entries)


def _replayed(usage: DeviceMemory, change: Change) -> dict[str, int]:
    peak = peak_of(list(change(list(usage.entries))))
    if usage.gpu is None:
        return {"peak_bytes": peak, "reserved_bytes": peak}
    lives = list(change([*usage.entries, *usage.workspaces]))
    most = reserved(lives, _ROOM * peak_of(lives)) + usage.uncertain
    return {"peak_bytes": peak, "reserved_bytes": most}


def replays(usage: DeviceMemory, has_batch: bool) -> dict[str, Any]:
    """What the allocator would reserve, and the changes that lower the peak, the best first."""
    layers = collections.Counter[str]()
    for entry in filter(_is_saved, usage.entries):
        layers[entry.layer.name if entry.layer else ""] += entry.size
    changes: dict[str, Change] = {
        "bfloat16 for the whole model": _in_bfloat16,
        "fused=True in the optimizer": _with_a_fused_optimizer,
    }
    if names := [name for name, _ in layers.most_common()]:
        changes[f"checkpointing each {names[0]}{' and the like' * (len(names) > 1)}"] = (
            _checkpointed
        )
    if has_batch:
        changes["half the batch"] = _with_half_the_batch
    savings: list[dict[str, Any]] = [
        {"change": name, **_replayed(usage, change)}
        for name, change in changes.items()
        if peak_of(list(change(list(usage.entries)))) < _WORTH_SAYING * usage.peak
    ]
    return {
        "reserved_bytes": _replayed(usage, _unchanged)["reserved_bytes"],
        "savings": sorted(savings, key=lambda each: each["peak_bytes"]),
    }
