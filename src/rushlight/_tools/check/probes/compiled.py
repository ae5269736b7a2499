"""Both passes replayed as compiled code, at values other than those recorded, against eager."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rushlight import compiler
from rushlight._compiler.capture.function import Compiled, Settings
from rushlight._core import pytree
from rushlight._core.tensor import Tensor
from rushlight._tools.check.errors import describe_error, excuse
from rushlight._tools.check.findings import Location, Outcome, fault, note, unchecked
from rushlight._tools.check.harness import Harness, Point, agree
from rushlight._tools.check.locations import raised_at
from rushlight._tools.check.probes.gradient import UNREPEATABLE
from rushlight._tools.check.proofs.evidence import Evidence
from rushlight._tools.check.runs import outputs_of
from rushlight._tools.check.trace import Trace
from rushlight.autograd import _engine as engine

_WARM_UP = 2  # calls before the first that can be a replay
_TOO_LONG = unchecked("its graph would take long to build")


def _both_passes(
    target: Any, is_function: bool, args: Any, kwargs: Any, seeds: Sequence[Tensor]
) -> list[Tensor]:
    def writable(value: Any) -> Any:
        is_leaf = isinstance(value, Tensor) and value.requires_grad
        return value.clone() if is_leaf and type(value).__name__ != "Parameter" else value

    result = (target.apply if is_function else target)(*pytree.tree_map(writable, args), **kwargs)
    outputs = outputs_of(result, is_function)
    if seeds:
        engine.backward([y for y in outputs if y.requires_grad], [x.clone() for x in seeds])
    return [each.detach() for each in outputs]


@contextlib.contextmanager
def _reporting_compilation() -> Iterator[None]:
    """Make `is_compiling()` true, as PyTorch's compiler does, so that what it guards is checked."""
    before, compiler._reports_compiling = compiler._reports_compiling, True
    try:
        yield
    finally:
        compiler._reports_compiling = before


def probe(harness: Harness) -> Outcome:
    if not harness.is_repeatable:
        return UNREPEATABLE
    subject, setting = harness.subject, dataclasses.replace(harness.precise, are_leaves=True)
    has_backward = harness.backward_error is None
    seeds = [seed for _, seed in harness.seeds(harness.traced)] if has_backward else []
    compiled = Compiled(_both_passes, Settings(is_quiet=True))
    arguments = subject.target, subject.is_function, subject.args, subject.kwargs, seeds

    def results(point: Point, is_compiled: bool) -> list[Tensor | None]:
        leaves = harness.stage(setting, point)
        outputs: Any = compiled(arguments, {}) if is_compiled else _both_passes(*arguments)
        return [*outputs, *(leaf._grad for leaf in leaves)]

    reason = _graph_break(harness)
    if harness.is_costly:
        return note(f"it would not be replayed: {reason}") if reason else _TOO_LONG
    point = harness.point if reason else harness.generic_point
    expected, precision = results(point, False), harness.precisions[0]
    evidence = Evidence("compiled", harness.precise, point)
    try:
        with _reporting_compilation():
            for _ in range(0 if reason else _WARM_UP):
                results(harness.point, True)
            found = results(point, not reason)
    except Exception as error:
        loc = raised_at(error) or _compile_only_line(harness) or subject.loc
        fix = "Make this line do what it does in eager."
        message = f"when compiled it raises {describe_error(error)}"
        if _compile_only_line(harness) is None:  # then it is no doing of the subject's
            return unchecked(f"Rushlight cannot run it: {message}")
        return excuse(error, message) or fault(message, loc, fix, evidence)
    if agree(found, expected, precision.tolerance):
        reason = reason or ("" if compiled.replays else next(reversed(compiled.eager_calls)))
        return note(f"it would not be replayed: {reason}") if reason else Outcome()
    if (line := _compile_only_line(harness)) is None:
        rounded = [np.asarray(x * (1 + 4 * precision.epsilon)) for x in point]
        if not agree(results(rounded, False), expected, precision.tolerance / 100):
            return note("its results are too sensitive to rounding to be compared")
    fix = "Compute the same thing in both cases, or mark the caller with torch.compiler.disable."
    return fault("compiled and eager results differ", line or subject.loc, fix, evidence)


def _graph_break(harness: Harness) -> str:
    for read in harness.trace.reads:
        if not read.is_for_a_shape:
            return f"it reads values at {read.loc.short}"
    return ""


def _compile_only_line(harness: Harness) -> Location | None:
    """A line that runs only while compiling, or else one that asks whether that is so."""
    trace = Trace()
    with _reporting_compilation(), contextlib.suppress(Exception):
        harness.whole_run(harness.precise, trace=trace)
    common, taken = set(harness.trace.locations), trace.locations
    own = [loc for loc in taken if loc not in common]
    return next(iter(own or [loc for loc in taken if "is_compiling" in loc.source]), None)
