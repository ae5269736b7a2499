"""Runs a segment that has no built code, on the eager kernels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from typing import Any

import numpy as np

from rushlight._compiler import tuning
from rushlight._compiler.capture.deferred.log import (
    Code,
    Entry,
    expanded,
    needed,
    operands_of,
    split,
    written_by,
)
from rushlight._compiler.capture.deferred.segment import Input, Segment
from rushlight._core import hardware
from rushlight._core.primitive import quiet
from rushlight._core.spec import Spec
from rushlight._core.tensor import Array, Storage


def run_unbuilt(segment: Segment, live: dict[int, Storage]) -> None:
    """Run each call's kernel. If memory runs out, the next attempt goes on from there."""
    segment.interrupted = run = segment.interrupted or UnbuiltRun()
    quiet().run(run.run, segment, live)


class UnbuiltRun:
    def __init__(self) -> None:
        self._values: dict[Code, Any] = {}
        self._specs: dict[Code, Spec | type] = {}
        self._inputs: dict[int, Input] = {}
        self._taken = 0  # of the segment's calls
        self._left: list[Entry] = []  # of those, when it was interrupted

    def run(self, segment: Segment, live: dict[int, Storage]) -> None:
        values, self._inputs = self._values, segment.inputs.copy()
        for serial, number in segment.numbers.copy().items():
            values[serial], self._specs[serial] = number, type(number)
        for serial, (array, spec, _, _) in self._inputs.items():
            values[serial], self._specs[serial] = array, spec
        log = [*self._left, *expanded(segment.calls[self._taken :])]
        if self._left:  # the program may have let go of what did not fit
            log = needed(log, {*live, *self._inputs})
        self._taken = len(segment.calls)
        is_large = sum([entry[1].spec.span for entry in log]) > tuning.MAX_UNFREED_BYTES
        spent = _last_uses(log, live) if is_large else {}
        for position, entry in enumerate(log):
            try:
                self._run(entry, live)
            except BaseException:
                self._left = log[position:]
                raise
            for serial in spent.get(position, ()):
                del values[serial]

    def _run(self, entry: Entry, live: dict[int, Storage]) -> None:
        serial, plan, *codes = entry
        values, specs = self._values, self._specs
        arrays = [
            values[code] if specs.get(code) is spec else self._window(code, spec)
            for code, spec in zip(codes, plan.operands)  # noqa: B905 - a write has more
        ]
        if serial < 0:
            target, spec, writer = codes[-1]
            writer(self._window(target, spec), *arrays)
            return
        result = plan.kernel(*arrays)
        if serial in live:
            kept = live[serial].window(plan.spec, 0)
            hardware.assign(kept, result)
            result = kept
        values[serial], specs[serial] = result, plan.spec

    def _window(self, code: Code, spec: Spec) -> Array:
        if not spec.numel:
            return np.empty(spec.shape, spec.numpy)
        serial, offset = split(code)
        if (source := self._inputs.get(serial)) is not None:
            memory, offset = source.memory, offset + source.offset
        else:
            memory = self._values[serial].ravel("K")
        return np.ndarray(spec.shape, spec.numpy, memory, offset, spec.byte_strides)


def _last_uses(log: list[Entry], live: Collection[int]) -> dict[int, list[int]]:
    """By position in the log, the values that can be freed after it."""
    last, spent = {}, defaultdict(list)
    for position, entry in enumerate(log):
        for code in (*operands_of(entry), written_by(entry)):
            last[split(code)[0]] = position
    for serial in last.keys() - live:
        spent[last[serial]].append(serial)
    return spent
