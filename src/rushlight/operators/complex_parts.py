"""Complex numbers from their parts, and back. `pointwise` publishes these."""

from __future__ import annotations

from rushlight.core import dtypes
from rushlight.core.dispatch import call
from rushlight.core.tensor_base import Tensor
from rushlight.operators._support import into, spec_of
from rushlight.operators.shapes import broadcast_tensors
from rushlight.primitives import copies, pairs, views


def complex(real: Tensor, imag: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Complex numbers with these real and imaginary parts."""
    dtype = spec_of(real).dtype
    if spec_of(imag).dtype is not dtype or dtype not in (dtypes.float32, dtypes.float64):
        raise RuntimeError(
            f"complex needs two parts of float32, or two of float64, not {dtype} and {imag.dtype}"
        )
    if out is not None and spec_of(out).dtype is not dtype.to_complex():
        raise RuntimeError(f"complex gives {dtype.to_complex()} here, but out is {out.dtype}")
    return into(out, call(pairs.complex_, *broadcast_tensors(real, imag)))


def conj(input: Tensor) -> Tensor:
    """The complex conjugate, in new memory. A real tensor is returned as it is."""
    return call(copies.conj, input) if spec_of(input).dtype.is_complex else input


def is_conj(input: Tensor) -> bool:
    """Whether a conjugation is pending. None ever is, since `conj` computes at once."""
    spec_of(input)
    return False


def is_neg(input: Tensor) -> bool:
    """Whether a negation is pending. None ever is, since `conj` computes at once."""
    return is_conj(input)


def resolve_conj(input: Tensor) -> Tensor:
    """The tensor itself, which never has a pending conjugation."""
    spec_of(input)
    return input


def resolve_neg(input: Tensor) -> Tensor:
    """The tensor itself, which never has a pending negation."""
    return resolve_conj(input)


def real(input: Tensor) -> Tensor:
    """A view of the real parts."""
    return (
        call(views.view_as_real, input).select(-1, 0) if spec_of(input).dtype.is_complex else input
    )


def imag(input: Tensor) -> Tensor:
    """A view of the imaginary parts."""
    return call(views.view_as_real, input).select(-1, 1)
