"""The queue: which calls wait, which run at once, and when it is flushed.

A call waits only if it cannot fail on its values, so every such error is raised at its own line.

One thread owns the queue. Others run their kernels at once, after a flush if they need one. The
owner takes no lock to add a call: it looks afterwards whether the segment was closed meanwhile.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Sequence
from threading import get_ident
from typing import Any
from weakref import ref

import numpy as np

from rushlight._compiler import tuning
from rushlight._compiler.capture.deferred import peeking, safety
from rushlight._compiler.capture.deferred.backward import Passes
from rushlight._compiler.capture.deferred.collector import Collector
from rushlight._compiler.capture.deferred.log import Entry, Pass, Repeat, Target
from rushlight._compiler.capture.deferred.lookup import Lookup
from rushlight._compiler.capture.deferred.modules import Modules
from rushlight._compiler.capture.deferred.runner import Runner
from rushlight._compiler.capture.deferred.segment import (
    Result,
    Segment,
    is_costly_to_copy,
)
from rushlight._compiler.capture.deferred.signals import Signals
from rushlight._compiler.capture.deferred.tape_signature import Seeds
from rushlight._core import accounting, deferral, hardware, interpreters, mutation
from rushlight._core import tensor as tensor_base
from rushlight._core.devices import CPU
from rushlight._core.generated import EXACT
from rushlight._core.gpus import Allocation
from rushlight._core.patterns import erase
from rushlight._core.primitive import Operand, Plan, Rule, plan_table, quiet, remember
from rushlight._core.state import state
from rushlight._core.tensor import Tensor, storage_of, wrap
from rushlight._primitives import copies
from rushlight.autograd._nodes import Node

# How the queue treats the calls of a plan.
_ROUTINE, _CAREFUL, _AT_ONCE, _FALLIBLE, _IF_PENDING = range(1, 6)
_HANDLING: dict[Plan, int] = plan_table()
_DRAWS = "random draws, which are made at once"
_REPEATING = "repeating backward passes"
_UNQUEUED = "operations that cannot wait, since they may fail, or write shared memory or a part"
_PAUSED = "eager execution and its Python, since queueing gained nothing and has paused"
_new, _empty = object.__new__, np.empty


def _handling_of(plan: Plan) -> int:
    if safety.must_run_at_once(plan):
        return _AT_ONCE
    primitive = plan.primitive
    # A batch is collated sooner than its parts are logged, and their sizes stay out of the log.
    is_joining = primitive in (copies.cat, copies.stack) and len(plan.operands) > tuning.MAX_JOINED
    is_joining = is_joining and plan.spec.span <= tuning.MAX_EARLY_BYTES
    if is_joining or safety.is_integral(plan) or safety.is_small_comparison(plan):
        return _IF_PENDING
    plan.pattern or erase(plan)
    if primitive.can_fail and safety.may_fail(plan):
        return _FALLIBLE
    is_routine = plan.spec.is_contiguous and plan.spec.device is CPU
    return _ROUTINE if is_routine and primitive not in safety.POSITIONS else _CAREFUL


class Queue:
    def __init__(self) -> None:
        self.runner, self.segment, self.passes = Runner(), Segment(), Passes(self)
        self.modules = Modules(self)
        self.flushed = 0  # how many entries the segments before this one had
        self.ended_steps = 0
        self.unqueued = 0  # how many calls have run at once, and could not have waited
        self.owner: int | None = None  # the thread whose calls are queued
        self.flusher: int | None = None  # the thread that is running a segment
        self._flushes_to_a_step = 0  # after which the program no longer seems to be training
        self.lock, self.signals = threading.RLock(), Signals()
        self._collector = Collector()
        self._gain, self._flushes = 0.0, 0
        self._pause, self._paused_for = tuning.FIRST_QUEUE_PAUSE, 0

    def forget(self) -> None:
        self.runner.lookup = Lookup()
        self.runner.can_build = True
        self.passes, self.modules = Passes(self), Modules(self)
        self._gain, self._flushes = 0.0, 0
        self._pause, self._paused_for = tuning.FIRST_QUEUE_PAUSE, 0
        self.set_owner(self.owner)

    def set_owner(self, owner: int | None) -> None:
        self.owner = owner
        is_needed = bool(self.segment.log)  # which it is only after a flush has failed
        deferral.listener = self if is_needed or owner is not None else None
        deferral.queue = self if is_needed or not (owner is None or self._paused_for) else None
        self._collector.hold_back(deferral.queue is not None)

    def compute(self, plan: Plan, operands: Sequence[Any]) -> Tensor:
        segment, handling = self.segment, _HANDLING.get(plan) or self._classify(plan)
        is_usual = handling == _ROUTINE and len(segment.log) <= segment.limit
        if not (is_usual and get_ident() == self.owner):
            is_early = handling == _IF_PENDING and plan.is_plain
            if is_early and (arrays := segment.values_at_hand(operands)) is not None:
                self.unqueued += plan.primitive.can_fail
                return wrap(quiet().run(plan.made_kernel or plan.kernel, *arrays), plan.spec)
            if not self._admits(plan, operands):
                return self._compute_at_once(plan, operands)
            segment = self.segment
        label, serial = segment.label, segment.next_serial()
        parts = [serial, plan]
        for operand in operands:
            if isinstance(operand, Tensor):
                storage = operand._storage_
                if type(storage) is Result and storage.label is label and not operand._offset_:
                    parts.append(storage.serial)
                    continue
                is_external = storage is not None and storage.is_external
                if is_external and is_costly_to_copy(operand, plan.primitive.can_fail):
                    return self._compute_at_once(plan, operands)
                parts.append(segment.code_of(operand))
            elif type(operand) is float or -EXACT < operand < EXACT:
                parts.append(code := segment.next_serial())
                segment.numbers[code] = operand
            else:
                return self._compute_at_once(plan, operands)
        # `wrap` and `storage_of`, written out for speed.
        result, storage, spec = _new(tensor_base._concrete), tensor_base.blank(Result), plan.spec
        if is_usual:
            result._array_ = storage.memory = _empty(spec.shape, spec.numpy)
        else:
            self._allocate(segment, result, storage, plan, serial)
        storage.nbytes, storage.is_external = spec.span, False
        storage.label, storage.serial = label, serial
        result._spec_, result._storage_, result._counter_ = spec, storage, [0]
        result._offset_ = 0
        result._node_ = result._view_ = result._grad = None
        segment.results[serial] = ref(storage)
        segment.log.append(entry := tuple(parts))
        if segment.is_closed and self._was_left_out(segment, entry):
            return self.compute(plan, operands)
        return result

    def _allocate(
        self, segment: Segment, result: Tensor, storage: Result, plan: Plan, serial: int
    ) -> None:
        spec = plan.spec
        if spec.device is not CPU:  # where memory is taken at once
            self._collector.note(spec.span)
            storage.allocation = Allocation(spec)
        storage.memory = hardware.new_memory(spec)
        result._array_ = storage.window(spec, 0)
        if count_of := safety.POSITIONS.get(plan.primitive):
            segment.positions[serial] = count_of(plan)

    def write(self, plan: Plan, operands: Sequence[Any], target: Tensor, writer: Rule) -> None:
        segment = self.segment
        is_usual = _HANDLING.get(plan) == _ROUTINE and len(segment.log) <= segment.write_limit
        if not (is_usual and get_ident() == self.owner) and not self._admits(
            plan, operands, target
        ):
            # A draw need not wait for its target, if there is room for a second such tensor.
            if plan.primitive.is_random and target._spec_.numel and target._spec_.device is CPU:
                value = self._compute_at_once(plan, operands)
                plan, operands = (
                    interpreters.plan_for(copies.copy, (target, value), ()),
                    (target, value),
                )
                self.write(plan, operands, target, mutation.checked_writer(plan, operands, target))
            else:
                self._write_at_once(operands, target, writer)
            return
        if self.segment.has_windows_on(target):
            self.flush()
        segment = self.segment
        is_count = not target._spec_.ndim and _is_count(segment, target, operands)
        if is_count or self._paused_for or not segment.can_write(target):
            self._write_at_once(operands, target, writer)
            return
        label, serial = segment.label, ~segment.next_serial()
        place, parts = segment.code_of_target(target), [serial, plan]
        for operand in operands:
            if operand is target:
                parts.append(place)
            elif isinstance(operand, Tensor):
                storage = operand._storage_
                if type(storage) is Result and storage.label is label and not operand._offset_:
                    parts.append(storage.serial)
                    continue
                is_external = storage is not None and storage.is_external
                if is_external and is_costly_to_copy(operand, plan.primitive.can_fail):
                    self._write_at_once(operands, target, writer)
                    return
                parts.append(segment.code_of(operand))
            elif type(operand) is float or -EXACT < operand < EXACT:
                parts.append(code := segment.next_serial())
                segment.numbers[code] = operand
            else:
                self._write_at_once(operands, target, writer)
                return
        segment.log.append(entry := (*parts, Target(place, target._spec_, writer)))
        if segment.is_closed and self._was_left_out(segment, entry):
            self.write(plan, operands, target, writer)

    def _classify(self, plan: Plan) -> int:
        if not self.segment.log and not self.runner.segments:
            accounting.name_gap("starting up, before the first operation")
        return remember(_HANDLING, plan, _handling_of(plan))

    def _admits(
        self, plan: Plan, operands: Sequence[Operand], target: Tensor | None = None
    ) -> bool:
        """Whether the call may wait. If it should begin a new segment, the old one is run."""
        handling = _HANDLING.get(plan) or self._classify(plan)
        if handling == _AT_ONCE or not get_ident() == self.owner != self.flusher:
            return False
        segment = self.segment
        if len(segment.log) > segment.limit:
            self.cut_before(plan, target is None and _is_taped(operands))
            segment = self.segment
        is_at_hand = handling == _IF_PENDING and not segment.any_is_pending(operands)
        if is_at_hand and (target is None or not segment.uses(target)):
            return False
        if handling == _IF_PENDING:  # which seldom waits
            plan.pattern or erase(plan)
        if handling >= _FALLIBLE and safety.may_fail(plan):
            return not self._paused_for and safety.is_sure_to_pass(plan, operands, segment)
        return not self._paused_for

    def cut_before(self, call: Plan | Pass, is_taped: bool) -> None:
        """A loop that reads nothing is cut at the same point each time, so that its segments recur.

        That is where the next step's forward pass begins, or else at the call that came first.
        """
        segment = self.segment
        if segment.log:
            first = segment.log[0][1]
            is_first = call is (first.pattern if type(first) is Repeat else first)
            length = len(segment.log) + segment.replayed
            is_long = length > tuning.SEGMENT_CALLS * (1 if is_first else 4)
            if (segment.has_ended_step and is_taped) or is_long or segment.is_too_heavy:
                self.flush()

    def _was_left_out(self, segment: Segment, entry: Entry) -> bool:
        with self.lock:
            return segment is not self.segment and not any(x is entry for x in segment.calls[-1:])

    def _compute_at_once(self, plan: Plan, operands: Sequence[Operand]) -> Tensor:
        if not plan.spec.numel and plan.is_plain and safety.has_no_effect(plan):
            return wrap(_empty(plan.spec.shape, plan.spec.numpy), plan.spec)
        self._collector.note(plan.spec.span)
        if self.segment.any_is_pending(operands):
            self._flush_for([each for each in operands if isinstance(each, Tensor)])
        elif _HANDLING.get(plan) == _IF_PENDING and not plan.primitive.can_fail:
            return interpreters.run_kernel(plan, operands)
        self.unqueued += 1
        with accounting.timing(_DRAWS if plan.primitive.is_random else _UNQUEUED):
            return interpreters.run_kernel(plan, operands)

    def _write_at_once(self, operands: Sequence[Operand], target: Tensor, writer: Rule) -> None:
        self.unqueued += 1
        if self.segment.uses(target) or self.segment.any_is_pending(operands):
            self.flush()
        with accounting.timing(_UNQUEUED):
            quiet().run(writer, target._array_, *interpreters.arrays_of(operands))

    def backward(self, seeds: Seeds, releases: bool, by_the_engine: deferral.Engine[None]) -> None:
        if not get_ident() == self.owner != self.flusher:
            return by_the_engine()
        with accounting.timing(_REPEATING):
            return self.passes.backward(seeds, releases, by_the_engine)

    def grad(
        self,
        seeds: Seeds,
        targets: list[Node],
        options: tuple[bool, bool, bool],
        by_the_engine: deferral.Engine[dict[Node, Tensor]],
    ) -> dict[Node, Tensor]:
        if not get_ident() == self.owner != self.flusher:
            return by_the_engine()
        with accounting.timing(_REPEATING):
            return self.passes.grad(seeds, targets, options, by_the_engine)

    def end_step(self) -> None:
        """Run the step, so that a clock around it measures it.

        Inside a transform it may be one of many, and ends where the next forward pass begins.
        """
        self.ended_steps += 1
        if self._paused_for:
            self._count_pause()
        elif get_ident() == self.owner and self.segment.log:
            self.segment.has_ended_step, self.segment.limit = True, -1
            if state.stack.is_empty:
                self.flush()
            self._flushes_to_a_step = tuning.FLUSHES_IN_A_STEP

    def replayer_of(self, owner: object, transforms: tuple[int, ...]) -> deferral.Replayer | None:
        return self.modules.history_of(owner, transforms)

    def replays_updates(self) -> bool:
        return not self.runner.is_default or "built" in self.runner.segments

    def flush(self, tensor: Tensor | None = None) -> None:
        if self._paused_for:
            self._count_pause()
        segment = self.segment
        if segment.is_pending(tensor) if tensor is not None else segment.log or segment.inputs:
            self._flush_for([] if tensor is None else [tensor])

    def _flush_for(self, tensors: list[Tensor]) -> None:
        with self.signals, self.lock:
            # With a flusher, this is an object's finalizer.
            if self.flusher is None and not (tensors and self._has_peeked(tensors)):
                self._run_segment()

    def _has_peeked(self, tensors: list[Tensor]) -> bool:
        """Compute only these, if a backward pass is likely to follow and that is worthwhile."""
        segment = self.segment
        is_training = self._flushes_to_a_step > 0 and state.grad_enabled and not segment.interrupted
        if not is_training or segment.peeks >= tuning.MAX_PEEKS or get_ident() != self.owner:
            return False
        serials = {segment.serial_of(storage_of(x)) for x in tensors if segment.is_pending(x)}
        if (part := peeking.part_for(segment, {x for x in serials if x is not None})) is None:
            return False
        self.flusher, segment.peeks = get_ident(), segment.peeks + 1
        try:
            self.runner.run(part)
            segment.take_as_inputs(part)
        finally:
            self.flusher = None
        return True

    def _run_segment(self) -> None:
        """Run the segment. It stays the open one until then, so that meanwhile, and after a
        `MemoryError`, whatever needs its results waits for them.
        """
        self.flusher, segment = get_ident(), self.segment
        segment.is_in_training = self._flushes_to_a_step > 0
        self._flushes_to_a_step -= 1
        segment.close()
        try:
            self._collector.note(segment.live_bytes(), segment.large_inputs())
            segment.resolve_lazy_tapes()
            gain = self.runner.run(segment) if segment.calls else None
        except BaseException:
            segment.reopen()
            raise
        else:
            self.segment, self.flushed = Segment(), self.flushed + len(segment.calls)
        finally:
            self.flusher = None
        if segment.has_ended_step or not segment.is_in_training:
            self._collector.catch_up()
        if self.owner is None:
            self.set_owner(None)
        elif self.runner.is_default and not self.runner.can_build:
            self._paused_for = sys.maxsize
            self.set_owner(self.owner)
        elif gain is not None:
            self._note_gain(segment, gain)

    def _note_gain(self, segment: Segment, gain: float) -> None:
        self._gain += gain
        self._flushes += 1 + (len(segment.calls) + segment.replayed) // tuning.CALLS_PER_FLUSH
        if self._flushes < tuning.TRIAL_FLUSHES or get_ident() != self.owner:
            return
        if self._gain > 0:
            self._pause = tuning.FIRST_QUEUE_PAUSE
        else:
            self._paused_for, self._pause = (
                self._pause,
                min(4 * self._pause, tuning.LONGEST_QUEUE_PAUSE),
            )
            self.set_owner(self.owner)
        self._gain, self._flushes = 0.0, 0

    def _count_pause(self) -> None:
        accounting.name_gap(_PAUSED)
        self._paused_for = max(self._paused_for - 1, 0)
        if not self._paused_for:
            self.set_owner(self.owner)


def _is_taped(operands: Sequence[Operand]) -> bool:
    is_tracked = any(getattr(each, "_node_", None) is not None for each in operands)
    return bool(state.stack.levels) or (is_tracked and state.grad_enabled)


def _is_count(segment: Segment, target: Tensor, operands: Sequence[Operand]) -> bool:
    """Whether a write only updates a count, which an optimizer must read without a flush."""
    is_alone = all(each is target or not isinstance(each, Tensor) for each in operands)
    return is_alone and not segment.uses(target)
