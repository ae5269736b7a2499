"""Primitives on pairs of elements that need their operands in their own dtype, unpromoted.

Both operands have one shape and one dtype.
"""

from __future__ import annotations

import numpy as np

from rushlight._core.spec import Spec, broadcast_spec
from rushlight._core.tensor import Array
from rushlight._primitives.batching import vectorized
from rushlight._primitives.families import General, require_kind
from rushlight._primitives.pointwise import flat, select


def _complex(real: Array, imag: Array) -> Array:
    """By assignment, since `real + 1j * imag` would turn an infinity into NaN."""
    result = np.empty_like(real, np.result_type(real.dtype, np.complex64))
    result.real, result.imag = real, imag
    return result


def _nextafter_spec(x: Spec, y: Spec) -> Spec:
    require_kind("nextafter", x.dtype, "f")
    return broadcast_spec((x, y), x.dtype)


complex_ = General(
    "complex",
    "real, imag",
    spec=lambda real, imag: broadcast_spec((real, imag), real.dtype.to_complex()),
    compute=_complex,
    derivatives=[lambda g: g.real, lambda g: g.imag],
    batch=vectorized,
    linearity="joint",
)
nextafter = General(
    "nextafter",
    "x, y",
    spec=_nextafter_spec,
    compute=np.nextafter,
    derivatives=[lambda g, x, y: select(x != y, g), flat],
    batch=vectorized,
    rounds_once=True,
)
