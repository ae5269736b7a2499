"""Keeping `channels_last`, for operators whose kernels give contiguous results.

Such an operator copies its result into the format, and its input's gradient too. Contiguous
tensors pay only for the question.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeVar, cast

from rushlight._core.dispatch import call
from rushlight._core.layouts import channels_last, channels_last_3d, spec_in_format
from rushlight._core.spec import Spec
from rushlight._core.state import state
from rushlight._core.tensor import Tensor
from rushlight._primitives import copies, views

F = TypeVar("F", bound=Callable[..., object])

CHANNELS_LAST = {4: channels_last, 5: channels_last_3d}


def has_channels_last(spec: Spec) -> bool:
    """Whether the strides follow that order, with or without gaps, and do not leave it open."""
    strides = spec.strides
    if spec.ndim not in CHANNELS_LAST or not strides[-1] >= strides[1] > 0 or not spec.numel:
        return False
    reach = 0
    for dim in (1, *range(spec.ndim - 1, 1, -1)):
        if strides[dim] < reach:
            return False
        reach = strides[dim] * spec.shape[dim]
    return strides[1] != reach <= strides[0]


def in_channels_last(x: Tensor) -> Tensor:
    """`x` with exactly the strides of the format; itself if it has them."""
    spec = spec_in_format(x._spec_, CHANNELS_LAST[x._spec_.ndim])
    return x if spec.strides == x._spec_.strides else call(copies.convert, x, spec)


_formatting_view = views.view.variant("formatting_view", lambda g: in_channels_last(g))


def with_channels_last_gradient(x: Tensor) -> Tensor:
    """A view of all of `x`, whose gradient has the format."""
    return call(_formatting_view, x, x._spec_.shape) if state.grad_enabled else x


def keeps_channels_last(*ndims: int) -> Callable[[F], F]:
    """Decorate an operator whose results follow an `input` with one of these numbers of dims."""

    def decorate(operator: F) -> F:
        @functools.wraps(operator)
        def keeping(input: Tensor, *args: object, **kwargs: object) -> object:
            spec = input._spec_ if isinstance(input, Tensor) else None
            if spec is None or spec.ndim not in ndims or not has_channels_last(spec):
                return operator(input, *args, **kwargs)
            result = operator(with_channels_last_gradient(input), *args, **kwargs)
            if isinstance(result, tuple):
                return tuple(map(in_channels_last, result))
            return in_channels_last(cast(Tensor, result))

        return cast(F, keeping)

    return decorate
