"""Short-time Fourier transforms, and window functions, whose shapes `signal.windows` shares."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Unpack

from rushlight._core import dtypes, marks, symbolic
from rushlight._core.dispatch import call
from rushlight._core.geometry import replaced
from rushlight._core.tensor import Tensor
from rushlight._ops._support import cast, require_one_device, spec_of, with_dense_gradient
from rushlight._ops.creation import Options, apply_options, default_spec, requested_spec
from rushlight._primitives import bessel, copies, fourier, views
from rushlight._primitives.zero_gradients import with_connected_gradient

__operators__ = marks.Operators.FOLDED

__all__ = [
    "bartlett_window", "blackman_window", "hamming_window", "hann_window", "istft", "kaiser_window",
    "stft",
]  # fmt: skip


# Short-time Fourier transforms

_LEAST_ENVELOPE = 1e-11


def zero_padded(x: Tensor, dim: int, before: int, after: int) -> Tensor:
    if not before and not after:
        return x
    dim, length = dim % x.ndim, x.shape[dim]
    zeros = x.new_zeros(replaced(x.shape, dim, before + length + after))
    return zeros.slice_scatter(x, dim, before, before + length)


def _padded(x: Tensor, margin: int, mode: str) -> Tensor:
    """The signal with `margin` more points at each end."""
    length = x.shape[-1]
    if mode == "constant":
        return zero_padded(x, -1, margin, margin)
    reach = {"reflect": length - 1, "circular": length, "replicate": margin if length else -1}
    if mode not in reach:
        raise NotImplementedError(f"pad_mode is 'constant' or one of {list(reach)}, not {mode!r}")
    if margin > reach[mode]:
        raise RuntimeError(f"{length} points are too few to pad by {margin} in mode {mode!r}")
    if mode == "reflect":
        before = x.narrow(-1, 1, margin).flip(-1)
        after = x.narrow(-1, length - 1 - margin, margin).flip(-1)
    elif mode == "circular":
        before, after = x.narrow(-1, length - margin, margin), x.narrow(-1, 0, margin)
    else:
        before, after = (x.narrow(-1, end, 1).expand(*x.shape[:-1], margin) for end in (0, -1))
    return call(copies.cat, before, x, after, x.ndim - 1)


def _framing(
    name: str, n_fft: int, hop_length: int | None, win_length: int | None, window: Tensor | None
) -> tuple[int, int]:
    hop = n_fft // 4 if hop_length is None else operator.index(hop_length)
    width = n_fft if win_length is None else operator.index(win_length)
    if hop < 1 or not 0 < width <= operator.index(n_fft):
        raise RuntimeError(
            f"{name} needs hop_length > 0 and 0 < win_length <= n_fft, not hop_length={hop}, "
            f"win_length={width} and n_fft={n_fft}"
        )
    if window is not None and spec_of(window).shape != (width,):
        raise RuntimeError(
            f"{name} needs a window of win_length={width} points, not {window._spec_}"
        )
    return hop, width


def _centred(x: Tensor, spare: int) -> Tensor:
    """`x` in the middle of `spare` zeros, along its last dimension."""
    return zero_padded(x, -1, spare // 2, spare - spare // 2)


def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    """The spectra of overlapping frames of a signal or a batch: (batch, frequency, frame)."""
    spec = spec_of(input)
    if spec.ndim not in (1, 2) or not spec.dtype._differentiable:
        raise RuntimeError(f"stft needs a floating or complex tensor of 1 or 2 dims, not {spec}")
    hop, width = _framing("stft", n_fft, hop_length, win_length, window)
    require_one_device("stft", input=input, window=window)
    dtype = spec.dtype if window is None else dtypes.promote_types(spec.dtype, window.dtype)
    if dtypes.for_arithmetic(dtype) is not dtype:
        raise RuntimeError(f"stft needs single or double precision, not {dtype}")
    if return_complex is None and not dtype.is_complex:
        raise RuntimeError("stft of a real signal needs return_complex, which should be True")
    if onesided and dtype.is_complex:
        raise RuntimeError("stft cannot be onesided for a complex signal or window")
    if center and align_to_window is not None:
        raise RuntimeError("stft takes align_to_window only with center=False")

    if center:
        input = _padded(with_connected_gradient(input), n_fft // 2, pad_mode)
    if n_fft > input.shape[-1]:
        raise RuntimeError(f"stft needs at least n_fft={n_fft} points, not {input.shape[-1]}")
    if align_to_window:
        input = _centred(input, n_fft - width)
    frames = input.unfold(-1, n_fft, hop)
    frames = frames * _centred(input.new_ones(width) if window is None else window, n_fft - width)
    last = frames.ndim - 1
    if dtype.is_complex or (onesided is not None and not onesided):
        spectra = call(fourier.transform, cast(frames, dtype.to_complex()), last, False)
    else:
        spectra = call(fourier.from_real, frames, last)
    spectra = (spectra / math.sqrt(n_fft) if normalized else spectra).mT
    is_complex = return_complex is None or return_complex
    return spectra if is_complex else call(views.view_as_real, spectra)


def _overlap_added(frames: Tensor, hop: int) -> Tensor:
    """The sum of frames that start `hop` apart: from (..., frame, point) to (..., time)."""
    count, width = frames.shape[-2:]
    parts = -(-width // hop)
    blocks = zero_padded(frames, -1, 0, parts * hop - width).unflatten(-1, (parts, hop))
    # Reading rows back one block shorter than they were laid out delays each by one more block.
    rows = zero_padded(blocks.transpose(-3, -2), -2, 0, parts).flatten(-3)
    row = (count + parts - 1) * hop
    total = rows.narrow(-1, 0, parts * row).unflatten(-1, (parts, row)).sum(-2)
    return total.narrow(-1, 0, width + hop * (count - 1))


def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """The inverse of `stft`, cut or padded with zeros to `length` points."""
    spec = spec_of(input)
    if spec.ndim not in (2, 3) or not spec.dtype.is_complex or not spec.numel:
        raise RuntimeError(f"istft needs a non-empty complex tensor of 2 or 3 dims, not {spec}")
    hop, width = _framing("istft", n_fft, hop_length, win_length, window)
    require_one_device("istft", input=input, window=window)
    bins, count = spec.shape[-2:]
    onesided = bins != n_fft if onesided is None else onesided
    if bins != (expected := n_fft // 2 + 1 if onesided else n_fft):
        raise RuntimeError(f"istft needs {expected} frequencies for n_fft={n_fft}, not {bins}")
    if hop > width:
        raise RuntimeError(f"istft cannot fill the gaps of hop_length={hop} > win_length={width}")
    if return_complex and onesided:
        raise RuntimeError("istft of a onesided input is real, so return_complex must be False")
    if not return_complex and window is not None and window.is_complex():
        raise RuntimeError("istft with a complex window needs return_complex=True")
    if length is not None and symbolic.index(length) < 1:
        raise RuntimeError(f"istft needs a positive length, not {length}")

    input, last = with_dense_gradient(input), spec.ndim - 1
    if return_complex:
        frames = call(fourier.transform, input.mT, last, True)
    else:
        frames = call(fourier.to_real, input.mT.narrow(-1, 0, n_fft // 2 + 1), last, n_fft)
    if window is None:
        window = input.new_ones(width, dtype=spec.dtype.to_real())
    window = _centred(window, n_fft - width)
    signal = _overlap_added(frames * (window / (math.sqrt(n_fft) if normalized else n_fft)), hop)
    envelope = _overlap_added(window.square().expand(count, n_fft), hop)
    start = n_fft // 2 if center else 0
    available = signal.shape[-1] - start
    length = available - start if length is None else length
    kept = min(length, available)
    signal, envelope = signal.narrow(-1, start, kept), envelope.narrow(-1, start, kept)
    copies.check(
        ~(envelope.abs() < _LEAST_ENVELOPE),
        RuntimeError,
        "istft cannot recover a point at which every window that covers it is 0",
    )
    return zero_padded(signal / envelope, -1, 0, length - kept)


# Windows

# Takes the positions, in double precision, and the position of a symmetric window's last point.
WindowShape = Callable[[Tensor, int], Tensor]
BLACKMAN = (0.42, 0.5, 0.08)


def make_window(shape: WindowShape, length: int, periodic: bool, options: Options) -> Tensor:
    """Sample a shape. A periodic window is the symmetric one of `length + 1`, without its end."""
    if symbolic.index(length) < 0:
        raise RuntimeError(f"a window needs a length of 0 or more, not {length}")
    spec = requested_spec(default_spec((), ()), options)
    if not spec.dtype.is_floating_point:
        raise RuntimeError(f"a window needs a floating dtype, not {spec.dtype}")
    positions = cast(call(copies.arange, length, spec.device), dtypes.float64)
    span = length if periodic and length > 1 else length - 1
    return apply_options(cast(shape(positions, span), spec.dtype), options)


def _on_unit_interval(profile: Callable[[Tensor], Tensor]) -> WindowShape:
    """The shape of a function on the range from 0 to 1. A window of one point is 1."""
    return lambda positions, span: profile(positions / span) if span else positions + 1


def cosine_sum_shape(weights: Sequence[float]) -> WindowShape:
    def profile(x: Tensor) -> Tensor:
        terms = (
            (-1) ** order * weight * (math.tau * order * x).cos()
            for order, weight in enumerate(weights)
        )
        return sum(terms, x.new_zeros(x.shape))

    return _on_unit_interval(profile)


def kaiser_shape(beta: float) -> WindowShape:
    def profile(x: Tensor) -> Tensor:
        # The scaled Bessel function does not overflow for a large beta.
        peak = x.new_full((), abs(beta))
        height = peak * (1 - (2 * x - 1).square()).sqrt()
        ratio = bessel.scaled_i(height, 0) / bessel.scaled_i(peak, 0)
        return ratio * (height - peak).exp()

    return _on_unit_interval(profile)


@_on_unit_interval
def triangle_shape(x: Tensor) -> Tensor:
    return 1 - (2 * x - 1).abs()


def bartlett_window(
    window_length: int, periodic: bool = True, **options: Unpack[Options]
) -> Tensor:
    """A triangular window."""
    return make_window(triangle_shape, window_length, periodic, options)


def blackman_window(
    window_length: int, periodic: bool = True, **options: Unpack[Options]
) -> Tensor:
    """Blackman's window, a sum of three cosines."""
    return make_window(cosine_sum_shape(BLACKMAN), window_length, periodic, options)


def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    **options: Unpack[Options],
) -> Tensor:
    """Hamming's window: `alpha` less `beta` times one period of the cosine."""
    return make_window(cosine_sum_shape((alpha, beta)), window_length, periodic, options)


def hann_window(window_length: int, periodic: bool = True, **options: Unpack[Options]) -> Tensor:
    """Hann's window, a raised cosine."""
    return make_window(cosine_sum_shape((0.5, 0.5)), window_length, periodic, options)


def kaiser_window(
    window_length: int, periodic: bool = True, beta: float = 12.0, **options: Unpack[Options]
) -> Tensor:
    """Kaiser's window, which is narrower for a larger `beta`."""
    return make_window(kaiser_shape(beta), window_length, periodic, options)
