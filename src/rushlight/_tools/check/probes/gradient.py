"""The backward against finite differences of the forward."""

from __future__ import annotations

import numpy as np

from rushlight._core.tensor import Tensor
from rushlight._tools.check import surrogates
from rushlight._tools.check.contexts import in_context
from rushlight._tools.check.convergence import method_error
from rushlight._tools.check.detaches import find_detach
from rushlight._tools.check.differences import Trial, Verdict, nearby
from rushlight._tools.check.errors import describe_error, excuse, gap_in
from rushlight._tools.check.findings import (
    FAULT,
    RIGHT_IN_CONTEXT,
    Location,
    Outcome,
    fault,
    note,
    unchecked,
)
from rushlight._tools.check.harness import Harness, array_of
from rushlight._tools.check.locations import raised_at
from rushlight._tools.check.manifolds import is_in_tangent_space
from rushlight._tools.check.nans import nan_fault
from rushlight._tools.check.proofs.evidence import Evidence
from rushlight._tools.check.runs import Run
from rushlight._tools.check.slopes import Slopes
from rushlight._tools.check.trace import Trace
from rushlight._tools.check.variations import varied

_OR_ACCEPT = "or add `# rushlight: accept gradient` to this line if it is meant to differ."
_WELL_AWAY = 0.2  # relative to the inputs
UNREPEATABLE = unchecked("it draws from a random source that cannot be rewound")
_UNSURE = unchecked(
    "finite differences cannot tell at these inputs, for kinks, infinities or noise"
)
_SURROGATE = note("the forward is flat everywhere, so the gradient is a surrogate")


def no_backward_note(harness: Harness) -> Outcome | None:
    """Why there is no backward to look at."""
    if not harness.variables or not harness.compared(harness.traced):
        return note("no output has a gradient by any input")
    if harness.backward_error is not None:
        return gap_in(harness.backward_error) or note("it has no backward that runs")
    return None


def skip_note(harness: Harness) -> Outcome | None:
    """Why no derivative can be compared with anything."""
    return no_backward_note(harness) or (None if harness.is_repeatable else UNREPEATABLE)


def outcome_of(trial: Trial) -> Outcome:
    """The outcome for a trial that is not wrong."""
    return Outcome() if trial.verdict is Verdict.RIGHT else _UNSURE


def probe(harness: Harness) -> Outcome:
    subject = harness.subject
    if harness.backward_error is not None:
        return _failure(harness, harness.traced, harness.backward_error)
    if (outcome := no_backward_note(harness)) is not None:
        return outcome
    if not subject.is_function and (outcome := nan_fault(harness, 1)) is not None:
        return outcome
    if subject.is_module and not may_be_cut(harness):
        return Outcome()
    if not harness.is_repeatable:
        return UNREPEATABLE
    outcome = _compared(harness)
    if outcome.status == FAULT or not subject.is_function or harness.context is not None:
        return outcome
    return varied(harness) or _thawed(harness) or outcome


def may_be_cut(harness: Harness) -> bool:
    """Whether a value leaves autograd. If none does, the derivatives are the library's own."""
    is_read = any(each.origin.varies and not each.is_wrapped for each in harness.forward_reads)
    return is_read or any(op.detached_by and not op.is_in_layer for op in harness.forward_ops)


def _compared(harness: Harness) -> Outcome:
    subject, slopes = harness.subject, Slopes(harness)
    if (trial := slopes.judge()).verdict is not Verdict.WRONG:
        return outcome_of(trial)
    if subject.is_module:
        farther = nearby(harness.rng, slopes.point, _WELL_AWAY)
        if slopes.comparison.trial(farther, trial.group).verdict is Verdict.RIGHT:
            return note("it is cut off only very near these inputs, as by a guard against NaN")
    if surrogates.takes_spikes(slopes, trial.group[0]):
        trial = slopes.judge(but=trial.group[:1])
        if trial.verdict is not Verdict.WRONG:
            return note("the forward jumps at the zeros and ones it is given, so it is a surrogate")
    flat = surrogates.flatness(slopes, trial.group)
    if flat.stepped:
        exempt = [*flat.stepped, *flat.ignored, *surrogates.feeding_steps(harness)]
        if (trial := slopes.judge(but=exempt)).verdict is not Verdict.WRONG:
            return _SURROGATE
    if not subject.is_function and (loc := surrogates.straight_through(harness)) is not None:
        return note(f"the gradient is a surrogate, by the straight-through sum at {loc.short}")
    is_ignored = set(trial.group) <= set(flat.ignored)
    if is_ignored and subject.is_function and _is_injected(slopes, trial):
        return note("backward adds a term of its own for an input that forward ignores")
    if not (is_ignored or subject.is_module) and (outcome := method_error(slopes, trial)):
        return outcome
    evidence = slopes.evidence(trial)
    if subject.is_function and subject.is_in_program:
        position = harness.position_of(harness.variables[trial.group[0]])
        found = in_context(harness, position, needs_lines=is_ignored)
        if found is not None and found.trial.verdict is Verdict.RIGHT:
            harness.context = found.slopes.harness
            return RIGHT_IN_CONTEXT
        if is_ignored and found is None:
            return unchecked("its forward ignores an input, and its caller could not be run again")
        if is_ignored and found is not None:
            try:
                if not found.trial.expected:
                    return _SURROGATE
                if (outcome := method_error(*found)) is not None:
                    return outcome
            finally:
                found.slopes.harness.sandbox.close()
            evidence = found.slopes.evidence(found.trial)
            trial.expected, trial.found = found.trial.expected, found.trial.found
    if subject.is_function and is_in_tangent_space(slopes, trial.group[0]):
        return unchecked("its gradients are in a tangent space, and no caller leads out of that")
    outcome = _blame(harness, trial, evidence)
    if outcome.status == FAULT and harness.infers_variables and subject.is_module:
        return note(f"{outcome.message}, but the module is given nothing to train")
    return outcome


