"""Finds the line at which a result lost a part of its history."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rushlight._core.tensor import Tensor, rebind
from rushlight._tools.check.findings import Location
from rushlight._tools.check.harness import Harness, agree, array_of, tensor_like
from rushlight._tools.check.runs import Run
from rushlight._tools.check.trace import Trace, TracedOp, ancestry
from rushlight.autograd._tape import history

_MOST_TRIED = 12
Attempt = Callable[[Trace], tuple[Run, Sequence[Tensor | None]]]  # a run, and the results at issue


class Detach(NamedTuple):
    op: TracedOp  # the tensor that has no history
    loc: Location
    cause: str
    fix: str


def find_detach(harness: Harness, attempt: Attempt, phase: str) -> Detach | None:
    """Where history was lost. One that matters comes before a harmless one, as of softmax's max.

    A module is blamed only for one that matters.
    """
    run, results = attempt(trace := Trace())
    detaches = [*_explicit_detaches(run, trace, results, phase), *_reads(trace, phase)]
    if harness.subject.is_module:
        detaches = [each for each in detaches if not each.op.is_in_layer]
    by_loc = list({each.loc: each for each in reversed(detaches)}.values())[::-1]
    if harness.subject.is_module or (len(by_loc) > 1 and not harness.is_costly):
        for detach in by_loc[:_MOST_TRIED]:
            if _affects_results(harness, attempt, detach, results):
                return detach
    return None if harness.subject.is_module else next(iter(detaches), None)


def _explicit_detaches(
    run: Run, trace: Trace, results: Sequence[Tensor | None], phase: str
) -> list[Detach]:
    detaches, roots = [], [trace.origin(each) for each in results]
    ops = [each for each in ancestry(roots, is_smooth=True) if each.phase == phase]
    for op in ops:
        if op.detached_by == "no_grad":
            fix = "Compute it with gradients on, outside no_grad and with create_graph=True"
            detaches.append(Detach(op, op.loc, "this line runs with gradients off", fix))
        elif op.detached_by:
            fix = f"Use the tensor itself, without {op.detached_by}"
            detaches.append(Detach(op, op.loc, f"{op.detached_by} cuts the history here", fix))
    untracked = [tensor for op in ops for tensor in op.untracked]
    untracked += [each for each in results if each is not None and history(each) is None]
    for tensor in untracked if phase else ():
        origin = trace.origin(tensor)
        if origin is not None and origin.varies and origin.phase == "forward":
            is_explicit = origin.detached_by not in ("", "no_grad")
            loc = origin.loc if is_explicit else run.kept_at.get(id(tensor), origin.loc)
            cause = "the tensor kept here was made in forward, so it has no history"
            fix = "Save only inputs and outputs, and compute the rest from them in backward"
            detaches.append(Detach(origin, loc, cause, fix))
    return detaches


def _reads(trace: Trace, phase: str) -> list[Detach]:
    """The reads of values into Python, with those of the rule itself first."""
    fix = "Keep the computation in tensor operations"
    reads = [each for each in trace.reads if each.origin.varies and not each.is_wrapped]
    return [
        Detach(each.origin, each.loc, f"a value leaves autograd here, by {each.how}", fix)
        for each in sorted(reads, key=lambda each: each.phase != phase)
    ]


def _affects_results(
    harness: Harness, attempt: Attempt, detach: Detach, results: Sequence[Tensor | None]
) -> bool:
    """Whether the results change when the tensor without history does."""
    precision = harness.precisions[0]

    def perturb(op: TracedOp) -> None:
        if op.index == detach.op.index:
            values = array_of(op.result)
            moved = values + 0.1 * harness.rng.uniform(0.5, 1, values.shape) * (abs(values) + 0.01)
            rebind(op.result, tensor_like(op.result, moved))

    try:
        return not agree(attempt(Trace(perturb))[1], results, precision.tolerance)
    except Exception:
        return True
