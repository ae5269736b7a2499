"""The derivative of the backward, by its inputs and its gradients, against finite differences."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rushlight._core.tensor import Array, Tensor
from rushlight._tools.check.detaches import find_detach
from rushlight._tools.check.differences import Verdict
from rushlight._tools.check.findings import OK, Location, Outcome, fault, note
from rushlight._tools.check.harness import Harness, Point, array_of, tensor_like
from rushlight._tools.check.locations import describe_error, is_unsupported, raised_at
from rushlight._tools.check.probes.gradient import arrays_of, check_slopes, outcome_of, skip_note
from rushlight._tools.check.runs import Run
from rushlight._tools.check.trace import Trace

_OR_DECLARE = ", or mark backward @once_differentiable."


class _Backward:
    """The backward as a function of a point that holds the variables and then the seeds."""

    def __init__(self, harness: Harness) -> None:
        self._harness, self._count = harness, len(harness.variables)
        self.point = [
            *harness.point,
            *(array_of(seed) for _, seed in harness.seeds(harness.traced)),
        ]

    def _start(self, point: Point, trace: Trace | None) -> tuple[Run, list[tuple[Tensor, Tensor]]]:
        run = self._harness.run(self._harness.precise, point[: self._count], trace=trace)
        outputs = [each for each in run.outputs if each.requires_grad]
        pairs = zip(outputs, point[self._count :], strict=True)
        return run, [(y, tensor_like(y, values)) for y, values in pairs]

    def evaluate(self, point: Point) -> list[Array]:
        run, seeds = self._start(point, None)
        pairs = zip(run.backward(seeds), point, strict=False)
        return [np.zeros_like(x) if each is None else array_of(each) for each, x in pairs]

    def with_graph(
        self, point: Point, trace: Trace | None = None
    ) -> tuple[Run, list[Tensor | None], list[Tensor]]:
        """The run, the gradients, and the leaves that they depend on."""
        run, seeds = self._start(point, trace)
        leaves = [*run.leaves, *(seed.requires_grad_() for _, seed in seeds)]
        return (
            run,
            run.backward([(y, seed.clone()) for y, seed in seeds], create_graph=True),
            leaves,
        )

    def twice(
        self, point: Point, weights: Sequence[Array], trace: Trace | None = None
    ) -> tuple[Run, list[Tensor | None]]:
        run, gradients, leaves = self.with_graph(point, trace)
        pairs = zip(gradients, weights, strict=True)
        seeds = [(each, tensor_like(each, weight)) for each, weight in pairs if each is not None]
        return run, run.grad(seeds, leaves)

    def backward(self, point: Point, weights: list[Array]) -> list[Array | None]:
        return arrays_of(self.twice(point, weights)[1])


def probe(harness: Harness) -> Outcome:
    if (outcome := skip_note(harness)) is not None:
        return outcome
    backward = _Backward(harness)
    ones = [np.ones_like(each) for each in harness.point]
    try:
        if backward.with_graph(backward.point)[0].is_once_differentiable:
            return note("backward is marked @once_differentiable")
        backward.twice(backward.point, ones)
    except Exception as error:
        return _failure(harness, error)
    trial = check_slopes(
        harness, backward.evaluate, backward.backward, backward.point, is_first_order=False
    )
    if trial.verdict is not Verdict.WRONG:
        return outcome_of(trial)
    if not harness.subject.is_function and harness.is_faulty("gradient"):
        return note("not checked, since the first derivative is wrong")

    def attempt(trace: Trace) -> tuple[Run, Sequence[Tensor | None]]:
        run, gradients, _ = backward.with_graph(trial.point, trace)
        if not harness.subject.is_function:
            return run, gradients
        returned, positions = (
            run.rules["backward"].returned,
            map(harness.position_of, harness.variables),
        )
        return run, [returned[each] for each in positions if each is not None]

    message = "second derivatives through it are wrong"
    detach = find_detach(harness, attempt, "backward" if harness.subject.is_function else "")
    if harness.is_faulty("mutation") and (
        not detach or detach.loc == harness.outcomes["mutation"].loc
    ):
        return note(f"{message}, through its write")
    if detach is not None:
        ending = _OR_DECLARE if harness.subject.is_function else "."
        return fault(f"{message}: {detach.cause}", detach.loc, detach.fix + ending)
    if harness.outcomes["gradient"].status != OK:
        return note("not checked, since it rests on a first derivative that is not exact")
    run = backward.twice(trial.point, ones, Trace())[0]
    if run.inner_ends:
        fix = "Correct this backward, which gives the second derivative" + _OR_DECLARE
        return fault(message, run.inner_ends[-1], fix)
    fix = "Compute the gradient from saved inputs and outputs, in tensor operations" + _OR_DECLARE
    return fault(message, run.end_of("backward"), fix)


def _failure(harness: Harness, error: Exception) -> Outcome:
    message = f"with create_graph=True it raises {describe_error(error)}"
    is_absent = is_unsupported(error) or isinstance(error, NotImplementedError)
    if is_absent or harness.is_faulty("mutation"):
        return note(message)
    loc = raised_at(error) or _last_write(harness) or harness.traced.end_of("backward")
    fix = "Write backward in out-of-place operations that autograd can follow" + _OR_DECLARE
    return fault(message, loc, fix)


def _last_write(harness: Harness) -> Location | None:
    """Backward's last write, which is the usual cause of an error from autograd itself."""
    writes = (x.loc for x in reversed(harness.ops) if x.is_write and x.phase == "backward")
    return next(writes, None)
