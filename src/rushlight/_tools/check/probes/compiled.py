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
from rushlight._tools.check.bench import Bench, Point, agree
from rushlight._tools.check.findings import Outcome, Place, fault, note
from rushlight._tools.check.places import described, raised_at
from rushlight._tools.check.probes.gradient import UNREPEATABLE
from rushlight._tools.check.runs import outputs_of
from rushlight._tools.check.trace import Trace
from rushlight.autograd import _engine as engine

_WARM_UP = 2  # calls before the first that can be a replay
_TOO_LONG = note("not checked, since its graph would take long to build")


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
def _seeming_to_compile() -> Iterator[None]:
    """`is_compiling()` is true under PyTorch's compiler, so what it guards is checked too."""
    code, compiler.is_compiling.__code__ = compiler.is_compiling.__code__, (lambda: True).__code__
    try:
        yield
    finally:
        compiler.is_compiling.__code__ = code


def probe(bench: Bench) -> Outcome:
    if not bench.is_repeatable:
        return UNREPEATABLE
    subject, setting = bench.subject, dataclasses.replace(bench.precise, are_leaves=True)
    has_backward = bench.backward_error is None
    seeds = [seed for _, seed in bench.seeds(bench.traced)] if has_backward else []
    compiled = Compiled(_both_passes, Settings(is_quiet=True))
    arguments = subject.target, subject.is_function, subject.args, subject.kwargs, seeds

    def results(point: Point, is_compiled: bool) -> list[Tensor | None]:
        leaves = bench.stage(setting, point)
        outputs = compiled(arguments, {}) if is_compiled else _both_passes(*arguments)
        return [*outputs, *(leaf._grad for leaf in leaves)]

    reason = _why_eager(bench)
    if bench.is_costly:
        return note(f"it would not be replayed: {reason}") if reason else _TOO_LONG
    point = bench.point if reason else bench.generic_point
    expected, precision = results(point, False), bench.precisions[0]
    try:
        with _seeming_to_compile():
            for _ in range(0 if reason else _WARM_UP):
                results(bench.point, True)
            found = results(point, not reason)
    except Exception as error:
        place = raised_at(error) or _own_line(bench) or subject.place
        fix = "Make this line do what it does in eager."
        return fault(f"when compiled it raises {described(error)}", place, fix)
    if agree(found, expected, precision.tolerance):
        reason = reason or ("" if compiled.replays else next(reversed(compiled.eager_calls)))
        return note(f"it would not be replayed: {reason}") if reason else Outcome()
    if (line := _own_line(bench)) is None:
        rounded = [np.asarray(x * (1 + 4 * precision.epsilon)) for x in point]
        if not agree(results(rounded, False), expected, precision.tolerance / 100):
            return note("its results are too sensitive to rounding to be compared")
    fix = "Compute the same thing in both cases, or mark the caller with torch.compiler.disable."
    return fault("compiled and eager results differ", line or subject.place, fix)


def _why_eager(bench: Bench) -> str:
    for read in bench.trace.reads:
        if not read.is_for_a_shape:
            return f"it reads values at {read.place.short}"
    return ""


def _own_line(bench: Bench) -> Place | None:
    """A line that runs only while compiling, or else one that asks whether that is so."""
    trace = Trace()
    with _seeming_to_compile(), contextlib.suppress(Exception):
        bench.whole_run(bench.precise, trace=trace)
    common, taken = set(bench.trace.places), trace.places
    own = [place for place in taken if place not in common]
    return next(iter(own or [place for place in taken if "is_compiling" in place.source]), None)
