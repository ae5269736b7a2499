"""The primitive that makes complex numbers from their parts, and the view that conjugates."""

from __future__ import annotations

import numpy as np

from rushlight._core import conjugation
from rushlight._core.dispatch import call
from rushlight._core.kinds import ZERO, Kind, kind_of
from rushlight._core.spec import broadcast_spec
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives import copies
from rushlight._primitives.batching import vectorized
from rushlight._primitives.families import General, ViewOf


class _ConjugateView(ViewOf):
    changes_kind = True

    def kind_of_view(self, source: Tensor) -> Kind | None:
        kind, own = kind_of(source), conjugation.KINDS[source._spec_.dtype]
        if kind not in (None, ZERO, own):
            raise NotImplementedError("this is a conjugate of another dtype; clone() it first")
        return own if kind is None else None if kind is own else kind


def _complex(real: Array, imag: Array) -> Array:
    """Assigns the parts, since `real + 1j * imag` would turn an infinity into NaN."""
    result = np.empty_like(real, np.result_type(real.dtype, np.complex64))
    result.real, result.imag = real, imag
    return result


# Both operands have one shape and one dtype.
complex_ = General(
    "complex",
    "real, imag",
    spec=lambda real, imag: broadcast_spec((real, imag), real.dtype.to_complex()),
    compute=_complex,
    derivatives=[lambda g: g.real, lambda g: g.imag],
    batch=vectorized,
    linearity="joint",
)
conj_view = _ConjugateView(
    "conj_view",
    "",
    layout=lambda x: (x, 0),
    transpose=lambda g: call(copies.conj, g),
    batched=lambda batch, view: (),
)