def _is_injected(slopes: Slopes, trial: Trial) -> bool:
    """Whether it comes for gradients of zero too, as a penalty that is added on purpose does."""
    zeros = [np.zeros_like(each) for each in slopes.evaluate(trial.point)]
    found = slopes.backward(trial.point, zeros)
    return len(slopes.point) > len(trial.group) and all(
        (each := found[at]) is not None and each.any() for at in trial.group
    )


def _thawed(harness: Harness) -> Outcome | None:
    """The gradients that backward offers for inputs that this caller does not train."""
    frozen = [x for x in harness.inputs if x.spec.dtype._differentiable and not x.needs_gradient]
    if not frozen or harness.infers_variables:
        return None
    try:
        for each in frozen:
            each.needs_gradient = True
        thawed = Harness(harness.subject, harness.sandbox)
        found = zip(thawed.variables, thawed.whole_run(thawed.precise).leaves, strict=True)
        but = [at for at, (x, leaf) in enumerate(found) if x not in frozen or _is_zero(leaf._grad)]
        slopes = Slopes(thawed)
        if thawed.backward_error or (trial := slopes.judge(but)).verdict is not Verdict.WRONG:
            return None
        is_deliberate = any(surrogates.flatness(slopes, trial.group))
        if (
            is_deliberate
            or is_in_tangent_space(slopes, trial.group[0])
            or method_error(slopes, trial)
        ):
            return None
        outcome = _blame(thawed, trial, slopes.evidence(trial))
        return outcome._replace(message=f"once it is trained, {outcome.message}")
    except Exception:  # it need not allow for that
        return None
    finally:
        for each in frozen:
            each.needs_gradient = False


def _is_zero(gradient: Tensor | None) -> bool:
    return gradient is None or not array_of(gradient).any()


def _failure(harness: Harness, run: Run, error: Exception) -> Outcome:
    message = f"backward raises {describe_error(error)}"
    if harness.subject.is_module and not harness.infers_variables:
        return gap_in(error) or unchecked(f"its {message}")
    if (outcome := excuse(error, message)) is not None:
        return outcome
    if harness.infers_variables:
        return note(message)
    has_returned = "backward" in run.rules and run.rules["backward"].end is not None
    loc = run.end_of("backward") if has_returned else raised_at(error) or run.end_of("backward")
    fix = "Return one gradient, of its input's shape, or None for each argument of forward."
    if not has_returned:
        fix = "Make this line work for any gradient of the output's shape and dtype."
    return fault(message, loc, fix, Evidence("passes", harness.precise))


def _blame(harness: Harness, trial: Trial, evidence: Evidence) -> Outcome:
    variable = harness.variables[trial.group[0]]
    message = (
        f"the gradient of {harness.name_of(variable)} gives a slope of {trial.found:.6g} "
        f"where finite differences give {trial.expected:.6g}"
    )

    def blamed(loc: Location, advice: str, cause: str = "") -> Outcome:
        return fault(message + cause, loc, f"{advice}, {_OR_ACCEPT}", evidence)

    if not harness.subject.is_function:

        def attempt(trace: Trace) -> tuple[Run, list[Tensor]]:
            run = harness.run(harness.precise, trial.point, trace=trace)
            return run, harness.compared(run)

        if (detach := find_detach(harness, attempt, "")) is not None:
            return blamed(detach.loc, detach.fix, f": {detach.cause}")
        if harness.subject.is_module or (harness.traced.inner_ends and not may_be_cut(harness)):
            return note("it is not exact, through a custom Function or a hook")
        return blamed(harness.traced.end_of("forward"), "Remove what alters the gradient")
    run, trace = harness.traced, harness.trace
    if not harness.is_costly:
        run = harness.whole_run(harness.precise, trial.point, trace=(trace := Trace()))
    returned, position = run.rules["backward"].returned, harness.position_of(variable)
    gradient = None if position is None else returned[position]
    origin, loc = trace.origin(gradient), run.end_of("backward")
    if trial.is_swapped:
        fix = "Return the gradients in the order of forward's arguments."
        return fault(message, loc, fix, evidence)
    if gradient is None:
        message = f"backward returns None for {harness.name_of(variable)}, which needs a gradient"
        return blamed(loc, "Return its gradient")
    if (draw := _new_draw(trace)) is not None:
        advice = "Save what forward drew and use that in backward"
        return blamed(draw, advice, ", since backward draws its own random numbers")
    is_made_there = origin is not None and origin.phase == "backward"
    return blamed(
        origin.loc if origin and is_made_there else loc, "Correct the formula that this line ends"
    )


def _new_draw(trace: Trace) -> Location | None:
    """A draw of backward that does not repeat one of forward, as it would from a saved seed."""
    draws = [(op, array_of(op.result).tobytes()) for op in trace.ops if op.is_random]
    known = {values for op, values in draws if op.phase == "forward"}
    return next((op.loc for op, values in draws if values not in known), None)
