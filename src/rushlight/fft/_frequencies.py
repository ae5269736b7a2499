"""The frequencies of a transform's result, and putting them in order."""

from __future__ import annotations

from typing import Unpack

from rushlight._core.geometry import integers
from rushlight._core.tensor import Tensor
from rushlight._ops._support import Dims, cast, spec_of
from rushlight._ops.creation import Options, apply_options, arange, default_spec, requested_spec


def _count(n: int, options: Options) -> Tensor:
    return arange(n, device=requested_spec(default_spec((), ()), options).device)


def _frequencies(cycles: Tensor, duration: float, options: Options) -> Tensor:
    dtype = requested_spec(default_spec((), ()), options).dtype
    if not dtype._differentiable:
        raise RuntimeError(f"frequencies need a floating or complex dtype, not {dtype}")
    return apply_options(cast(cycles, dtype) / duration, options)


def fftfreq(n: int, d: float = 1.0, **options: Unpack[Options]) -> Tensor:
    """The frequency of each element that `fft` gives for `n` points, `d` apart."""
    return _frequencies((_count(n, options) + n // 2) % n - n // 2, n * d, options)


def rfftfreq(n: int, d: float = 1.0, **options: Unpack[Options]) -> Tensor:
    """The frequency of each element that `rfft` gives for `n` points, `d` apart."""
    return _frequencies(_count(n // 2 + 1, options), n * d, options)


def _shifted(input: Tensor, dim: Dims, direction: int) -> Tensor:
    dims = tuple(range(spec_of(input).ndim)) if dim is None else integers((dim,))
    if not input.ndim and dim is None:
        return input.clone()
    return input.roll([direction * (input.size(each) // 2) for each in dims], dims)


def fftshift(input: Tensor, dim: Dims = None) -> Tensor:
    """Put the frequencies along `dim`, or along all dimensions, in order, with 0 in the middle."""
    return _shifted(input, dim, 1)


def ifftshift(input: Tensor, dim: Dims = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted(input, dim, -1)
