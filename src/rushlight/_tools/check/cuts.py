"""Finds the line at which a result lost a part of its history."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rushlight._core.tensor import Tensor, rebind
from rushlight._tools.check.bench import Bench, agree, array_of, tensor_like
from rushlight._tools.check.findings import Place
from rushlight._tools.check.runs import Run
from rushlight._tools.check.trace import Step, Trace, ancestry
from rushlight.autograd._tape import history

_MOST_TRIED = 12
Attempt = Callable[[Trace], tuple[Run, Sequence[Tensor | None]]]  # a run, and the results at issue


class Cut(NamedTuple):
    step: Step  # the tensor that has no history
    place: Place
    cause: str
    fix: str


def find_cut(bench: Bench, attempt: Attempt, phase: str) -> Cut | None:
    """A cut may be harmless, like that of the maximum in a softmax. One that counts comes first."""
    run, results = attempt(trace := Trace())
    cuts = [*_cuts(run, trace, results, phase), *_reads(trace, phase)]
    by_place = list({each.place: each for each in reversed(cuts)}.values())[::-1]
    if len(by_place) > 1 and not bench.is_costly:
        for cut in by_place[:_MOST_TRIED]:
            if _counts(bench, attempt, cut, results):
                return cut
    return next(iter(cuts), None)


def _cuts(run: Run, trace: Trace, results: Sequence[Tensor | None], phase: str) -> list[Cut]:
    cuts, roots = [], [trace.origin(each) for each in results]
    steps = [each for each in ancestry(roots, is_smooth=True) if each.phase == phase]
    for step in steps:
        if step.cut == "no_grad":
            fix = "Compute it with gradients on, outside no_grad and with create_graph=True"
            cuts.append(Cut(step, step.place, "this line runs with gradients off", fix))
        elif step.cut:
            fix = f"Use the tensor itself, without {step.cut}"
            cuts.append(Cut(step, step.place, f"{step.cut} cuts the history here", fix))
    untracked = [tensor for step in steps for tensor in step.untracked]
    untracked += [each for each in results if each is not None and history(each) is None]
    for tensor in untracked if phase else ():
        origin = trace.origin(tensor)
        if origin is not None and origin.varies and origin.phase == "forward":
            is_a_cut = origin.cut not in ("", "no_grad")
            place = origin.place if is_a_cut else run.kept_at.get(id(tensor), origin.place)
            cause = "the tensor kept here was made in forward, so it has no history"
            fix = "Save only inputs and outputs, and compute the rest from them in backward"
            cuts.append(Cut(origin, place, cause, fix))
    return cuts


def _reads(trace: Trace, phase: str) -> list[Cut]:
    """Those of the rule itself come first."""
    fix = "Keep the computation in tensor operations"
    reads = [each for each in trace.reads if each.origin.varies and not each.is_wrapped]
    return [
        Cut(each.origin, each.place, f"a value leaves autograd here, by {each.how}", fix)
        for each in sorted(reads, key=lambda each: each.phase != phase)
    ]


def _counts(bench: Bench, attempt: Attempt, cut: Cut, results: Sequence[Tensor | None]) -> bool:
    """Whether the results change when the tensor without history does."""
    precision = bench.precisions[0]

    def nudge(step: Step) -> None:
        if step.index == cut.step.index:
            values = array_of(step.result)
            moved = values + 0.1 * bench.noise.uniform(0.5, 1, values.shape) * (abs(values) + 0.01)
            rebind(step.result, tensor_like(step.result, moved))

    try:
        return not agree(attempt(Trace(nudge))[1], results, precision.tolerance)
    except Exception:
        return True
