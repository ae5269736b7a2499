"""Transforms along one dimension, and the frequencies of their results."""

from __future__ import annotations

import operator
from typing import Any, Unpack

from rushlight.core import dtypes
from rushlight.core.dispatch import call
from rushlight.core.geometry import replaced, wrap_dim
from rushlight.core.tensor_base import Tensor
from rushlight.operators._support import cast, into, respelled, spec_of
from rushlight.operators.creation import Options, arange, finished, requested, shaped
from rushlight.primitives import fourier

# The power of the length by which each `norm` divides the forward transform.
_FORWARD_POWERS = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}


def _signal(input: Tensor, dim: int) -> tuple[Tensor, int]:
    spec = spec_of(input)
    dtype = dtypes.to_floating(spec.dtype)
    if dtypes.for_arithmetic(dtype) is not dtype:
        raise RuntimeError(f"a Fourier transform needs single or double precision, not {dtype}")
    if not spec.ndim:
        raise IndexError("a Fourier transform needs a tensor with at least one dimension")
    return cast(input, dtype), wrap_dim(dim, spec.ndim)


def _length(n: int | None, default: int) -> int:
    length = default if n is None else operator.index(n)
    if length < 1:
        raise RuntimeError(f"a Fourier transform needs at least one point, not {length}")
    return length


def _resized(x: Tensor, dim: int, length: int) -> Tensor:
    """Cut short, or padded with zeros."""
    if length <= x.shape[dim]:
        return x.narrow(dim, 0, length)
    return x.new_zeros(replaced(x.shape, dim, length)).slice_scatter(x, dim, 0, x.shape[dim])


def _normalised(result: Tensor, length: int, norm: str | None, inverse: bool) -> Tensor:
    if norm not in _FORWARD_POWERS:
        raise RuntimeError(f"norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    power = 1 - _FORWARD_POWERS[norm] if inverse else _FORWARD_POWERS[norm]
    return result * length**-power if power else result


def _complex(input: Tensor, n: int | None, dim: int, norm: str | None, inverse: bool) -> Tensor:
    x, dim = _signal(input, dim)
    length = _length(n, x.shape[dim])
    x = cast(_resized(x, dim, length), x.dtype.to_complex())
    return _normalised(call(fourier.transform, x, dim, inverse), length, norm, inverse)


def fft(
    input: Tensor,
    n: int | None = None,
    dim: int = -1,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
    **aliases: Any,
) -> Tensor:
    """The Fourier transform along `dim`, of the input cut or padded to `n` points."""
    if aliases:
        return respelled(fft, aliases, input, n, dim=dim, norm=norm, out=out)
    return into(out, _complex(input, n, dim, norm, inverse=False))


def ifft(
    input: Tensor,
    n: int | None = None,
    dim: int = -1,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
    **aliases: Any,
) -> Tensor:
    """The inverse of `fft`."""
    if aliases:
        return respelled(ifft, aliases, input, n, dim=dim, norm=norm, out=out)
    return into(out, _complex(input, n, dim, norm, inverse=True))


def rfft(
    input: Tensor,
    n: int | None = None,
    dim: int = -1,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
    **aliases: Any,
) -> Tensor:
    """The Fourier transform of a real input, without the negative frequencies."""
    if aliases:
        return respelled(rfft, aliases, input, n, dim=dim, norm=norm, out=out)
    x, dim = _signal(input, dim)
    if x.is_complex():
        raise RuntimeError(f"rfft needs a real tensor, not {x.dtype}; use fft")
    length = _length(n, x.shape[dim])
    spectrum = call(fourier.from_real, _resized(x, dim, length), dim)
    return into(out, _normalised(spectrum, length, norm, inverse=False))


def irfft(
    input: Tensor,
    n: int | None = None,
    dim: int = -1,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
    **aliases: Any,
) -> Tensor:
    """The inverse of `rfft`, with `n` points: an even number, unless it is given."""
    if aliases:
        return respelled(irfft, aliases, input, n, dim=dim, norm=norm, out=out)
    x, dim = _signal(input, dim)
    length = _length(n, 2 * (x.shape[dim] - 1))
    spectrum = cast(_resized(x, dim, length // 2 + 1), x.dtype.to_complex())
    signal = call(fourier.to_real, spectrum, dim, length)
    return into(out, _normalised(signal, length, norm, inverse=True))


def _frequencies(cycles: Tensor, duration: float, options: Options) -> Tensor:
    dtype = requested(shaped((), ()), options).dtype
    if not dtype._differentiable:
        raise RuntimeError(f"frequencies need a floating or complex dtype, not {dtype}")
    return finished(cast(cycles, dtype) / duration, options)


def fftfreq(n: int, d: float = 1.0, **options: Unpack[Options]) -> Tensor:
    """The frequency of each element that `fft` gives for `n` points, `d` apart."""
    return _frequencies((arange(n) + n // 2) % n - n // 2, n * d, options)


def rfftfreq(n: int, d: float = 1.0, **options: Unpack[Options]) -> Tensor:
    """The frequency of each element that `rfft` gives for `n` points, `d` apart."""
    return _frequencies(arange(n // 2 + 1), n * d, options)
