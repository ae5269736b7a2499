"""What `gradcheck` asks of reverse mode."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight._core import marks
from rushlight._core.tensor import Array, Tensor
from rushlight.autograd._engine import grad
from rushlight.autograd._gradcheck_point import (
    GradcheckError,
    Point,
    Vectors,
    derivative_reals,
    from_reals,
    real_size,
    unit_vectors,
)
from rushlight.autograd.function import Function

__calls__ = marks.Calls.FOR_THE_USER  # the function that it is given may be a public one


def _pull_back(point: Point, outputs: list[Tensor], seeds: list[Tensor], *batch: int) -> Vectors:
    """The gradient of each input, or a batch of them."""
    inputs = point.inputs
    gradients: Sequence[Tensor | None] = [None] * len(inputs)
    if any(output.requires_grad for output in outputs):
        options: dict[str, Any] = {"allow_unused": True, "is_grads_batched": bool(batch)}
        gradients = grad(outputs, inputs.values(), seeds, retain_graph=True, **options)
    pairs = zip(inputs, gradients, strict=True)
    return {at: derivative_reals(gradient, inputs[at], *batch) for at, gradient in pairs}


def _gradients(point: Point, output: Tensor, weights: Array) -> Vectors:
    """The gradients of a weighted sum of one output, which must be the same twice running."""
    first, second = (_pull_back(point, [output], [from_reals(weights, output)]) for _ in range(2))
    for at in point.inputs:
        if not np.allclose(first[at], second[at], 0, point.nondet_tol, equal_nan=True):
            raise GradcheckError(
                f"two backward passes gave different gradients for input {at}; if that is "
                f"expected, raise nondet_tol from {point.nondet_tol}"
            )
    return first


def differing_projection(point: Point) -> tuple[int, int] | None:
    """An output and an input whose derivative is wrong in random directions, if there are any."""
    weights = {at: point.direction(output) for at, output in point.outputs.items()}
    gradients = {at: _gradients(point, point.outputs[at], weights[at]) for at in weights}
    for source, input in point.inputs.items():
        along = point.direction(input)
        for at, slopes in point.differences(source, along).items():
            weight = along.sum() * weights[at].sum()
            if not point.are_close(gradients[at][source] @ along, weights[at] @ slopes, weight):
                return at, source
    return None


def compare_jacobians(point: Point) -> None:
    jacobians = {}
    for at, output in point.outputs.items():
        rows = [_gradients(point, output, unit) for unit in unit_vectors(output)]
        for source, input in point.inputs.items():
            shape = real_size(output), real_size(input)
            jacobians[at, source] = np.reshape([row[source] for row in rows], shape)
    point.compare(jacobians, "backward")


def try_zeros(point: Point) -> None:
    for at, output in point.outputs.items():
        gradients = _pull_back(point, [output], [output.new_zeros(output.shape)])
        if any(gradient.any() for gradient in gradients.values()):
            raise GradcheckError(f"backward of output {at} turns a gradient of 0 into another")


def try_a_batch(point: Point) -> None:
    for at, output in point.outputs.items():
        weights = np.stack([point.direction(output) for _ in range(2)])
        singly = [_pull_back(point, [output], [from_reals(row, output)]) for row in weights]
        try:
            batches = _pull_back(point, [output], [from_reals(weights, output)], len(weights))
        except RuntimeError as error:
            raise GradcheckError(
                f"backward of output {at} fails on a batch of gradients, as under vmap; mend "
                f"that, or give check_batched_grad=False. The error: {error}"
            ) from error
        for source, batch in batches.items():
            if not point.are_close(batch, [each[source] for each in singly]).all():
                raise GradcheckError(
                    f"backward of output {at} gives input {source} other gradients in a batch "
                    "than one at a time"
                )


class _Undefined(Function):
    """The identity, except that the gradient which it sends back is None."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        return tensor.clone()

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> None:
        return None


def try_undefined(point: Point) -> None:
    """Send None for each output in turn, with zeros for the others, and then for them all."""
    outputs = {at: each for at, each in point.outputs.items() if each.requires_grad}
    zeros = [output.new_zeros(output.shape) for output in outputs.values()]
    groups = [[at] for at in outputs] + ([list(outputs)] if len(outputs) > 1 else [])
    for group in groups:
        ends = [_Undefined.apply(out) if at in group else out for at, out in outputs.items()]
        chosen = f"output {group[0]}" if len(group) == 1 else "every output"
        try:
            gradients = _pull_back(point, ends, zeros)
        except Exception as error:
            raise GradcheckError(
                f"backward fails when the gradient of {chosen} is undefined (None); "
                "handle that, or give check_undefined_grad=False"
            ) from error
        if any(gradient.any() for gradient in gradients.values()):
            raise GradcheckError(
                f"backward does not treat an undefined gradient of {chosen} as zeros"
            )
