"""Runs a segment on the eager kernels."""

from __future__ import annotations

import copy
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from rushlight._compiler.capture.deferred.log import (
    Code,
    Entry,
    expanded,
    operands_of,
    split,
    written_by,
)
from rushlight._compiler.capture.deferred.segment import Segment
from rushlight.core import hardware
from rushlight.core.primitive import quiet
from rushlight.core.spec import Spec
from rushlight.core.tensor_base import Storage

_MAX_KEPT_BYTES = 2**22  # a segment that makes less need not free anything before its end


class Failure(NamedTuple):
    """The label of a storage that an error left without values."""

    error: BaseException


def interpret(segment: Segment, live: dict[int, Storage]) -> None:
    quiet().run(_Interpreter(segment, live).run)


class _Interpreter:
    def __init__(self, segment: Segment, live: dict[int, Storage]) -> None:
        self._segment, self._live, self._log = segment, live, list(expanded(segment.calls))
        self._values: dict[Any, Any] = segment.numbers.copy()
        self._specs: dict[Code, Spec | type] = {at: type(x) for at, x in self._values.items()}
        for serial, (array, spec, _, _) in segment.inputs.copy().items():
            self._values[serial], self._specs[serial] = array, spec

    def run(self) -> None:
        log, values = self._log, self._values
        is_large = sum([entry[1].spec.span for entry in log]) > _MAX_KEPT_BYTES
        spent = self._last_uses() if is_large else {}
        for position, entry in enumerate(log):
            try:
                self._run(entry)
            except BaseException as error:
                if (place := self._segment.places.get(entry[0])) is not None:
                    _blame(error, entry[1].primitive.name, *place)
                self._salvage(log[position:], Failure(copy.copy(error)))
                raise
            for serial in spent.get(position, ()):
                del values[serial]

    def _last_uses(self) -> dict[int, list[int]]:
        last, spent = {}, defaultdict(list)
        for position, entry in enumerate(self._log):
            for code in (*operands_of(entry), written_by(entry)):
                last[split(code)[0]] = position
        for serial, position in last.items():
            spent[position].append(serial)
        return spent

    def _run(self, entry: Entry) -> None:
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
        if serial in self._live:
            kept = self._live[serial].window(plan.spec, 0)
            hardware.assign(kept, result)
            result = kept
        values[serial], specs[serial] = result, plan.spec

    def _window(self, code: Code, spec: Spec) -> Any:
        serial, offset = split(code)
        if (source := self._segment.inputs.get(serial)) is not None:
            memory, offset = source.memory, offset + source.offset
        else:
            memory = self._values[serial].ravel("K")
        return np.ndarray(spec.shape, spec.numpy, memory, offset, spec.byte_strides)

    def _salvage(self, rest: list[Entry], failure: Failure) -> None:
        """After an error nothing older is written, as in eager. But the program already holds the
        later results, so those that can be computed are, and the others are filled with NaN.
        """
        later = {entry[0] for entry in rest}
        for entry in rest[1:]:
            is_ready = all(split(code)[0] in self._values for code in operands_of(entry))
            if is_ready and written_by(entry) in later:
                try:
                    self._run(entry)
                except Exception:
                    continue
        for serial, plan, *_ in rest:
            if serial in self._live and serial not in self._values:
                filler = np.nan if plan.spec.dtype._differentiable else 0
                hardware.assign(self._live[serial].window(plan.spec, 0), np.array(filler))
                self._live[serial].label = failure


def _blame(error: BaseException, name: str, file: str, line: int) -> None:
    where = f"{name} was queued at {file}:{line}, and ran when a value was read"
    if len(error.args) == 1 and isinstance(error.args[0], str):
        error.args = (f"{error.args[0]} ({where})",)
    else:
        error.add_note(where)
