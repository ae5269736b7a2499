"""Stands in for the queue at the start of a program, so that a short one loads no compiler."""

from __future__ import annotations

import importlib
import os
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rushlight._compiler import tuning
from rushlight._core import deferral, interpreters
from rushlight._core.primitive import Operand, Plan, Rule, quiet
from rushlight._core.state import state

if TYPE_CHECKING:
    from rushlight._compiler.capture.deferred.tape_signature import Seeds
    from rushlight._core.tensor import Tensor
    from rushlight.autograd._nodes import Node


class Warmup:
    """Runs every kernel at once, until the main thread has made enough calls or steps."""

    def __init__(self) -> None:
        self._calls_left = tuning.WARMUP_CALLS

    def _count(self, calls: int) -> None:
        if threading.current_thread() is threading.main_thread():
            self._calls_left -= calls
            if self._calls_left <= 0 and state.stack.is_empty:
                end_warmup()

    def compute(self, plan: Plan, operands: Sequence[Operand]) -> Tensor:
        self._count(1 + plan.spec.span // tuning.WARMUP_BYTES_PER_CALL)
        return interpreters.run_kernel(plan, operands)

    def write(self, plan: Plan, operands: Sequence[Operand], target: Tensor, writer: Rule) -> None:
        quiet().run(writer, target._array_, *interpreters.arrays_of(operands))

    def flush(self, tensor: Tensor | None = None) -> None:
        pass

    def backward(self, seeds: Seeds, releases: bool, by_the_engine: deferral.Engine[None]) -> None:
        by_the_engine()

    def grad(
        self,
        seeds: Seeds,
        targets: list[Node],
        options: tuple[bool, bool, bool],
        by_the_engine: deferral.Engine[dict[Node, Tensor]],
    ) -> dict[Node, Tensor]:
        return by_the_engine()

    def replayer_of(self, owner: object, transforms: tuple[int, ...]) -> None:
        return None

    def replays_updates(self) -> bool:
        return False

    def end_step(self) -> None:
        self._count(tuning.WARMUP_CALLS // tuning.WARMUP_STEPS)


def begin_warmup() -> None:
    """Defer the main thread's calls, from soon until the process ends."""
    deferral.queue = deferral.listener = Warmup()
    if os.environ.get(deferral.REPORT_VARIABLE):
        end_warmup()


def end_warmup() -> None:
    """Put the real queue in its place, if it is still there."""
    if isinstance(deferral.listener, Warmup):
        deferral.queue = deferral.listener = None
        importlib.import_module(f"{__package__}.scope").defer_whole_program()
