"""Discrete Fourier transforms along one dimension, without any normalisation."""

from __future__ import annotations

import importlib

import numpy as np

from rushlight._backends import tuning
from rushlight._core.dispatch import call
from rushlight._core.geometry import replaced
from rushlight._core.spec import Spec
from rushlight._core.tensor import Array, Tensor
from rushlight._core.threads import threads
from rushlight._primitives import copies, views
from rushlight._primitives.batching import along
from rushlight._primitives.families import General
from rushlight._primitives.pointwise import select


def _result(x: Spec, dim: int, length: int, is_real: bool = False) -> Spec:
    dtype = x.dtype.to_real() if is_real else x.dtype.to_complex()
    return x.fresh(replaced(x.shape, dim, length), dtype)


def _fft(name: str, x: Array, **options: object) -> Array:
    """SciPy transforms several rows at once in its vectors, but takes long to import."""
    if x.size >= tuning.MIN_THREADED_FFT:
        options["workers"] = threads.count
    library = np.fft if x.size < tuning.MIN_SCIPY_FFT else importlib.import_module("scipy.fft")
    result: Array = getattr(library, name)(x, **options)
    return result


def _transform(x: Array, dim: int, inverse: bool) -> Array:
    return _fft("ifft", x, axis=dim, norm="forward") if inverse else _fft("fft", x, axis=dim)


def _scaled_within(spectrum: Tensor, dim: int, length: int, factor: float) -> Tensor:
    """Scaled at each frequency that is not its own mirror image."""
    parts = call(views.view_as_real, spectrum)
    frequency = call(copies.arange, length // 2 + 1, spectrum.device)
    is_own = ((frequency == 0) | (2 * frequency == length)).view(-1, *[1] * (spectrum.ndim - dim))
    return call(views.view_as_complex, select(is_own, parts, factor * parts).contiguous())


def _from_real_transpose(g: Tensor, x_spec: Spec, dim: int) -> Tensor:
    length = x_spec.shape[dim]
    return call(to_real, _scaled_within(g.resolve_conj(), dim, length, 0.5), dim, length)


def _to_real_transpose(g: Tensor, dim: int, length: int) -> Tensor:
    return _scaled_within(call(from_real, g, dim), dim, length, 2)


transform: General = General(
    "_fft_c2c",
    "x; dim, inverse",
    spec=lambda x, dim, inverse: x.fresh(),
    compute=_transform,
    derivatives=[lambda g, dim, inverse: call(transform, g, dim, not inverse)],
    batch=along("dim"),
    linearity="joint",
)
from_real: General = General(
    "_fft_r2c",
    "x; dim",
    spec=lambda x, dim: _result(x, dim, x.shape[dim] // 2 + 1),
    compute=lambda x, dim: _fft("rfft", x, axis=dim),
    derivatives=[_from_real_transpose],
    batch=along("dim"),
    linearity="joint",
)
# The operand has `length // 2 + 1` frequencies.
to_real: General = General(
    "_fft_c2r",
    "x; dim, length",
    spec=lambda x, dim, length: _result(x, dim, length, is_real=True),
    compute=lambda x, dim, length: _fft("irfft", x, n=length, axis=dim, norm="forward"),
    derivatives=[_to_real_transpose],
    batch=along("dim"),
    linearity="joint",
)
