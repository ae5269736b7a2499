"""Recorded calls that are queued together, as one entry of the log."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from rushlight._compiler.capture.deferred.log import (
    Code,
    Entry,
    Repeat,
    Shifted,
    Target,
    split,
    work_of,
)
from rushlight._compiler.capture.deferred.segment import Segment, is_costly_to_copy
from rushlight._compiler.ir.graph import Call, Store, Value, Window
from rushlight._core import hardware
from rushlight._core.patterns import Substitution
from rushlight._core.symbolic import Symbols, hint
from rushlight._core.tensor import Array, Tensor, storage_of
from rushlight._primitives import copies


class RepeatedCalls:
    """Its serials count from the entry's: first its numbers, and then its calls."""

    def __init__(
        self, made: Sequence[Call | Store], operands: Sequence[Value], symbols: Symbols
    ) -> None:
        calls = [value for value in made if isinstance(value, Call)]
        numbers = [x for call in calls for x in call.operands if not isinstance(x, Window)]
        self.numbers = symbols.evaluator(numbers)  # from the symbols' values
        self._made, self._operands, self._first_call = made, operands, len(numbers)
        self.serials: dict[Value | None, int] = {}  # of the memory that holds each value
        for serial, value in enumerate(made, len(numbers)):
            is_call = isinstance(value, Call)
            self.serials[value] = serial if is_call else self.serials[value.target.value]  # type: ignore[union-attr]
        self.length = len(numbers) + len(made)
        self.calls, self.nbytes = len(made), sum(hint(call.plan.spec.span) for call in calls)
        self.work = sum(work_of(call.plan) for call in calls)
        self.gives_integers = False

    def add_to(self, segment: Segment, operands: Sequence[Tensor], sizes: tuple[int, ...]) -> int:
        """Gives the entry's first serial. The queue's lock must be held."""
        codes = list(map(segment.code_of, operands))
        first = segment.add(Repeat(self, sizes), self.numbers(*sizes), codes)
        segment.replayed += self.calls
        segment.limit -= self.calls
        return first

    def entries(self, first: int, operands: Sequence[Code], sizes: Sequence[int]) -> list[Entry]:
        codes: dict[Value | None, Code] = dict(zip(self._operands, operands, strict=True))
        codes[None] = first  # any will do for a window without elements
        numbers, values, entries = itertools.count(first), Substitution(sizes), list[Entry]()

        def code_of(window: Window) -> Code:
            if type(window.offset) is int and not window.offset:
                return codes[window.value]
            serial, offset = split(codes[window.value])
            return Shifted(serial, offset + values.number(window.offset))

        for serial, value in enumerate(self._made, first + self._first_call):
            if isinstance(value, Call):
                parts = [
                    code_of(x) if isinstance(x, Window) else next(numbers) for x in value.operands
                ]
                entries.append((serial, values.of(value.plan), *parts))
                codes[value] = serial
            else:
                place, spec = code_of(value.target), values.of(value.target.spec)
                plan = copies.copy.plan((spec, values.of(value.source.spec)))
                target = Target(place, spec, _assign)
                entries.append((~serial, plan, place, code_of(value.source), target))
                codes[value] = codes[value.target.value]
        return entries


def can_wait(operands: Sequence[Tensor]) -> bool:
    return not any(
        storage_of(each).is_external and is_costly_to_copy(each, is_picked_from=False)
        for each in operands
    )


def _assign(target: Array, _: Array, source: Array) -> None:
    hardware.assign(target, source)
