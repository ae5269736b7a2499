"""Results on fake and meta tensors against those on real ones."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

from rushlight._core import devices
from rushlight._core.faking import Faking
from rushlight._core.tensor import Tensor
from rushlight._subclasses.fake import (
    DataDependentOutputException,
    DynamicOutputShapeException,
    FakeTensorMode,
)
from rushlight._tools.check.bench import Bench
from rushlight._tools.check.findings import FAULT, Outcome, Place, fault, note
from rushlight._tools.check.places import described, is_refusal, raised_at
from rushlight._tools.check.runs import Run
from rushlight._tools.check.sandbox import Setting
from rushlight._tools.check.trace import Trace, ancestry

_FIX = "Give the result the shape, dtype and device that it has for real inputs."


def probe(bench: Bench) -> Outcome:
    real = bench.whole_run(bench.native)
    kind = FakeTensorMode(allow_non_fake_inputs=True)._kind
    outcome = _compare(bench, real, dataclasses.replace(bench.native, fake_kind=kind))
    if outcome.status == FAULT:
        return outcome
    on_meta = _compare(bench, real, dataclasses.replace(bench.native, device=devices.META))
    return on_meta if on_meta.status == FAULT else outcome


def _compare(bench: Bench, real: Run, setting: Setting) -> Outcome:
    place: Place | None
    trace, error, run = Trace(), None, None
    noun = "fake" if setting.fake_kind else "meta"
    try:
        with Faking(setting.fake_kind):
            run = bench.run(setting, trace=trace)
            if bench.backward_error is None:
                run.pull(bench.seeds(run))
    except Exception as raised:
        error = raised
    for name, expected, found in _pairs(real, run) if run else ():
        ours, theirs = (_described(each, bool(setting.fake_kind)) for each in (found, expected))
        if ours != theirs and run is not None:
            place = _blame(bench, trace, found) or run.end_of("forward")
            return fault(
                f"{name} is {ours} for {noun} inputs, but {theirs} for real ones", place, _FIX
            )
    if error is None:
        return Outcome()
    place = raised_at(error)
    if isinstance(error, (DataDependentOutputException, DynamicOutputShapeException)):
        where = f" at {place.short}" if place else ""
        return note(f"it reads values{where}, which fake tensors lack")
    message = f"on {noun} tensors it raises {described(error)}"
    if setting.fake_kind and place and not is_refusal(error) and place not in _real_lines(bench):
        return fault(message, place, _FIX)
    return note(message)


def _pairs(real: Run, run: Run) -> Iterator[tuple[str, Any, Any]]:
    for at in range(max(len(real.outputs), len(run.outputs))):
        expected, found = (next(iter(each.outputs[at:]), None) for each in (real, run))
        yield f"output {at}", expected, found
    with contextlib.suppress(KeyError):
        gradients = zip(
            real.rules["backward"].returned, run.rules["backward"].returned, strict=False
        )
        for at, (expected, found) in enumerate(gradients):
            if expected is not None and found is not None:
                yield f"the gradient of input {at}", expected, found


def _described(value: Any, with_device: bool) -> str:
    if not isinstance(value, Tensor):
        return "missing"
    return f"{value._spec_} on {value.device}" if with_device else str(value._spec_)


def _real_lines(bench: Bench) -> set[Place]:
    bench.whole_run(bench.native, trace=(trace := Trace()))
    return set(trace.places)


def _blame(bench: Bench, trace: Trace, result: Any) -> Place | None:
    """The last line behind the result that the real run did not take, or else its own line."""
    steps = [each for each in ancestry([trace.origin(result)]) if each.name != "input"]
    common = _real_lines(bench)
    own = [each.place for each in steps if each.place not in common]
    own = own or [place for place in trace.places if place not in common]
    return next(reversed(own or [each.place for each in steps]), None)
