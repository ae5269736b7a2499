"""The calls of a recorded module that cannot wait, which each replay makes at the call.

    i = (d < cutoff).nonzero(); y = net(x[i])   ->   the mask, its count and `i` now; `y` later

They are those that the queue would not take either, and all that they depend on. Integers that
follow from sizes alone, such as the pairs of `n` atoms, are kept from one replay to the next.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from rushlight._backends.arrays.host import allocate
from rushlight._compiler import tuning
from rushlight._compiler.capture import rebuild
from rushlight._compiler.capture.deferred import safety
from rushlight._compiler.capture.deferred.repeated import RepeatedCalls, can_wait
from rushlight._compiler.capture.refusal import Refusal
from rushlight._compiler.ir.graph import (
    Call,
    Constant,
    Graph,
    Input,
    SizeRead,
    Store,
    Value,
    Window,
    binds_a_symbol,
    windows_of,
)
from rushlight._core import deferral
from rushlight._core import tensor as tensor_base
from rushlight._core.dispatch import call
from rushlight._core.generated import EXACT
from rushlight._core.interpreters import plan_for, run_kernel
from rushlight._core.kinds import values_of
from rushlight._core.patterns import Substitution, has_symbols, map_sizes
from rushlight._core.symbolic import Symbols, at_least, hint, is_symbolic
from rushlight._core.tensor import Tensor, wrap
from rushlight._primitives import copies

if TYPE_CHECKING:
    from rushlight._compiler.capture.deferred.queue import Queue

Known = dict[Value | None, Tensor]
Bound = tuple[Window, int, bool]  # indices, the size that they must be below, and if they may wrap


class _Table:
    """The results of integer calls that read no input, for the last few sets of their sizes."""

    def __init__(self, values: list[Value], wanted: list[Value], symbols: Symbols) -> None:
        self.values, self.wanted = values, wanted
        sizes: list[int] = []

        def noted(size: int) -> int:
            sizes.append(size)
            return size

        for value in values:
            parts = [value.plan.params, value.operands] if isinstance(value, Call) else []
            map_sizes([*parts, windows_of(value)], noted)
        self.key = symbols.evaluator(list({id(x): x for x in sizes if is_symbolic(x)}.values()))
        self.results: dict[tuple[object, ...], list[Tensor]] = {}


class _Stretch:
    """Calls that could wait but for an early one, and are queued as one entry."""

    def __init__(self, values: list[Call], dying: list[Value | None], symbols: Symbols) -> None:
        self.values, own = values, set[Value | None](values)
        taken = dict.fromkeys(x.value for value in values for x in windows_of(value))
        self._operands = [x for x in taken if x is not None and x not in own]
        self._wanted = [value for value in values if value not in dying]
        self._calls = RepeatedCalls(values, self._operands, symbols)
        self._calls.gives_integers = any(
            not x.plan.spec.dtype._differentiable for x in self._wanted
        )

    def is_queued(self, known: Known, sizes: Substitution, queue: Queue) -> bool:
        operands = [known[each] for each in self._operands]
        with queue.signals, queue.lock:
            if (segment := queue.segment).is_closed or not (deferral.queue and can_wait(operands)):
                return False
            first = self._calls.add_to(segment, operands, tuple(sizes.values))
            for value in self._wanted:
                serial = first + self._calls.serials[value]
                known[value] = segment.new_result(serial, sizes.of(value.plan.spec))
        return True


Step = Value | _Table | _Stretch


class EarlyCalls:
    """Splits a graph. `late` is the rest, and `operands` what that takes. Raises `Refusal`."""

    def __init__(self, graph: Graph) -> None:
        self.symbols = graph.symbols or Symbols()
        self._bounds: dict[Bound, None] = {}
        self._waiting: set[Step] = set()  # the calls that nothing but their readers makes early
        early = self._early(graph)
        self.values = [x for x in graph.values if x in early and not isinstance(x, Input)]
        self.late = [x for x in graph.values if isinstance(x, Call | Store) and x not in early]
        taken = dict.fromkeys(x.value for value in self.late for x in windows_of(value))
        self.operands = [value for value in graph.values if value in taken and value in early]
        calls = [value for value in self.values if isinstance(value, Call)]
        self._symbolic = {x for x in calls if has_symbols(x.plan.params)}
        self._small = {x for x in calls if hint(x.plan.spec.span) <= tuning.MAX_EARLY_BYTES}
        self._steps: list[Step] = []
        self._dying: dict[Step, list[Value | None]] = {}

    def _early(self, graph: Graph) -> set[Value | None]:
        early, pending = set[Value | None](), list[Value | None]()
        at_hand: set[Value | None] = {None}  # integers that the queue would compute at once
        stores = defaultdict[Value | None, list[Value]](list)
        for value in graph.values:
            sources = [window.value for window in windows_of(value)]
            if isinstance(value, Store):
                if isinstance(sources[0], Input):
                    raise Refusal("writes to a tensor that it did not make")
                stores[sources[0]].append(value)
            is_integral = not isinstance(value, Call) or safety.is_integral(value.plan)
            if is_integral and at_hand.issuperset(sources):
                at_hand.add(value)
            if value in at_hand or isinstance(value, SizeRead):
                pending.append(value)
            elif isinstance(value, Call):
                pending += (needed := self._needed_by(value))
                self._waiting.update(() if needed else [value])
        while pending:
            if (found := pending.pop()) is not None and found not in early:
                early.add(found)
                pending += [*(window.value for window in windows_of(found)), *stores[found]]
        return early

    def _needed_by(self, value: Call) -> list[Value | None]:
        """What must be known before it may wait, or itself if it may not."""
        plan, operands = value.plan, value.operands
        if plan.primitive.communicates:
            raise Refusal(f"calls {plan.primitive}, which must run exactly once")
        is_huge = any(isinstance(x, int) and not -EXACT < hint(x) < EXACT for x in operands)
        if is_huge or safety.must_run_at_once(plan):
            return [value]
        if not safety.may_fail(plan):
            return []
        if (bounds := safety.bounds_of(plan)) is None:
            is_literal = not has_symbols([x for x in operands if not isinstance(x, Window)])
            return [] if is_literal and safety.divides_safely(plan, operands) else [value]
        unknown = [
            (operands[at], size, wraps)
            for at, size, wraps in bounds
            if not _are_positions(operands[at].value, size)
        ]
        self._bounds.update(dict.fromkeys(unknown))
        return [window.value for window, _, _ in unknown]

    def plan(self, outputs: list[Value]) -> None:
        """Say which values the program gets. Any that is not needed later dies at its last use."""
        kept = {None, *outputs, *self.operands, *(window.value for window, _, _ in self._bounds)}
        fixed = self._fixed(set(outputs))
        used = {x.value for value in self.values if value not in fixed for x in windows_of(value)}
        needed, stretch = used | kept, list[Value]()
        for value in self.values:  # a table must wait for the sizes that are read before its calls
            stretch.append(value)
            if binds_a_symbol(value) or value is self.values[-1]:
                if wanted := [x for x in stretch if x in fixed and x in needed]:
                    self._steps.append(_Table(self._behind(wanted), wanted, self.symbols))
                self._steps += [x for x in stretch if x not in fixed]
                stretch = []
        plain = [step for step in self._steps if not isinstance(step, _Table | _Stretch)]
        last: dict[Value | None, Value] = {x: x for x in plain if not isinstance(x, SizeRead)}
        last |= {window.value: value for value in plain for window in windows_of(value)}
        for dead in last.keys() - kept:
            self._dying.setdefault(last[dead], []).append(dead)
        self._steps = [x for steps in self._between_flushes() for x in self._in_stretches(steps)]

    def _between_flushes(self) -> Iterator[list[Step]]:
        steps, pending = list[Step](), set[Value | None]()
        for step in self._steps:
            steps.append(step)
            if isinstance(step, Call) and step in self._waiting:
                pending.add(step)
            elif isinstance(step, Call | SizeRead) and any(
                x.value in pending for x in windows_of(step)
            ):
                yield steps
                steps, pending = [], set()
        yield steps

    def _in_stretches(self, steps: list[Step]) -> Iterator[Step]:
        """Few calls are quicker on their own kernels than a flush is."""
        are_many = len(self._waiting.intersection(steps)) >= tuning.MIN_QUEUED_EARLY
        for waits, run in itertools.groupby(steps, self._waiting.__contains__):
            if are_many and waits:
                values = cast(list[Call], list(run))
                dying = [each for value in values for each in self._dying.get(value, ())]
                self._dying[stretch := _Stretch(values, dying, self.symbols)] = dying
                yield stretch
            else:
                yield from run

    def _fixed(self, outputs: set[Value]) -> set[Value | None]:
        fixed: set[Value | None] = {None}
        for value in self.values:
            if isinstance(value, Call):
                is_pure = value in self._small and not value.plan.primitive.is_random
                is_table = is_pure and safety.is_integral(value.plan)
            else:
                is_table = isinstance(value, Constant) and not value.spec.dtype._differentiable
            if (
                is_table
                and value not in outputs
                and all(x.value in fixed for x in windows_of(value))
            ):
                fixed.add(value)
        return fixed

    def _behind(self, wanted: list[Value]) -> list[Value]:
        found: set[Value | None] = set(wanted)
        for value in reversed(self.values):
            found.update(window.value for window in windows_of(value) if value in found)
        return [value for value in self.values if value in found]

    def run(self, known: Known, sizes: Substitution, queue: Queue) -> bool:
        """Add their results to the inputs, and their sizes to these. False if one differs."""
        for step in self._steps:
            if isinstance(step, _Table):
                known.update(zip(step.wanted, self._looked_up(step, sizes, queue), strict=True))
            elif isinstance(step, _Stretch):
                for value in () if step.is_queued(known, sizes, queue) else step.values:
                    known[value] = self._made(value, known, sizes, queue)
            elif not isinstance(step, SizeRead):
                known[step] = self._made(step, known, sizes, queue)
            elif not self._reads(step, known, sizes):
                return False
            for each in self._dying.get(step, ()):
                known.pop(each, None)
        return True

    def _looked_up(self, table: _Table, sizes: Substitution, queue: Queue) -> list[Tensor]:
        if (key := tuple(table.key(*sizes.values))) not in table.results:
            if len(table.results) >= tuning.MAX_TABLE_ROWS:
                del table.results[next(iter(table.results))]
            own: Known = {}
            for value in table.values:
                own[value] = self._made(value, own, sizes, queue)
            table.results[key] = [own[value] for value in table.wanted]
        return table.results[key]

    def _made(self, value: Value, known: Known, sizes: Substitution, queue: Queue) -> Tensor:
        if isinstance(value, Constant):
            return call(copies.constant, value.array, sizes.of(value.spec))
        if isinstance(value, Store):
            return _stored(known, value, sizes)
        assert isinstance(value, Call)
        operands = [
            _tensor(known, x, sizes) if type(x) is Window else sizes.number(x)
            for x in value.operands
        ]
        primitive, params = value.plan.primitive, value.plan.params
        params = sizes.of(params) if value in self._symbolic else params
        if value in self._small and not queue.segment.any_is_pending(operands):
            return run_kernel(plan_for(primitive, operands, params), operands)
        return call(primitive, *operands, *params)

    def _reads(self, read: SizeRead, known: Known, sizes: Substitution) -> bool:
        count = values_of(_tensor(known, read.source, sizes), "a size").item()
        if not binds_a_symbol(read):
            return bool(count == read.size)
        sizes.values = [*sizes.values, count]
        return self.symbols.admit(sizes.values)

    def indices_pass(self, known: Known, sizes: Substitution, queue: Queue) -> bool:
        for window, size, wraps in self._bounds:
            indices = _tensor(known, window, sizes)
            if not safety.lie_within(indices, sizes.number(size), wraps, queue.segment):
                queue.flush(indices)
                if not safety.lie_within(indices, sizes.number(size), wraps, queue.segment):
                    return False
        return True


def _are_positions(value: Value | None, size: int) -> bool:
    count_of = safety.POSITIONS.get(value.plan.primitive) if isinstance(value, Call) else None
    return count_of is not None and at_least(size, count_of(value.plan))  # type: ignore[union-attr]


def _tensor(known: Known, window: Window, sizes: Substitution) -> Tensor:
    """It has no history."""
    value, offset, spec = window
    spec = sizes.of(spec)
    if value is None:
        return wrap(allocate(spec), spec)
    owner = known[value]
    if owner._spec_ is spec and owner._node_ is None and owner._view_ is None:
        return owner
    return rebuild.window(owner, spec, sizes.number(offset), tensor_base._concrete, True)


def _stored(known: Known, store: Store, sizes: Substitution) -> Tensor:
    """In new memory, since a late call may want the old value."""
    source, old = _tensor(known, store.source, sizes), known[store.target.value]
    if source._spec_ is old._spec_ is sizes.of(store.target.spec):
        return source
    new = call(copies.convert, old, old._spec_)
    target = _tensor({store.target.value: new}, store.target, sizes)
    call(copies.copy, target, source, into=target)
    return new
