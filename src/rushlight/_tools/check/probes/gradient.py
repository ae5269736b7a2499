"""The backward against finite differences of the forward."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from rushlight._core.tensor import Array, Tensor
from rushlight._tools.check.detaches import find_detach
from rushlight._tools.check.differences import Comparison, Trial, Verdict
from rushlight._tools.check.findings import Location, Outcome, fault, note
from rushlight._tools.check.harness import Harness, Point, array_of, tensor_like
from rushlight._tools.check.locations import describe_error, is_unsupported, raised_at
from rushlight._tools.check.runs import Run
from rushlight._tools.check.trace import Trace

# How far a gradient may be off because a solver in backward or a loop stops early, or because a
# formula has a rounded constant or a guard against dividing by zero.
_SOLVER_ERROR, _ITERATION_ERROR, _FORMULA_ERROR = 0.5, 0.02, 5e-4
_MOST_GROUPS = 6  # more variables than this are moved several at a time
_MOST_SINGLE_OUTPUTS = 8
_OR_ACCEPT = "or add `# rushlight: accept gradient` to this line if it is meant to differ."
UNREPEATABLE = note("not checked, since it draws from a random source that cannot be rewound")
_UNSURE = note("finite differences cannot tell at these inputs, for kinks, infinities or noise")


def no_backward_note(harness: Harness) -> Outcome | None:
    """Why there is no backward to look at."""
    if not harness.variables or not harness.compared(harness.traced):
        return note("no output has a gradient by any input")
    if harness.backward_error is not None:
        return note("not checked, since it has no backward that runs")
    return None


def skip_note(harness: Harness) -> Outcome | None:
    """Why no derivative can be compared with anything."""
    return no_backward_note(harness) or (None if harness.is_repeatable else UNREPEATABLE)


def check_slopes(
    harness: Harness,
    evaluate: Callable[[Point], list[Array]],
    backward: Callable[[Point, list[Array]], list[Array | None]],
    point: Point,
    is_first_order: bool,
) -> Trial:
    """Compare `backward` with differences of `evaluate`, at the best precision that decides."""
    variables = [at for at, each in enumerate(point) if each.size]
    allowed, precisions = _method_error(harness, is_first_order), harness.precisions
    most_groups = 1 if harness.is_costly else _MOST_GROUPS
    if allowed == _SOLVER_ERROR:  # a short step would measure how the solver chooses its own
        most_groups, precisions = 1, precisions[-1:]
    for precision in precisions:
        comparison = Comparison(evaluate, backward, precision, harness.rng, is_first_order)
        comparison.rounding = precision.epsilon * harness.largest_value
        trial = comparison.judge(point, variables, most_groups)
        if trial.verdict is not Verdict.UNSURE:
            break
    if trial.verdict is not Verdict.WRONG:
        return trial
    is_close = precision.tolerance < allowed and trial.error < 10 * allowed
    if is_close and (error := comparison.typical_error(trial)) <= allowed:
        return Trial(Verdict.APPROXIMATE, error=error)
    return comparison.narrowed(trial) if is_first_order else trial


def _method_error(harness: Harness, is_first_order: bool) -> float:
    """The relative error to allow. An iterative method may have its exact solution's gradient."""
    trace = harness.trace
    if not harness.subject.is_function and not harness.traced.inner_ends:
        return _FORMULA_ERROR
    if is_first_order and max(trace.inner_passes.values(), default=0) > 1:
        return _SOLVER_ERROR
    working = {op.loc for op in trace.ops if op.varies}
    files = {read.loc.file for read in trace.reads if read.origin.varies}  # which go on in NumPy
    lines = (each for phase in ("forward", "backward", "") for each in trace.lines[phase].items())
    loops = any(count > 2 and (at in working or at.file in files) for at, count in lines)
    return _ITERATION_ERROR if loops else _FORMULA_ERROR


def outcome_of(trial: Trial) -> Outcome:
    """The outcome for a trial that is not wrong."""
    if trial.verdict is Verdict.APPROXIMATE:
        return note(f"off by about {trial.error:.2%}, which is taken for the error of its method")
    return Outcome() if trial.verdict is Verdict.RIGHT else _UNSURE


def arrays_of(tensors: Sequence[Tensor | None]) -> list[Array | None]:
    return [None if each is None else array_of(each) for each in tensors]


