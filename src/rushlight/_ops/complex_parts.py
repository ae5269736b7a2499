"""Complex numbers from their parts, and back. `pointwise` publishes these."""

from __future__ import annotations

import sys

from rushlight._core import conjugation, dtypes, marks
from rushlight._core.dispatch import call
from rushlight._core.kinds import open_dry_run
from rushlight._core.tensor import Tensor
from rushlight._ops._support import into, spec_of
from rushlight._ops.shapes import broadcast_tensors
from rushlight._primitives import copies, pairs, views
from rushlight._primitives.conjugates import conj_view

__role__ = marks.Role.GO_BETWEEN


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
    """A view of the complex conjugate. A real tensor is returned as it is."""
    if not spec_of(input).dtype.is_complex:
        return input
    return call(copies.conj if _is_part_of_an_operator() or open_dry_run() else conj_view, input)


def _is_part_of_an_operator() -> bool:
    """Operators and derivative rules take a copy, so that their results are ordinary tensors."""
    return marks.calls_of(marks.caller_behind(sys._getframe())) is marks.Calls.INTERNAL


def is_conj(input: Tensor) -> bool:
    """Whether it is a view that shows the conjugates of the numbers in its memory."""
    return spec_of(input).dtype.is_complex and conjugation.stored_dtype(input) is not None


def is_neg(input: Tensor) -> bool:
    """Whether it is a view of the parts of such conjugates, as their `imag` is."""
    return not spec_of(input).dtype.is_complex and conjugation.stored_dtype(input) is not None


def resolve_conj(input: Tensor) -> Tensor:
    """An ordinary copy of a conjugate view. Any other tensor is returned as it is."""
    return call(copies.convert, input, input._spec_.like()) if is_conj(input) else input


def resolve_neg(input: Tensor) -> Tensor:
    """An ordinary copy of a negated view. Any other tensor is returned as it is."""
    return call(copies.convert, input, input._spec_.like()) if is_neg(input) else input


def real(input: Tensor) -> Tensor:
    """A view of the real parts."""
    if is_conj(input):
        input = call(conj_view, input)
    return (
        call(views.view_as_real, input).select(-1, 0) if spec_of(input).dtype.is_complex else input
    )


def imag(input: Tensor) -> Tensor:
    """A view of the imaginary parts."""
    return call(views.view_as_real, input).select(-1, 1)
