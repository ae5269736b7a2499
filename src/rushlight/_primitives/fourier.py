"""Discrete Fourier transforms along one dimension, without any normalisation."""

from __future__ import annotations

import importlib
import math
from typing import Any

import numpy as np

from rushlight._backends import tuning
from rushlight._core.devices import CPU
from rushlight._core.dispatch import call
from rushlight._core.geometry import replaced
from rushlight._core.primitive import Plan, Rule
from rushlight._core.spec import Spec
from rushlight._core.symbolic import hint
from rushlight._core.tensor import Array, Tensor
from rushlight._core.threads import threads
from rushlight._primitives import copies, views
from rushlight._primitives.batching import along
from rushlight._primitives.families import General
from rushlight._primitives.matmul import as_complex, as_real, matmul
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


def _is_many_short(plan: Plan) -> bool:
    """Whether a product with the transform's matrix is quicker than the FFT."""
    specs, dim = (plan.spec, *plan.operands), plan.params[0]
    is_many = plan.spec.device is CPU and hint(plan.spec.numel) >= tuning.MIN_SCIPY_FFT
    return is_many and all(spec.shape[dim] <= tuning.MAX_MATRIX_FFT for spec in specs)


def _rotations(x: Tensor, shape: tuple[int, int], length: int, sign: int) -> tuple[Tensor, Tensor]:
    """The cosines and sines of `sign * tau * row * column / length`, with their zeros exact."""
    rows, columns = (call(copies.arange, size, x.device).double() for size in shape)
    steps = rows.unsqueeze(1) * columns % length
    angles, real = steps * (sign * math.tau / length), x.dtype.to_real()
    cosines = select(4 * steps % (2 * length) == length, 0, angles.cos())
    return cosines.to(real), select(2 * steps % length == 0, 0, angles.sin()).to(real)


def _paired(first: Tensor, second: Tensor, dim: int) -> Tensor:
    pair = call(copies.cat, first.unsqueeze(dim + 1), second.unsqueeze(dim + 1), dim + 1)
    return pair.flatten(dim, dim + 1)


def _transform_by_matrix(x: Tensor, dim: int, inverse: bool) -> Tensor:
    length = x.shape[dim]
    cosines, sines = _rotations(x, (length, length), length, 1 if inverse else -1)
    if dim == x.ndim - 1:
        matrix = _paired(_paired(cosines, sines, 1), _paired(-sines, cosines, 1), 0)
        return as_complex(as_real(x) @ matrix)
    columns = as_real(x.reshape(math.prod(x.shape[:dim]), length, -1))
    matrix = call(copies.cat, cosines, sines, 0).expand(columns.shape[0], -1, -1)
    even, odd = as_complex(call(matmul, matrix, columns)).split(length, 1)
    return even + odd * 1j


def _from_real_by_matrix(x: Tensor, dim: int) -> Tensor:
    length = x.shape[dim]
    matrix = _paired(*_rotations(x, (length, length // 2 + 1), length, -1), 1)
    return as_complex(x.movedim(dim, -1) @ matrix).movedim(-1, dim)


def _to_real_by_matrix(x: Tensor, dim: int, length: int) -> Tensor:
    matrix = _paired(*_rotations(x, (length // 2 + 1, length), length, -1), 0)
    place = call(copies.arange, matrix.shape[0], x.device).double()
    is_own = 2 * (place // 2) % length == 0  # its own mirror image, whose imaginary part is ignored
    parts = select(is_own & (place % 2 == 1), 0, as_real(x.movedim(dim, -1)))
    return (parts @ select(is_own.unsqueeze(1), matrix, 2 * matrix)).movedim(-1, dim)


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


def _linear(name: str, signature: str, transpose: Rule, **rules: Any) -> General:
    return General(
        name,
        signature,
        derivatives=[transpose],
        batch=along("dim"),
        linearity="joint",
        decomposes_if=_is_many_short,
        is_generated=_is_many_short,
        **rules,
    )


transform: General = _linear(
    "_fft_c2c",
    "x; dim, inverse",
    lambda g, dim, inverse: call(transform, g, dim, not inverse),
    spec=lambda x, dim, inverse: x.fresh(),
    compute=_transform,
    decompose=_transform_by_matrix,
)
from_real = _linear(
    "_fft_r2c",
    "x; dim",
    _from_real_transpose,
    spec=lambda x, dim: _result(x, dim, x.shape[dim] // 2 + 1),
    compute=lambda x, dim: _fft("rfft", x, axis=dim),
    decompose=_from_real_by_matrix,
)
# The operand has `length // 2 + 1` frequencies.
to_real = _linear(
    "_fft_c2r",
    "x; dim, length",
    _to_real_transpose,
    spec=lambda x, dim, length: _result(x, dim, length, is_real=True),
    compute=lambda x, dim, length: _fft("irfft", x, n=length, axis=dim, norm="forward"),
    decompose=_to_real_by_matrix,
)
