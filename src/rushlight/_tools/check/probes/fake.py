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
from rushlight._tools.check.errors import describe_error, excuse
from rushlight._tools.check.findings import FAULT, Location, Outcome, fault, note
from rushlight._tools.check.harness import Harness
from rushlight._tools.check.locations import raised_at
from rushlight._tools.check.proofs.evidence import Evidence
from rushlight._tools.check.runs import Run
from rushlight._tools.check.sandbox import Setting
from rushlight._tools.check.trace import Trace, ancestry

_FIX = "Give the result the shape, dtype and device that it has for real inputs."


def probe(harness: Harness) -> Outcome:
    real = harness.whole_run(harness.native)
    kind = FakeTensorMode(allow_non_fake_inputs=True)._kind
    outcome = _compare(harness, real, dataclasses.replace(harness.native, fake_kind=kind))
    if outcome.status == FAULT:
        return outcome
    on_meta = _compare(harness, real, dataclasses.replace(harness.native, device=devices.META))
    return on_meta if on_meta.status == FAULT else outcome


def _compare(harness: Harness, real: Run, setting: Setting) -> Outcome:
    loc: Location | None
    trace, error, run = Trace(), None, None
    noun = "fake" if setting.fake_kind else "meta"
    evidence = Evidence(noun, harness.native)
    try:
        with Faking(setting.fake_kind):
            run = harness.run(setting, trace=trace)
            if harness.backward_error is None:
                run.backward(harness.seeds(run))
    except Exception as raised:
        error = raised
    for name, expected, found in _pairs(real, run) if run else ():
        ours, theirs = (_described(each, bool(setting.fake_kind)) for each in (found, expected))
        if ours != theirs and run is not None:
            loc = _blame(harness, trace, found) or run.end_of("forward")
            message = f"{name} is {ours} for {noun} inputs, but {theirs} for real ones"
            return fault(message, loc, _FIX, evidence)
    if error is None:
        return Outcome()
    loc = raised_at(error)
    if isinstance(error, (DataDependentOutputException, DynamicOutputShapeException)):
        where = f" at {loc.short}" if loc else ""
        return note(f"it reads values{where}, which fake tensors lack")
    message = f"on {noun} tensors it raises {describe_error(error)}"
    if (outcome := excuse(error, message)) is not None:
        return outcome
    if setting.fake_kind and loc and loc not in _real_lines(harness):
        return fault(message, loc, _FIX, evidence)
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


def _described(value: object, with_device: bool) -> str:
    if not isinstance(value, Tensor):
        return "missing"
    return f"{value._spec_} on {value.device}" if with_device else str(value._spec_)


def _real_lines(harness: Harness) -> set[Location]:
    harness.whole_run(harness.native, trace=(trace := Trace()))
    return set(trace.locations)


def _blame(harness: Harness, trace: Trace, result: object) -> Location | None:
    """The last line behind the result that the real run did not take, or else its own line."""
    ops = [each for each in ancestry([trace.origin(result)]) if each.name != "input"]
    common = _real_lines(harness)
    own = [each.loc for each in ops if each.loc not in common]
    own = own or [loc for loc in trace.locations if loc not in common]
    return next(reversed(own or [each.loc for each in ops]), None)
