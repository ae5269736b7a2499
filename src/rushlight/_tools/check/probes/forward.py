"""The `jvp` against the backward: for any tangent u and gradient v, <v, J u> = <Jᵀ v, u>."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from rushlight._core.state import state
from rushlight._core.tensor import Array, Tensor
from rushlight._tools.check.bench import Bench, array_of, tensor_like
from rushlight._tools.check.differences import direction_for, inner, norm
from rushlight._tools.check.findings import OK, Outcome, Place, fault, note
from rushlight._tools.check.places import described, is_refusal, raised_at
from rushlight._tools.check.probes.gradient import obstacle
from rushlight._tools.check.probes.mutation import Guard
from rushlight._tools.check.runs import Run
from rushlight.autograd import forward_ad

_MOST_SINGLE_TANGENTS = 6


class _Push:
    """One run in forward mode, in which only some variables have a tangent."""

    def __init__(self, bench: Bench, directions: dict[int, Array]) -> None:
        self._guard = Guard(goes_by_line=False)

        def give_tangents(run: Run) -> None:
            run.on_rule = self._protect
            for at, values in directions.items():
                tensor = bench.variables[at].tensor
                state.dual.give(tensor, tensor_like(tensor, values))

        with forward_ad.dual_level():
            assert state.dual is not None
            point, trace = bench.generic_point, self._guard.trace
            self.run = bench.run(bench.precise, point, trace=trace, prepare=give_tangents)
            self.outputs = [each for each in self.run.outputs if each.requires_grad]
            found = [state.dual.of(each) for each in self.outputs]
            self.tangents = [np.zeros(()) if each is None else array_of(each) for each in found]
        self.writes = [] if self.run.dirty else self._guard.written()

    def _protect(self, phase: str, given: Sequence[Any]) -> None:
        for each in given if phase == "jvp" else ():
            self._guard.protect(each, "a tangent")

    def place_of(self, output: int) -> Place:
        """The line that made the tangent of one of `outputs`."""
        returned = self.run.rules["jvp"].returned if "jvp" in self.run.rules else ()
        tensors = [each for each in returned if isinstance(each, Tensor)]
        is_known = len(tensors) == len(self.outputs)
        origin = self._guard.trace.origin(tensors[output]) if is_known else None
        return origin.place if origin and origin.phase == "jvp" else self.run.end_of("jvp")


def probe(bench: Bench) -> Outcome:
    if bench.subject.is_function and not bench.subject.target._defines("jvp"):
        return note("it defines no jvp")
    if (outcome := obstacle(bench)) is not None:
        return outcome
    everything = range(len(bench.variables))
    groups: list[Collection[int]] = [everything]
    groups += [[at] for at in everything[:_MOST_SINGLE_TANGENTS]] if len(everything) > 1 else []
    for group in groups:
        names = (bench.name_of(bench.variables[at]) for at in group)
        when = "" if group is everything else f" when only {next(names)} has a tangent"
        directions = {at: direction_for(bench.noise, bench.generic_point[at]) for at in group}
        if (outcome := _compare(bench, directions, when)).status != OK:
            return outcome
    zeros = {at: np.zeros_like(bench.point[at]) for at in everything}
    return _compare(bench, zeros, " when the tangents are zero")


def _compare(bench: Bench, directions: dict[int, Array], when: str) -> Outcome:
    fix = "Make jvp linear in every tangent, any of which may be zero"
    try:
        push = _Push(bench, directions)
    except Exception as error:
        message = f"forward mode{when} raises {described(error)}"
        if is_refusal(error) or isinstance(error, NotImplementedError):
            return note(message)
        place = raised_at(error) or bench.subject.definition("jvp")
        return fault(message, place, f"{fix} or None, and return one tangent for each output.")
    if push.writes:
        place = push.writes[0].place or push.run.end_of("jvp")
        message = "jvp writes to a tangent, which may be shared, or a zero that cannot be written"
        return fault(message, place, "Use the out-of-place form.")
    for output, tangent in enumerate(push.tangents):
        run = bench.run(bench.precise, bench.generic_point)
        seeds = bench.seeds(run)
        seeds = [(y, seed if at == output else seed * 0) for at, (y, seed) in enumerate(seeds)]
        weights = array_of(seeds[output][1])
        gradients = run.pull(seeds)
        terms = [
            (array_of(each).conj() * directions[at]).real
            for at, each in enumerate(gradients)
            if each is not None and at in directions
        ]
        expected = sum(float(each.sum()) for each in terms)
        found = inner(weights, np.broadcast_to(tangent, weights.shape))
        scale = max([norm(weights * tangent), *map(norm, terms)])
        precision = bench.precisions[0]
        allowed = precision.tolerance * scale + max(1e-9, precision.epsilon) * norm(weights)
        if not np.isfinite(expected) or (np.isfinite(found) and abs(found - expected) <= allowed):
            continue
        if bench.outcomes["gradient"].status != OK and not when:
            if bench.is_faulty("gradient") and not _is_wrong(bench, directions, output, tangent):
                return note("jvp disagrees with backward, but agrees with finite differences")
            if not bench.subject.is_function:
                return note("not checked, since the gradient is not exact")
        message = f"jvp gives a slope of {found:.6g} where backward gives {expected:.6g}{when}"
        fix = fix if when else "Make jvp apply the Jacobian whose transpose backward applies"
        return fault(message, push.place_of(output), f"{fix}.")
    return Outcome()


def _is_wrong(bench: Bench, directions: dict[int, Array], output: int, tangent: Array) -> bool:
    step = bench.precisions[0].step

    def at(distance: float) -> Array:
        point = [
            np.asarray(x + distance * directions[i]) for i, x in enumerate(bench.generic_point)
        ]
        return array_of(bench.compared(bench.run(bench.precise, point))[output])

    slopes = (at(step) - at(-step)) / (2 * step)
    return norm(slopes - tangent) > 10 * bench.precisions[0].tolerance * norm(slopes)
