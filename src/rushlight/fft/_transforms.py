"""Each kind of transform, along one dimension, two or any number."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Protocol

from rushlight._core import dtypes, symbolic
from rushlight._core.dispatch import call
from rushlight._core.geometry import integers, wrap_dim
from rushlight._core.tensor import Tensor
from rushlight._ops._support import Dims, cast, into, named, spec_of, with_dense_gradient
from rushlight._ops.spectral import zero_padded
from rushlight._primitives import fourier

# The power of the number of points by which each `norm` divides the forward transform.
_FORWARD_POWERS = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}

# The points wanted along each dimension, or None for the default. The last is the one-sided one.
_Lengths = dict[int, int | None]
# Takes the signal, the lengths and whether to invert. Gives the result and the number of points.
_Kind = Callable[[Tensor, _Lengths, bool], tuple[Tensor, int]]


class AlongOne(Protocol):
    def __call__(
        self,
        input: Tensor,
        n: int | None = None,
        dim: int = -1,
        norm: str | None = None,
        *,
        out: Tensor | None = None,
    ) -> Tensor: ...


class AlongSeveral(Protocol):
    def __call__(
        self,
        input: Tensor,
        s: Sequence[int] | None = None,
        dim: Dims = ...,
        norm: str | None = None,
        *,
        out: Tensor | None = None,
    ) -> Tensor: ...


def _signal(input: Tensor) -> Tensor:
    dtype = dtypes.to_floating(spec_of(input).dtype)
    if dtypes.for_arithmetic(dtype) is not dtype:
        raise RuntimeError(f"a Fourier transform needs single or double precision, not {dtype}")
    return cast(input, dtype)


def _wrapped(dim: int, input: Tensor) -> int:
    if not spec_of(input).ndim:
        raise IndexError("a Fourier transform needs a tensor with at least one dimension")
    return wrap_dim(dim, input.ndim)


def _lengths(input: Tensor, s: Sequence[int] | None, dim: Dims) -> _Lengths:
    ndim = spec_of(input).ndim
    sizes = None if s is None else integers((s,))
    if dim is not None:
        dims = [_wrapped(each, input) for each in integers((dim,))]
    else:
        dims = list(range(ndim - (ndim if sizes is None else len(sizes)), ndim))
    if len(set(dims)) < len(dims):
        raise RuntimeError(f"a Fourier transform needs distinct dimensions, not {dim}")
    if sizes is None:
        return dict.fromkeys(dims)
    if len(sizes) != len(dims) or len(sizes) > ndim:
        raise RuntimeError(f"s={s} needs one size for each of dim={dim}, in {ndim} dimensions")
    return {each: None if size == -1 else size for each, size in zip(dims, sizes, strict=True)}


def _length(n: int | None, default: int) -> int:
    length = default if n is None else symbolic.index(n)
    if length < 1:
        raise RuntimeError(f"a Fourier transform needs at least one point, not {length}")
    return length


def _resized(x: Tensor, dim: int, length: int) -> Tensor:
    """`x`, cut or padded with zeros to `length` along `dim`."""
    if length == x.shape[dim]:
        return x
    if length < x.shape[dim]:
        return x.narrow(dim, 0, length)
    return zero_padded(x, dim, 0, length - x.shape[dim])


def _cropped(x: Tensor, lengths: _Lengths) -> Tensor:
    """Without what no transform will read, so that none works on rows that the next drops."""
    for dim, n in lengths.items():
        if n is not None and 0 < symbolic.index(n) < x.shape[dim]:
            x = x.narrow(dim, 0, n)
    return x


def _one_sided(lengths: _Lengths) -> tuple[int, int | None]:
    if not lengths:
        raise RuntimeError("a real or Hermitian transform needs at least one dimension")
    return lengths.popitem()


def _complex(x: Tensor, lengths: _Lengths, inverse: bool) -> tuple[Tensor, int]:
    x = cast(x, x.dtype.to_complex())
    for dim, n in lengths.items():
        x = call(fourier.transform, _resized(x, dim, _length(n, x.shape[dim])), dim, inverse)
    return x, math.prod(x.shape[dim] for dim in lengths)


def _from_real(x: Tensor, lengths: _Lengths, inverse: bool) -> tuple[Tensor, int]:
    if x.is_complex():
        raise RuntimeError(f"a one-sided transform needs a real tensor, not {x.dtype}; use fft")
    dim, n = _one_sided(lengths)
    length = _length(n, x.shape[dim])
    half = call(fourier.from_real, _resized(x, dim, length), dim)
    spectrum, points = _complex(half.conj() if inverse else half, lengths, inverse)
    return spectrum, points * length


def _to_real(x: Tensor, lengths: _Lengths, inverse: bool) -> tuple[Tensor, int]:
    dim, n = _one_sided(lengths)
    length = _length(n, 2 * (x.shape[dim] - 1))
    half, points = _complex(_resized(x, dim, length // 2 + 1), lengths, inverse)
    return call(fourier.to_real, half if inverse else half.conj(), dim, length), points * length


def _forms(
    name: str, kind: _Kind, inverse: bool, doc: str
) -> tuple[AlongOne, AlongSeveral, AlongSeveral]:
    """The functions `name`, `name2` and `namen`."""

    def run(input: Tensor, lengths: _Lengths, norm: str | None, out: Tensor | None) -> Tensor:
        if norm not in _FORWARD_POWERS:
            raise RuntimeError(f"norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
        power = 1 - _FORWARD_POWERS[norm] if inverse else _FORWARD_POWERS[norm]
        input = with_dense_gradient(input)
        result, points = kind(_signal(_cropped(input, lengths)), lengths, inverse)
        if out is not None and spec_of(out).dtype._kind != result.dtype._kind:
            raise RuntimeError(f"{name} gives {result.dtype} here, but out is {out.dtype}")
        return into(out, result * points**-power if power or result is input else result)

    def along_one(
        input: Tensor,
        n: int | None = None,
        dim: int = -1,
        norm: str | None = None,
        *,
        out: Tensor | None = None,
    ) -> Tensor:
        return run(input, {_wrapped(dim, input): n}, norm, out)

    def several(suffix: str, default: Dims, where: str) -> AlongSeveral:
        def along(
            input: Tensor,
            s: Sequence[int] | None = None,
            dim: Dims = default,
            norm: str | None = None,
            *,
            out: Tensor | None = None,
        ) -> Tensor:
            return run(input, _lengths(input, s, dim), norm, out)

        return named(along, name + suffix, f"As `{name}`, along {where}, with `s` points in each.")

    return (
        named(along_one, name, doc),
        several("2", (-2, -1), "two dimensions"),
        several("n", None, "several dimensions, by default all"),
    )


fft, fft2, fftn = _forms(
    "fft", _complex, False, "The Fourier transform of the input, cut or padded to `n` points."
)
ifft, ifft2, ifftn = _forms("ifft", _complex, True, "The inverse of `fft`.")
rfft, rfft2, rfftn = _forms(
    "rfft", _from_real, False, "The transform of a real input, without the negative frequencies."
)
irfft, irfft2, irfftn = _forms(
    "irfft", _to_real, True, "The inverse of `rfft`, with `n` points: by default an even number."
)
hfft, hfft2, hfftn = _forms(
    "hfft", _to_real, False, "The real transform of a Hermitian signal, given its first half."
)
ihfft, ihfft2, ihfftn = _forms("ihfft", _from_real, True, "The inverse of `hfft`.")
