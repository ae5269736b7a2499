"""The `jvp` against the backward: for any tangent u and gradient v, <v, J u> = <Jᵀ v, u>."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from rushlight._core.state import state
from rushlight._core.tensor import Array, Tensor
from rushlight._tools.check.differences import direction_for, inner, norm
from rushlight._tools.check.errors import describe_error, excuse
from rushlight._tools.check.findings import OK, Location, Outcome, fault, note
from rushlight._tools.check.harness import Harness, array_of, tensor_like
from rushlight._tools.check.locations import raised_at
from rushlight._tools.check.probes.gradient import skip_note
from rushlight._tools.check.probes.mutation import WriteDetector
from rushlight._tools.check.proofs.evidence import Evidence
from rushlight._tools.check.runs import Run
from rushlight.autograd import forward_ad

_MOST_SINGLE_TANGENTS = 6


class _JvpRun:
    """One run in forward mode, in which only some variables have a tangent."""

    def __init__(self, harness: Harness, directions: dict[int, Array]) -> None:
        self._detector = WriteDetector(checks_each_line=False)

        def give_tangents(run: Run) -> None:
            assert state.dual is not None
            run.on_rule = self._protect
            for at, values in directions.items():
                tensor = harness.variables[at].tensor
                state.dual.give(tensor, tensor_like(tensor, values))

        with forward_ad.dual_level():
            assert state.dual is not None
            point, trace = harness.generic_point, self._detector.trace
            self.run = harness.run(harness.precise, point, trace=trace, prepare=give_tangents)
            self.outputs = [each for each in self.run.outputs if each.requires_grad]
            found = [state.dual.of(each) for each in self.outputs]
            self.tangents = [np.zeros(()) if each is None else array_of(each) for each in found]
        self.writes = [] if self.run.dirty else self._detector.written()

    def _protect(self, phase: str, given: Sequence[Any]) -> None:
        for each in given if phase == "jvp" else ():
            self._detector.protect(each, "a tangent")

    def location_of(self, output: int) -> Location:
        """The line that made the tangent of one of `outputs`."""
        returned = self.run.rules["jvp"].returned if "jvp" in self.run.rules else ()
        tensors = [each for each in returned if isinstance(each, Tensor)]
        is_known = len(tensors) == len(self.outputs)
        origin = self._detector.trace.origin(tensors[output]) if is_known else None
        return origin.loc if origin and origin.phase == "jvp" else self.run.end_of("jvp")


def probe(harness: Harness) -> Outcome:
    if harness.subject.is_function and not harness.subject.target._defines("jvp"):
        return note("it defines no jvp")
    if harness.context is not None:
        return note("it is right only together with the code that calls it")
    if (outcome := skip_note(harness)) is not None:
        return outcome
    everything = range(len(harness.variables))
    groups: list[Collection[int]] = [everything]
    groups += [[at] for at in everything[:_MOST_SINGLE_TANGENTS]] if len(everything) > 1 else []
    for group in groups:
        names = (harness.name_of(harness.variables[at]) for at in group)
        when = "" if group is everything else f" when only {next(names)} has a tangent"
        directions = {at: direction_for(harness.rng, harness.generic_point[at]) for at in group}
        if (outcome := _compare(harness, directions, when)).status != OK:
            return outcome
    zeros = {at: np.zeros_like(harness.point[at]) for at in everything}
    return _compare(harness, zeros, " when the tangents are zero")


def _compare(harness: Harness, directions: dict[int, Array], when: str) -> Outcome:
    fix = "Make jvp linear in every tangent, any of which may be zero"
    tangents = [directions.get(at) for at in range(len(harness.variables))]
    values = {"directions": tangents, "tolerance": harness.precisions[0].tolerance}
    evidence = Evidence("tangent", harness.precise, harness.generic_point, values)
    try:
        jvp = _JvpRun(harness, directions)
    except Exception as error:
        message = f"forward mode{when} raises {describe_error(error)}"
        loc = raised_at(error) or harness.subject.definition("jvp")
        fix += " or None, and return one tangent for each output."
        return excuse(error, message) or fault(message, loc, fix, evidence)
    if jvp.writes:
        loc = jvp.writes[0].loc or jvp.run.end_of("jvp")
        message = "jvp writes to a tangent, which may be shared, or a zero that cannot be written"
        return fault(message, loc, "Use the out-of-place form.", evidence)
    for output, tangent in enumerate(jvp.tangents):
        run = harness.run(harness.precise, harness.generic_point)
        seeds = harness.seeds(run)
        seeds = [(y, seed if at == output else seed * 0) for at, (y, seed) in enumerate(seeds)]
        weights = array_of(seeds[output][1])
        gradients = run.backward(seeds)
        terms = [
            (array_of(each).conj() * directions[at]).real
            for at, each in enumerate(gradients)
            if each is not None and at in directions
        ]
        expected = sum(float(each.sum()) for each in terms)
        found = inner(weights, np.broadcast_to(tangent, weights.shape))
        scale = max([norm(weights * tangent), *map(norm, terms)])
        precision = harness.precisions[0]
        allowed = precision.tolerance * scale + max(1e-9, precision.epsilon) * norm(weights)
        if not np.isfinite(expected) or (np.isfinite(found) and abs(found - expected) <= allowed):
            continue
        if harness.outcomes["gradient"].status != OK:
            if not _is_wrong(harness, directions, output, tangent):
                return note("jvp disagrees with backward, but agrees with finite differences")
            if not harness.subject.is_function:
                return note("it rests on a gradient that is not exact")
        message = f"jvp gives a slope of {found:.6g} where backward gives {expected:.6g}{when}"
        fix = fix if when else "Make jvp apply the Jacobian whose transpose backward applies"
        return fault(message, jvp.location_of(output), f"{fix}.", evidence)
    return Outcome()


def _is_wrong(harness: Harness, directions: dict[int, Array], output: int, tangent: Array) -> bool:
    step = harness.precisions[0].step

    def at(distance: float) -> Array:
        point = [
            np.asarray(x + distance * directions.get(i, 0))
            for i, x in enumerate(harness.generic_point)
        ]
        return array_of(harness.compared(harness.run(harness.precise, point))[output])

    slopes = (at(step) - at(-step)) / (2 * step)
    return not norm(slopes - tangent) <= 10 * harness.precisions[0].tolerance * norm(slopes)
