"""Which fake mode decides what factories make."""

from __future__ import annotations

import contextlib

from rushlight._core.interpreters import Kinds
from rushlight._core.kinds import META, Valueless, innermost, kind_of
from rushlight._core.state import not_replayable, pop, push, state
from rushlight._core.tensor import Tensor

_AS_IT_IS = contextlib.nullcontext()


class Faking(Kinds):
    """Within the block, factories make tensors of `fake_kind`, or real ones if it is None."""

    def __enter__(self) -> None:
        not_replayable("uses fake tensors")
        push(self)

    def __exit__(self, *exception: object) -> None:
        pop(self.rank)


def fake_kind_of(value: object) -> Valueless | None:
    """The kind of a fake tensor, also of one inside a transform."""
    kind = kind_of(innermost(value)) if isinstance(value, Tensor) else None
    return kind if isinstance(kind, Valueless) and kind is not META else None


def beside(operand: object) -> contextlib.AbstractContextManager[None]:
    """For making a tensor that will meet `operand`: it is fake if that is, in any mode or none."""
    if getattr(operand, "_array_", True) is not None or state.stack.fake_kind is not None:
        return _AS_IT_IS
    kind = fake_kind_of(operand)
    return _AS_IT_IS if kind is None else Faking(kind)
