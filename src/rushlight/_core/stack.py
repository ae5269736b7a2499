"""The stack of interpreters that a thread's calls go down.

Whatever changes the meaning of a call is an interpreter: a transform, a mode, autograd, the
compiler's recorder. Each has a rank, and a primitive meets the innermost one of each rank, from
the highest down. One that makes calls of its own sets itself aside meanwhile, which uncovers the
next of its rank. A stack is immutable, so saving and restoring it is one assignment.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

if TYPE_CHECKING:
    from rushlight._core.interpreters import Execution, Kinds
    from rushlight._core.kinds import Level
    from rushlight._core.primitive import Operand, Plan
    from rushlight._core.tensor import Tensor

# Applies a primitive to its operands, perhaps writing into a tensor.
Handler = Callable[["Plan", Sequence["Operand"], "Tensor | None"], "Tensor"]
T = TypeVar("T", bound="Interpreter")


class Rank:
    """The places in the stack, lowest first."""

    EXECUTION = 0  # the compiler's recorder, or else the deferred queue or the kernel
    PROFILER = 1
    KINDS = 2  # fake modes, and operands that have no array
    DISPATCH_MODE = 3
    SAVED_TENSORS = 4  # hooks, which autograd consults
    AUTOGRAD = 5
    OBSERVER = 6  # what `rushlight check` watches with
    TRANSFORM = 7
    # These two are given public calls, before an operator makes primitives of them.
    AUTOCAST = 8
    FUNCTION_MODE = 9


class Interpreter:
    rank: ClassVar[int]

    def process(
        self, below: Handler, plan: Plan, operands: Sequence[Operand], into: Tensor | None
    ) -> Tensor:
        """Apply a primitive. `below` passes it on to the lower ranks."""
        return below(plan, operands, into)


# Those that lie under every thread's own, by rank.
_PERMANENT: dict[int, Interpreter] = {}
# The ids of the stacks that are not empty, in all threads. While there is none, a call need not
# look up its thread's, which would cost it a twentieth more.
IN_USE: set[int] = set()


class Stack:
    """The interpreters that a thread has opened, by rank and with the innermost last."""

    __slots__ = (
        "_popped",
        "below_modes",
        "by_rank",
        "fake_kind",
        "is_empty",
        "levels",
        "only_executes",
        "process",
        "recorder",
        "sees_public_calls",
    )

    def __init__(self, by_rank: tuple[tuple[Any, ...], ...]) -> None:
        self.by_rank = by_rank
        self.set_empty(not any(by_rank))
        self._popped: dict[int, Stack] = {}
        self.levels: tuple[Level, ...] = by_rank[Rank.TRANSFORM]
        kinds: tuple[Kinds, ...] = by_rank[Rank.KINDS]
        executions: tuple[Execution, ...] = by_rank[Rank.EXECUTION]
        self.fake_kind = kinds[-1].fake_kind if kinds else None
        self.recorder = executions[-1].recorder if executions else None
        # Whether nothing looks at which primitives an operator is made of.
        self.only_executes = not (by_rank[Rank.PROFILER] or any(by_rank[Rank.KINDS + 1 :]))
        self.sees_public_calls = any(by_rank[Rank.AUTOCAST :])
        handler: Handler = _nothing_below
        for rank in range(Rank.AUTOCAST):
            if rank == Rank.DISPATCH_MODE:
                self.below_modes = handler
            if top := by_rank[rank][-1] if by_rank[rank] else _PERMANENT.get(rank):
                handler = functools.partial(top.process, handler)
        self.process = handler

    def set_empty(self, is_empty: bool) -> None:
        self.is_empty = is_empty
        (IN_USE.discard if is_empty else IN_USE.add)(id(self))

    def __del__(self, forget: Callable[[int], None] = IN_USE.discard) -> None:
        forget(id(self))

    def of(self, cls: type[T]) -> tuple[T, ...]:
        """The open interpreters of this class's rank."""
        return self.by_rank[cls.rank]

    def replaced(self, rank: int, interpreters: tuple[Interpreter, ...]) -> Stack:
        if interpreters == self.by_rank[rank]:
            return self
        by_rank = (*self.by_rank[:rank], interpreters, *self.by_rank[rank + 1 :])
        return Stack(by_rank) if any(by_rank) else EMPTY

    def pushed(self, interpreter: Interpreter) -> Stack:
        rank = interpreter.rank
        stack = self.replaced(rank, (*self.by_rank[rank], interpreter))
        stack._popped[rank] = self
        return stack

    def popped(self, rank: int) -> Stack:
        """Without the innermost interpreter of a rank."""
        if (stack := self._popped.get(rank)) is None:
            stack = self._popped[rank] = self.replaced(rank, self.by_rank[rank][:-1])
        return stack


def _nothing_below(plan: Plan, operands: Sequence[Operand], into: Tensor | None) -> Tensor:
    raise AssertionError("the lowest rank passes nothing on")


# All threads share it, so a change to it reaches them all.
EMPTY = Stack(((),) * (Rank.FUNCTION_MODE + 1))


def make_permanent(interpreter: Interpreter) -> None:
    """Put an interpreter under every stack. This is done while the package is imported."""
    _PERMANENT[interpreter.rank] = interpreter
    Stack.__init__(EMPTY, EMPTY.by_rank)
