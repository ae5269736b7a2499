"""What the functions over sequences share."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._core.faking import beside
from rushlight._ops.creation import arange
from rushlight._tensor import Tensor

_FAN_OUT = 4


def positions(model: Tensor, count: int) -> Tensor:
    """The integers below `count`, where they can meet `model`."""
    with beside(model):
        return arange(count, device=model.device)


def steps_of(rows: Tensor, sizes: Sequence[int]) -> list[Tensor]:
    """`rows.split(sizes)`, in stages.

    Each piece's gradient is as large as what it was cut from, so one cut would cost the square of
    the sequence's length.
    """
    if len(sizes) <= 2 * _FAN_OUT:
        return list(rows.split(list(sizes)))
    span = -(-len(sizes) // _FAN_OUT)
    groups = [sizes[start : start + span] for start in range(0, len(sizes), span)]
    parts = rows.split([sum(group) for group in groups])
    return [
        step for part, group in zip(parts, groups, strict=True) for step in steps_of(part, group)
    ]
