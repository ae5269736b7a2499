"""Windows of `M` points: symmetric for filter design, or with `sym=False` periodic for spectra."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Unpack

from rushlight._core import dtypes, layouts
from rushlight._core.missing import missing_name
from rushlight._core.tensor import Tensor
from rushlight._ops import spectral
from rushlight._ops.creation import Options

__all__ = [
    "bartlett", "blackman", "cosine", "exponential", "gaussian", "general_cosine",
    "general_hamming", "hamming", "hann", "kaiser", "nuttall",
]  # fmt: skip

_NUTTALL = (0.3635819, 0.4891775, 0.1365995, 0.0106411)


def _window(shape: spectral.WindowShape, length: int, sym: bool, options: Options) -> Tensor:
    dtype = options.get("dtype") or dtypes.default.floating
    if length < 0:
        raise ValueError(f"a window needs a length of 0 or more, not M={length}")
    if dtype not in (dtypes.float32, dtypes.float64):
        raise ValueError(f"these windows are float32 or float64, not {dtype}")
    if options.get("layout") not in (None, layouts.strided):
        raise ValueError(f"a window is a strided tensor, not {options['layout']}")
    return spectral.make_window(shape, length, not sym, options)


def bartlett(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """A triangle."""
    return _window(spectral.triangle_shape, M, sym, options)


def blackman(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """Blackman's sum of three cosines."""
    return general_cosine(M, a=spectral.BLACKMAN, sym=sym, **options)


def cosine(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """Half a period of the sine."""
    return _window(lambda n, span: (math.pi * (n + 0.5) / (span + 1)).sin(), M, sym, options)


def exponential(
    M: int,
    *,
    center: float | None = None,
    tau: float = 1.0,
    sym: bool = True,
    **options: Unpack[Options],
) -> Tensor:
    """`exp(-|n - center| / tau)`, by default around the middle."""
    if tau <= 0:
        raise ValueError(f"an exponential window needs a positive tau, not {tau}")
    if sym and center is not None:
        raise ValueError("a symmetric window has its center in the middle; pass sym=False")

    def shape(n: Tensor, span: int) -> Tensor:
        return (-(n - (span / 2 if center is None else center)).abs() / tau).exp()

    return _window(shape, M, sym, options)


def gaussian(M: int, *, std: float = 1.0, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """A bell curve, with a standard deviation of `std` points."""
    if std <= 0:
        raise ValueError(f"a Gaussian window needs a positive std, not {std}")
    return _window(lambda n, span: (-((n - span / 2) / std).square() / 2).exp(), M, sym, options)


def general_cosine(
    M: int, *, a: Iterable[float], sym: bool = True, **options: Unpack[Options]
) -> Tensor:
    """A sum of cosines of rising order and alternating sign, with the weights `a`."""
    weights = tuple(a)
    if not weights:
        raise ValueError("a sum of cosines needs at least one weight in a")
    return _window(spectral.cosine_sum_shape(weights), M, sym, options)


def general_hamming(
    M: int, *, alpha: float = 0.54, sym: bool = True, **options: Unpack[Options]
) -> Tensor:
    """`alpha` less `1 - alpha` times one period of the cosine."""
    return general_cosine(M, a=(alpha, 1 - alpha), sym=sym, **options)


def hamming(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """`general_hamming` with an alpha of 0.54."""
    return general_hamming(M, sym=sym, **options)


def hann(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """A raised cosine."""
    return general_hamming(M, alpha=0.5, sym=sym, **options)


def kaiser(M: int, *, beta: float = 12.0, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """Kaiser's window, which is narrower for a larger `beta`."""
    if beta < 0:
        raise ValueError(f"a Kaiser window needs a beta of 0 or more, not {beta}")
    return _window(spectral.kaiser_shape(beta), M, sym, options)


def nuttall(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """Nuttall's sum of four cosines, which has very low side lobes."""
    return general_cosine(M, a=_NUTTALL, sym=sym, **options)


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
