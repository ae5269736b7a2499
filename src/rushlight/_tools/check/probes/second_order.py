"""The derivative of the backward, by its inputs and its gradients, against finite differences."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

import numpy as np

from rushlight._core.tensor import Tensor
from rushlight._tools.check.contexts import Cut
from rushlight._tools.check.convergence import method_error
from rushlight._tools.check.detaches import find_detach
from rushlight._tools.check.differences import Trial, Verdict
from rushlight._tools.check.errors import describe_error, excuse
from rushlight._tools.check.findings import NOTE, OK, Location, Outcome, fault, note
from rushlight._tools.check.harness import Harness, Point, array_of
from rushlight._tools.check.locations import raised_at
from rushlight._tools.check.nans import nan_fault
from rushlight._tools.check.probes.gradient import (
    UNREPEATABLE,
    may_be_cut,
    no_backward_note,
    outcome_of,
)
from rushlight._tools.check.proofs.evidence import Evidence
from rushlight._tools.check.runs import Run, tensors_in
from rushlight._tools.check.slopes import SecondSlopes
from rushlight._tools.check.trace import Trace

_OR_DECLARE = ", or mark backward @once_differentiable."
_WRONG = "second derivatives through it are wrong"
_INEXACT = note("it rests on a first derivative that is not exact")


def probe(harness: Harness) -> Outcome:
    if (outcome := no_backward_note(harness)) is not None:
        return outcome
    if not harness.subject.is_function and harness.is_faulty("gradient"):
        return _INEXACT
    judged = harness.context or harness
    with contextlib.closing(judged.sandbox):
        slopes = SecondSlopes(judged)
        try:
            if slopes.with_graph(slopes.point)[0].is_once_differentiable:
                return note("backward is marked @once_differentiable")
            slopes.twice(slopes.point, [np.ones_like(each) for each in judged.point])
        except Exception as error:
            return _failure(harness, judged, error)
        if not harness.subject.is_function and (outcome := nan_fault(harness, 2)) is not None:
            return outcome
        if harness.subject.is_module and not may_be_cut(harness):
            return Outcome()
        if not judged.is_repeatable:
            return UNREPEATABLE
        if (trial := slopes.judge()).verdict is not Verdict.WRONG:
            return outcome_of(trial)
        is_nan = judged is harness and np.isnan(trial.found)
        if is_nan and (outcome := nan_fault(harness, 2, trial.point[: len(harness.variables)])):
            return outcome
        if not harness.subject.is_module and (outcome := method_error(slopes, trial)) is not None:
            return outcome
        evidence = slopes.evidence(trial)
        if judged is harness:
            return _blame(harness, slopes, trial, evidence)
        tied, (first_pass, second_pass) = _tied(slopes), _backwards(slopes, trial)
    given = tensors_in(list(harness.subject.args))
    kept = (harness.traced.kept_at.get(id(given[at])) for at in tied if at < len(given))
    if (loc := next(filter(None, kept), None)) is not None:
        message = f"{_WRONG}: the tensor kept here changes with the input, but has no history"
        return fault(message, loc, "Compute it from the input in backward" + _OR_DECLARE, evidence)
    slopes = SecondSlopes(harness)
    if (outcome := _cut(harness, slopes, slopes.point, evidence)) is not None:
        return outcome
    own = harness.traced.end_of("backward")
    if not second_pass and set(first_pass) - {own}:
        return note(f"{_WRONG}, by a cut in another Function of the same caller")
    loc = min(second_pass, key=first_pass.__contains__, default=own)
    message = f"{_WRONG}: the code around it makes up for this backward only in the first"
    return fault(message, loc, "Make this backward right by itself" + _OR_DECLARE, evidence)


def _backwards(slopes: SecondSlopes, trial: Trial) -> tuple[list[Location], list[Location]]:
    """Where each backward returns in the first pass through a caller, and in the second."""
    first = slopes.with_graph(trial.point, Trace())[0].inner_ends
    return first, _traced_twice(slopes, trial).inner_ends[len(first) :]


def _traced_twice(slopes: SecondSlopes, trial: Trial) -> Run:
    return slopes.twice(trial.point, list(map(np.ones_like, slopes.harness.point)), Trace())[0]


def _tied(slopes: SecondSlopes) -> list[int]:
    """The tensors among the arguments that the caller derives from others without a history."""
    harness, seen = slopes.harness, []
    if not isinstance(cut := harness.subject.run, Cut):
        return []
    for point in (harness.point, harness.generic_point):
        harness.run(harness.precise, point)
        seen.append([None if x.requires_grad else array_of(x) for x in tensors_in(list(cut.args))])
    pairs = enumerate(zip(*seen, strict=True))
    return [at for at, (x, y) in pairs if x is not None and not np.array_equal(x, y)]


def _cut(
    harness: Harness, slopes: SecondSlopes, point: Point, evidence: Evidence
) -> Outcome | None:
    """The outcome if the subject's own code drops a history."""
    subject = harness.subject

    def attempt(trace: Trace) -> tuple[Run, Sequence[Tensor | None]]:
        run, gradients, _ = slopes.with_graph(point, trace)
        if not subject.is_function:
            return run, gradients
        positions = map(harness.position_of, harness.variables)
        return run, [run.rules["backward"].returned[x] for x in positions if x is not None]

    detach = find_detach(harness, attempt, "backward" if subject.is_function else "")
    if harness.is_faulty("mutation") and (
        not detach or detach.loc == harness.outcomes["mutation"].loc
    ):
        return note(f"{_WRONG}, through its write")
    if detach is not None:
        ending = _OR_DECLARE if subject.is_function else "."
        return fault(f"{_WRONG}: {detach.cause}", detach.loc, detach.fix + ending, evidence)
    return None


def _blame(harness: Harness, slopes: SecondSlopes, trial: Trial, evidence: Evidence) -> Outcome:
    subject = harness.subject
    if not subject.is_function and harness.outcomes["gradient"].status == NOTE:
        return _INEXACT
    if subject.is_as_called and harness.traced.inner_ends:
        return note("it is not exact, through a custom Function")
    if (outcome := _cut(harness, slopes, trial.point, evidence)) is not None:
        return outcome
    if subject.is_module or harness.outcomes["gradient"].status != OK:
        return _INEXACT
    run = _traced_twice(slopes, trial)
    if run.inner_ends:
        fix = "Correct this backward, which gives the second derivative" + _OR_DECLARE
        return fault(_WRONG, run.inner_ends[-1], fix, evidence)
    fix = "Compute the gradient from saved inputs and outputs, in tensor operations" + _OR_DECLARE
    return fault(_WRONG, run.end_of("backward"), fix, evidence)


def _failure(harness: Harness, judged: Harness, error: Exception) -> Outcome:
    message = f"with create_graph=True it raises {describe_error(error)}"
    if (outcome := excuse(error, message)) is not None:
        return outcome
    if harness.is_faulty("mutation") or harness.subject.is_module:
        return note(message)
    loc = raised_at(error) or _last_write(harness) or harness.traced.end_of("backward")
    fix = "Write backward in out-of-place operations that autograd can follow" + _OR_DECLARE
    return fault(message, loc, fix, Evidence("nan", judged.precise, None, {"order": 2}, judged))


def _last_write(harness: Harness) -> Location | None:
    """Backward's last write, which is the usual cause of an error from autograd itself."""
    writes = (x.loc for x in reversed(harness.ops) if x.is_write and x.phase == "backward")
    return next(writes, None)