def probe(harness: Harness) -> Outcome:
    if harness.backward_error is not None:
        return _failure(harness, harness.traced, harness.backward_error)
    if (outcome := skip_note(harness)) is not None:
        return outcome

    def evaluate(point: Point) -> list[Array]:
        return list(map(array_of, harness.compared(harness.run(harness.precise, point))))

    def backward(point: Point, weights: list[Array]) -> list[Array | None]:
        run = harness.run(harness.precise, point)
        pairs = zip(harness.compared(run), weights, strict=True)
        return arrays_of(run.backward([(y, tensor_like(y, weight)) for y, weight in pairs]))

    trial = check_slopes(harness, evaluate, backward, harness.point, is_first_order=True)
    if trial.verdict is Verdict.WRONG:
        return _blame(harness, trial)
    return _with_unused_outputs(harness) or outcome_of(trial)


def _failure(harness: Harness, run: Run, error: Exception, when: str = "") -> Outcome:
    if is_unsupported(error) or harness.infers_variables:
        return note(f"backward{when} raises {describe_error(error)}")
    has_returned = "backward" in run.rules and run.rules["backward"].end is not None
    loc = run.end_of("backward") if has_returned else raised_at(error) or run.end_of("backward")
    fix = "Return one gradient, of its input's shape, or None for each argument of forward."
    if when:
        fix = "Allow for None among the gradients, or drop ctx.set_materialize_grads(False)."
    elif not has_returned:
        fix = "Make this line work for any gradient of the output's shape and dtype."
    return fault(f"backward{when} raises {describe_error(error)}", loc, fix)


def _with_unused_outputs(harness: Harness) -> Outcome | None:
    count = len(harness.seeds(harness.traced)) if harness.subject.is_function else 0
    for position in range(min(count, _MOST_SINGLE_OUTPUTS) if count > 1 else 0):
        run = harness.run(harness.precise, trace=Trace())
        try:
            run.backward([harness.seeds(run)[position]])
        except Exception as error:
            if position:  # the other outputs may be there only to be saved
                return note(f"backward needs a gradient for output 0: {describe_error(error)}")
            return _failure(harness, run, error, ", when only the first output is used,")
    return None


def _blame(harness: Harness, trial: Trial) -> Outcome:
    variable = harness.variables[trial.group[0]]
    message = (
        f"the gradient of {harness.name_of(variable)} gives a slope of {trial.found:.6g} "
        f"where finite differences give {trial.expected:.6g}"
    )
    if not harness.subject.is_function:

        def attempt(trace: Trace) -> tuple[Run, list[Tensor]]:
            run = harness.run(harness.precise, trial.point, trace=trace)
            return run, harness.compared(run)

        if (detach := find_detach(harness, attempt, "")) is not None:
            return fault(f"{message}: {detach.cause}", detach.loc, f"{detach.fix}, {_OR_ACCEPT}")
        loc = harness.traced.end_of("forward")
        return fault(message, loc, f"Remove what alters the gradient, {_OR_ACCEPT}")
    run = harness.whole_run(harness.precise, trial.point, trace=(trace := Trace()))
    returned, position = run.rules["backward"].returned, harness.position_of(variable)
    gradient = None if position is None else returned[position]
    origin, loc = trace.origin(gradient), run.end_of("backward")
    if trial.is_swapped:
        return fault(message, loc, "Return the gradients in the order of forward's arguments.")
    if gradient is None:
        message = f"backward returns None for {harness.name_of(variable)}, which needs a gradient"
        return fault(message, loc, f"Return its gradient, {_OR_ACCEPT}")
    if origin is not None and origin.phase == "backward":
        loc = origin.loc
    if (draw := _new_draw(trace)) is not None:
        fix = f"Save what forward drew and use that in backward, {_OR_ACCEPT}"
        return fault(f"{message}, since backward draws its own random numbers", draw, fix)
    return fault(message, loc, f"Correct the formula that this line ends, {_OR_ACCEPT}")


def _new_draw(trace: Trace) -> Location | None:
    """A draw of backward that does not repeat one of forward, as it would from a saved seed."""
    draws = [(op, array_of(op.result).tobytes()) for op in trace.ops if op.is_random]
    known = {values for op, values in draws if op.phase == "forward"}
    return next((op.loc for op, values in draws if values not in known), None)
