"""The backward against finite differences of the forward."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from rushlight._core.tensor import Array, Tensor
from rushlight._tools.check.bench import Bench, Point, array_of, tensor_like
from rushlight._tools.check.cuts import find_cut
from rushlight._tools.check.differences import Comparison, Trial, Verdict
from rushlight._tools.check.findings import Outcome, Place, fault, note
from rushlight._tools.check.places import described, is_refusal, raised_at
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


def absence(bench: Bench) -> Outcome | None:
    """Why there is no backward to look at."""
    if not bench.variables or not bench.compared(bench.traced):
        return note("no output has a gradient by any input")
    if bench.backward_error is not None:
        return note("not checked, since it has no backward that runs")
    return None


def obstacle(bench: Bench) -> Outcome | None:
    """Why no derivative can be compared with anything."""
    return absence(bench) or (None if bench.is_repeatable else UNREPEATABLE)


def judged(
    bench: Bench,
    evaluate: Callable[[Point], list[Array]],
    pull: Callable[[Point, list[Array]], list[Array | None]],
    point: Point,
    is_first_order: bool,
) -> Trial:
    """At the best precision at which anything can be told."""
    variables = [at for at, each in enumerate(point) if each.size]
    allowed, precisions = _method_error(bench, is_first_order), bench.precisions
    most_groups = 1 if bench.is_costly else _MOST_GROUPS
    if allowed == _SOLVER_ERROR:  # a short step would measure how the solver chooses its own
        most_groups, precisions = 1, precisions[-1:]
    for precision in precisions:
        comparison = Comparison(evaluate, pull, precision, bench.noise, is_first_order)
        comparison.grain = precision.epsilon * bench.largest_value
        trial = comparison.judge(point, variables, most_groups)
        if trial.verdict is not Verdict.UNSURE:
            break
    if trial.verdict is not Verdict.WRONG:
        return trial
    is_close = precision.tolerance < allowed and trial.error < 10 * allowed
    if is_close and (error := comparison.typical_error(trial)) <= allowed:
        return Trial(Verdict.APPROXIMATE, error=error)
    return comparison.narrowed(trial) if is_first_order else trial


def _method_error(bench: Bench, is_first_order: bool) -> float:
    """An iterative method has the gradient of the exact solution, which it only approaches."""
    trace = bench.trace
    if not bench.subject.is_function and not bench.traced.inner_ends:
        return _FORMULA_ERROR
    if is_first_order and max(trace.inner_passes.values(), default=0) > 1:
        return _SOLVER_ERROR
    working = {step.place for step in trace.steps if step.varies}
    files = {read.place.file for read in trace.reads if read.origin.varies}  # which go on in NumPy
    lines = (each for phase in ("forward", "backward", "") for each in trace.lines[phase].items())
    loops = any(count > 2 and (at in working or at.file in files) for at, count in lines)
    return _ITERATION_ERROR if loops else _FORMULA_ERROR


def outcome_of(trial: Trial) -> Outcome:
    """Of a trial that is not wrong."""
    if trial.verdict is Verdict.APPROXIMATE:
        return note(f"off by about {trial.error:.2%}, which is taken for the error of its method")
    return Outcome() if trial.verdict is Verdict.RIGHT else _UNSURE


def arrays_of(tensors: Sequence[Tensor | None]) -> list[Array | None]:
    return [None if each is None else array_of(each) for each in tensors]


def probe(bench: Bench) -> Outcome:
    if bench.backward_error is not None:
        return _failure(bench, bench.traced, bench.backward_error)
    if (outcome := obstacle(bench)) is not None:
        return outcome

    def evaluate(point: Point) -> list[Array]:
        return list(map(array_of, bench.compared(bench.run(bench.precise, point))))

    def pull(point: Point, weights: list[Array]) -> list[Array | None]:
        run = bench.run(bench.precise, point)
        pairs = zip(bench.compared(run), weights, strict=True)
        return arrays_of(run.pull([(y, tensor_like(y, weight)) for y, weight in pairs]))

    trial = judged(bench, evaluate, pull, bench.point, is_first_order=True)
    if trial.verdict is Verdict.WRONG:
        return _blame(bench, trial)
    return _with_unused_outputs(bench) or outcome_of(trial)


def _failure(bench: Bench, run: Run, error: Exception, when: str = "") -> Outcome:
    if is_refusal(error) or bench.is_guessing:
        return note(f"backward{when} raises {described(error)}")
    has_returned = "backward" in run.rules and run.rules["backward"].end is not None
    place = run.end_of("backward") if has_returned else raised_at(error) or run.end_of("backward")
    fix = "Return one gradient, of its input's shape, or None for each argument of forward."
    if when:
        fix = "Allow for None among the gradients, or drop ctx.set_materialize_grads(False)."
    elif not has_returned:
        fix = "Make this line work for any gradient of the output's shape and dtype."
    return fault(f"backward{when} raises {described(error)}", place, fix)


def _with_unused_outputs(bench: Bench) -> Outcome | None:
    count = len(bench.seeds(bench.traced)) if bench.subject.is_function else 0
    for position in range(min(count, _MOST_SINGLE_OUTPUTS) if count > 1 else 0):
        run = bench.run(bench.precise, trace=Trace())
        try:
            run.pull([bench.seeds(run)[position]])
        except Exception as error:
            if position:  # the other outputs may be there only to be saved
                return note(f"backward needs a gradient for output 0: {described(error)}")
            return _failure(bench, run, error, ", when only the first output is used,")
    return None


def _blame(bench: Bench, trial: Trial) -> Outcome:
    variable = bench.variables[trial.group[0]]
    message = (
        f"the gradient of {bench.name_of(variable)} gives a slope of {trial.found:.6g} "
        f"where finite differences give {trial.expected:.6g}"
    )
    if not bench.subject.is_function:

        def attempt(trace: Trace) -> tuple[Run, list[Tensor]]:
            run = bench.run(bench.precise, trial.point, trace=trace)
            return run, bench.compared(run)

        if (cut := find_cut(bench, attempt, "")) is not None:
            return fault(f"{message}: {cut.cause}", cut.place, f"{cut.fix}, {_OR_ACCEPT}")
        place = bench.traced.end_of("forward")
        return fault(message, place, f"Remove what alters the gradient, {_OR_ACCEPT}")
    run = bench.whole_run(bench.precise, trial.point, trace=(trace := Trace()))
    returned, position = run.rules["backward"].returned, bench.position_of(variable)
    gradient = None if position is None else returned[position]
    origin, place = trace.origin(gradient), run.end_of("backward")
    if trial.is_swapped:
        return fault(message, place, "Return the gradients in the order of forward's arguments.")
    if gradient is None:
        message = f"backward returns None for {bench.name_of(variable)}, which needs a gradient"
        return fault(message, place, f"Return its gradient, {_OR_ACCEPT}")
    if origin is not None and origin.phase == "backward":
        place = origin.place
    if (draw := _new_draw(trace)) is not None:
        fix = f"Save what forward drew and use that in backward, {_OR_ACCEPT}"
        return fault(f"{message}, since backward draws its own random numbers", draw, fix)
    return fault(message, place, f"Correct the formula that this line ends, {_OR_ACCEPT}")


def _new_draw(trace: Trace) -> Place | None:
    """A draw of backward that does not repeat one of forward, as it would from a saved seed."""
    draws = [(step, array_of(step.result).tobytes()) for step in trace.steps if step.is_random]
    known = {values for step, values in draws if step.phase == "forward"}
    return next((step.place for step, values in draws if values not in known), None)
