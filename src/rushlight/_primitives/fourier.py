"""Discrete Fourier transforms along one dimension, without any normalisation."""

from __future__ import annotations

import numpy as np

from rushlight._core.dispatch import call
from rushlight._core.geometry import replaced
from rushlight._core.spec import Spec
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives import copies
from rushlight._primitives.batching import along
from rushlight._primitives.families import General
from rushlight._primitives.pointwise import select


def _result(x: Spec, dim: int, length: int, is_real: bool = False) -> Spec:
    dtype = x.dtype.to_real() if is_real else x.dtype.to_complex()
    return x.fresh(replaced(x.shape, dim, length), dtype)


def _transform(x: Array, dim: int, inverse: bool) -> Array:
    return np.fft.ifft(x, axis=dim, norm="forward") if inverse else np.fft.fft(x, axis=dim)


def _from_real_transpose(g: Tensor, x_spec: Spec, dim: int) -> Tensor:
    padded = g.new_zeros(x_spec.shape).slice_scatter(g, dim, 0, g.shape[dim])
    return call(transform, padded, dim, True).real


def _to_real_transpose(g: Tensor, dim: int, length: int) -> Tensor:
    """The spectrum of `g`, doubled at each frequency that is not its own mirror image."""
    spectrum = call(from_real, g, dim)
    frequency = call(copies.arange, length // 2 + 1, g.device).view(-1, *[1] * (g.ndim - dim - 1))
    return select(2 * frequency % length == 0, spectrum, 2 * spectrum)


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
    compute=lambda x, dim: np.fft.rfft(x, axis=dim),
    derivatives=[_from_real_transpose],
    batch=along("dim"),
    linearity="joint",
)
# The operand has `length // 2 + 1` frequencies.
to_real = General(
    "_fft_c2r",
    "x; dim, length",
    spec=lambda x, dim, length: _result(x, dim, length, is_real=True),
    compute=lambda x, dim, length: np.fft.irfft(x, length, dim, norm="forward"),
    derivatives=[_to_real_transpose],
    batch=along("dim"),
    linearity="joint",
)
