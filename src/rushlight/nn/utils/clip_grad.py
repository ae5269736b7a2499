"""Limiting gradients before an optimizer's step. `foreach` is a speed hint that has no effect."""

from __future__ import annotations

from collections.abc import Iterable
from types import GeneratorType

from rushlight._tensor import Tensor
from rushlight.autograd.grad_mode import no_grad
from rushlight.core.warn import warn
from rushlight.operators.copying import stack
from rushlight.operators.creation import zeros
from rushlight.operators.norms import vector_norm
from rushlight.primitives.copies import check

__all__ = ["clip_grad_norm_", "clip_grad_value_"]


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    listed = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    if not listed and isinstance(parameters, GeneratorType):
        warn("there is nothing to clip: the generator of parameters is empty or already used up")
    return [parameter.grad for parameter in listed if parameter.grad is not None]


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale the gradients down to a joint norm of at most `max_norm`. Returns the old norm."""
    gradients, order = _gradients(parameters), float(norm_type)
    if not gradients:
        return zeros(())
    with no_grad():
        home = gradients[0].device
        norms = [vector_norm(gradient, order).to(home) for gradient in gradients]
        total = vector_norm(stack(norms), order)
        if error_if_nonfinite:
            message = "the gradients cannot be clipped, because their norm is infinite or NaN"
            check(total.isfinite(), RuntimeError, message)
        factor = (max_norm / (total + 1e-6)).clamp_max(1)
        for gradient in gradients:
            gradient.mul_(factor.to(gradient.device))
    return total


def clip_grad_value_(
    parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None
) -> None:
    """Limit every element of the gradients to the range from `-clip_value` to `clip_value`."""
    with no_grad():
        for gradient in _gradients(parameters):
            gradient.clamp_(-clip_value, clip_value)
