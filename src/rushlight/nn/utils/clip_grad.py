"""Limiting gradients before an optimizer's step. `foreach` is a speed hint that has no effect."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from types import GeneratorType
from typing import TYPE_CHECKING, Any, cast

from rushlight import float64, tensor, zeros
from rushlight._core import deferral
from rushlight._core.kinds import is_composite
from rushlight._core.missing import missing_name
from rushlight._core.warn import warn
from rushlight._ops.linalg.norms import vector_norm
from rushlight._ops.manipulation import stack
from rushlight._primitives.copies import check
from rushlight._tensor import Tensor
from rushlight.autograd.grad_mode import no_grad

if TYPE_CHECKING:
    from rushlight._compiler.capture.function import Compiled

__all__ = [
    "clip_grad_norm",
    "clip_grad_norm_",
    "clip_grad_value_",
    "clip_grads_with_norm_",
    "get_total_norm",
]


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
    gradients, options = _gradients(parameters), (norm_type, error_if_nonfinite)
    if not (deferral.replays_updates() and isinstance(max_norm, (int, float))):
        return _clip(gradients, max_norm, *options)
    limit = tensor(max_norm, dtype=float64, device="cpu")  # so that it may change
    return cast(Tensor, _compiled_clip()((gradients, limit, *options), {}))


@functools.cache
def _compiled_clip() -> Compiled:
    from rushlight._compiler.capture.function import FOR_PARAMETERS, Compiled

    return Compiled(_clip, FOR_PARAMETERS)


def _clip(
    gradients: list[Tensor],
    max_norm: float | Tensor,
    norm_type: float | str,
    error_if_nonfinite: bool,
) -> Tensor:
    total = get_total_norm(gradients, norm_type, error_if_nonfinite)
    _scale_down(gradients, max_norm, total)
    return total


def clip_grad_norm(*args: Any, **kwargs: Any) -> Tensor:
    """The old name of `clip_grad_norm_`."""
    warn("clip_grad_norm is deprecated; use clip_grad_norm_", FutureWarning)
    return clip_grad_norm_(*args, **kwargs)


def get_total_norm(
    tensors: Tensor | Iterable[Tensor],
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of all the elements together, on the first tensor's device."""
    listed, order = [tensors] if isinstance(tensors, Tensor) else list(tensors), float(norm_type)
    if not listed:
        return zeros(())
    with no_grad():
        norms = [
            (each.norm(order) if is_composite(each) else vector_norm(each, order)).to(
                listed[0].device
            )
            for each in listed
        ]
        total = vector_norm(stack(norms), order)
        if error_if_nonfinite:
            message = "the gradients cannot be clipped, because their norm is infinite or NaN"
            check(total.isfinite(), RuntimeError, message)
    return total


def clip_grads_with_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    total_norm: Tensor,
    foreach: bool | None = None,
) -> None:
    """As `clip_grad_norm_`, for gradients whose joint norm is already known."""
    _scale_down(_gradients(parameters), max_norm, total_norm)


def _scale_down(gradients: list[Tensor], max_norm: float | Tensor, total: Tensor) -> None:
    with no_grad():
        factor = (max_norm / (total + 1e-6)).clamp_max(1)
        for gradient in gradients:
            gradient.mul_(factor.to(gradient.device))


def clip_grad_value_(
    parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None
) -> None:
    """Limit every element of the gradients to the range from `-clip_value` to `clip_value`."""
    with no_grad():
        for gradient in _gradients(parameters):
            gradient.clamp_(-clip_value, clip_value)


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
