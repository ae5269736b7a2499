"""Window functions. `signals` publishes these, and `signal.windows` shares their shapes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Unpack

from rushlight._core import dtypes, symbolic
from rushlight._core.dispatch import call
from rushlight._core.tensor import Tensor
from rushlight._ops._support import cast
from rushlight._ops.creation import Options, finished, requested, shaped
from rushlight._primitives import bessel, copies

# Takes the positions, in double precision, and the position of a symmetric window's last point.
Shape = Callable[[Tensor, int], Tensor]

BLACKMAN = (0.42, 0.5, 0.08)


def window(shape: Shape, length: int, periodic: bool, options: Options) -> Tensor:
    """A periodic window is the symmetric one with a point more, less that last point."""
    if symbolic.index(length) < 0:
        raise RuntimeError(f"a window needs a length of 0 or more, not {length}")
    spec = requested(shaped((), ()), options)
    if not spec.dtype.is_floating_point:
        raise RuntimeError(f"a window needs a floating dtype, not {spec.dtype}")
    positions = cast(call(copies.arange, length, spec.device), dtypes.float64)
    span = length if periodic and length > 1 else length - 1
    return finished(cast(shape(positions, span), spec.dtype), options)


def _stretched(profile: Callable[[Tensor], Tensor]) -> Shape:
    """A function on the range from 0 to 1. A window of one point is 1."""
    return lambda positions, span: profile(positions / span) if span else positions + 1


def cosine_sum(weights: Sequence[float]) -> Shape:
    def profile(x: Tensor) -> Tensor:
        terms = (
            (-1) ** order * weight * (math.tau * order * x).cos()
            for order, weight in enumerate(weights)
        )
        return sum(terms, x.new_zeros(x.shape))

    return _stretched(profile)


def kaiser(beta: float) -> Shape:
    def profile(x: Tensor) -> Tensor:
        # The scaled Bessel function does not overflow for a large beta.
        peak = x.new_full((), abs(beta))
        height = peak * (1 - (2 * x - 1).square()).sqrt()
        ratio = call(bessel.scaled_i, height, 0) / call(bessel.scaled_i, peak, 0)
        return ratio * (height - peak).exp()

    return _stretched(profile)


@_stretched
def triangle(x: Tensor) -> Tensor:
    return 1 - (2 * x - 1).abs()


def bartlett_window(
    window_length: int, periodic: bool = True, **options: Unpack[Options]
) -> Tensor:
    """A triangular window."""
    return window(triangle, window_length, periodic, options)


def blackman_window(
    window_length: int, periodic: bool = True, **options: Unpack[Options]
) -> Tensor:
    """Blackman's window, a sum of three cosines."""
    return window(cosine_sum(BLACKMAN), window_length, periodic, options)


def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    **options: Unpack[Options],
) -> Tensor:
    """Hamming's window: `alpha` less `beta` times one period of the cosine."""
    return window(cosine_sum((alpha, beta)), window_length, periodic, options)


def hann_window(window_length: int, periodic: bool = True, **options: Unpack[Options]) -> Tensor:
    """Hann's window, a raised cosine."""
    return window(cosine_sum((0.5, 0.5)), window_length, periodic, options)


def kaiser_window(
    window_length: int, periodic: bool = True, beta: float = 12.0, **options: Unpack[Options]
) -> Tensor:
    """Kaiser's window, which is narrower for a larger `beta`."""
    return window(kaiser(beta), window_length, periodic, options)
