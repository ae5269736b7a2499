"""What `gradcheck` asks of forward mode."""

from __future__ import annotations

import functools

import numpy as np

from rushlight._core import marks
from rushlight._core.batching import Batch
from rushlight._core.kinds import ZERO
from rushlight._core.tensor import Array, Tensor
from rushlight.autograd._gradcheck_point import (
    GradcheckError,
    Point,
    Vectors,
    derivative_reals,
    from_reals,
)
from rushlight.autograd.forward_ad import dual_level, make_dual, unpack_dual

__calls__ = marks.Calls.FOR_THE_USER  # the function that it is given may be a public one


def _tangents(point: Point, given: dict[int, Tensor]) -> dict[int, Tensor | None]:
    """The tangent of each output. The inputs still require grad, for a function that needs it."""
    with dual_level():
        duals = {id(point.inputs[at]): make_dual(point.inputs[at], t) for at, t in given.items()}
        results = point.evaluate([duals.get(id(each), each) for each in point.arguments])
        return {at: unpack_dual(results[at]).tangent for at in point.outputs}


def _push(point: Point, given: dict[int, Tensor]) -> Vectors:
    return {at: derivative_reals(t, point.outputs[at]) for at, t in _tangents(point, given).items()}


def _with_zeros(point: Point, source: int, tangent: Tensor) -> dict[int, Tensor]:
    """A tangent for one input, wherever it is passed, and zeros for the others."""
    moving = point.inputs[source]
    return {at: tangent if x is moving else x.new_zeros(x.shape) for at, x in point.inputs.items()}


def _slopes(point: Point, source: int, direction: Array) -> Vectors:
    return _push(point, _with_zeros(point, source, from_reals(direction, point.inputs[source])))


def differing_projection(point: Point) -> tuple[int, int] | None:
    """An output and an input whose derivative is wrong in a random direction, if there are any."""
    for source, input in point.inputs.items():
        along = point.direction(input)
        slopes, differences = _slopes(point, source, along), point.differences(source, along)
        for at in slopes:
            if not point.are_close(slopes[at], differences[at], along.sum()).all():
                return at, source
    return None


def compare_jacobians(point: Point) -> None:
    point.compare(point.by_columns(functools.partial(_slopes, point)), "forward mode")


def try_a_batch(point: Point) -> None:
    for source, input in point.inputs.items():
        directions = np.stack([point.direction(input) for _ in range(2)])
        singly = [_slopes(point, source, row) for row in directions]
        level = Batch(len(directions), randomness="same")
        given = _with_zeros(point, source, level.wrap(from_reals(directions, input)))
        try:
            with level:
                samples = _tangents(point, given)
        except RuntimeError as error:
            raise GradcheckError(
                f"forward mode fails on a batch of tangents of input {source}, as under vmap; "
                f"mend that, or give check_batched_forward_grad=False. The error: {error}"
            ) from error
        for at, sample in samples.items():
            batch = derivative_reals(level.whole(sample), point.outputs[at], level.size)
            if not point.are_close(batch, [each[at] for each in singly]).all():
                raise GradcheckError(
                    f"forward mode gives output {at} other tangents for a batch of tangents of "
                    f"input {source} than for one at a time"
                )


def try_undefined(point: Point) -> None:
    """Give each input in turn no tangent, and a lazy zero. Both must act as dense zeros."""
    moving = {at: from_reals(point.direction(x), x) for at, x in point.inputs.items()}
    for source, input in point.inputs.items():
        others = {at: each for at, each in moving.items() if point.inputs[at] is not input}
        zeros = input.new_zeros(input.shape)
        expected = _push(point, others | {source: zeros})
        lazy = others | {source: ZERO.new(zeros._spec_)}
        for what, given in (("undefined (None)", others), ("a lazy zero", lazy)):
            try:
                found = _push(point, given)
            except Exception as error:
                raise GradcheckError(
                    f"forward mode fails when the tangent of input {source} is {what}; "
                    f"handle that, or give check_undefined_grad=False. The error: {error}"
                ) from error
            if not all(point.are_close(found[at], expected[at]).all() for at in found):
                raise GradcheckError(
                    f"forward mode does not treat a tangent of input {source} that is {what} "
                    "as zeros"
                )
