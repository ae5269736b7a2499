"""Which fake mode decides what factories make."""

from __future__ import annotations

import contextlib
from typing import Any

from rushlight._core.kinds import META, Valueless, innermost, kind_of
from rushlight._core.state import not_replayable, state

_AS_IT_IS = contextlib.nullcontext()


class Faking:
    """Within the block, factories make tensors of this kind, or real ones if it is None."""

    __slots__ = ("_kind", "_outer")

    def __init__(self, kind: Valueless | None) -> None:
        self._kind = kind

    def __enter__(self) -> None:
        not_replayable("uses fake tensors")
        self._outer = state.fake_kind
        _activate(self._kind)

    def __exit__(self, *exception: object) -> None:
        _activate(self._outer)


def _activate(kind: Valueless | None) -> None:
    """However deep modes nest, they count as one watcher."""
    state.watchers += (kind is not None) - (state.fake_kind is not None)
    state.fake_kind = kind


def fake_kind_of(value: Any) -> Valueless | None:
    """The kind of a fake tensor, also of one inside a transform."""
    kind = kind_of(innermost(value))
    return kind if isinstance(kind, Valueless) and kind is not META else None


def beside(operand: Any) -> contextlib.AbstractContextManager[None]:
    """For making a tensor that will meet `operand`: it is fake if that is, in any mode or none."""
    if getattr(operand, "_array_", True) is not None or state.fake_kind is not None:
        return _AS_IT_IS
    kind = fake_kind_of(operand)
    return _AS_IT_IS if kind is None else Faking(kind)
