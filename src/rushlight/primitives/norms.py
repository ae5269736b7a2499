"""The p-norm, whose derivatives of every order are 0 where the norm is."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight.arrays import host
from rushlight.core import dtypes
from rushlight.core.dispatch import call
from rushlight.core.geometry import Shape
from rushlight.core.spec import Spec
from rushlight.core.tensor_base import Array, Tensor
from rushlight.primitives.families import General, require_kind
from rushlight.primitives.pointwise import select
from rushlight.primitives.reductions import reduced_shape, restored, sum_


def _spec(x: Spec, order: float, dims: Shape, keepdim: bool) -> Spec:
    require_kind("vector_norm", x.dtype, "fc")
    return x.fresh(reduced_shape(x.shape, dims, keepdim), x.dtype.to_real())


def _norm(x: Array, order: float, dims: Shape, keepdim: bool) -> Array:
    x = host.widened(x)
    if order == 2 and x.dtype.kind == "f":
        powers = np.square(x, order="C")
    else:
        powers = np.abs(x, order="C") ** order
    # NumPy adds pairwise only along the last dimensions.
    is_pairwise = not dims or dims[0] == x.ndim - len(dims)
    reduce: Any = np.add.reduce
    total = reduce(powers, dims, None if is_pairwise else np.float64, keepdims=keepdim)
    return np.sqrt(total) if order == 2 else total ** (1 / order)


def _decomposed(x: Tensor, order: float, dims: Shape, keepdim: bool) -> Tensor:
    wide = x.to(dtypes.for_arithmetic(x.dtype))
    sizes = wide if order == 2 and not x.is_complex() else wide.abs()
    return (call(sum_, sizes**order, dims, keepdim) ** (1 / order)).to(x.dtype.to_real())


def _slope(g: Tensor, x: Tensor, out: Tensor, x_spec: Spec, order: float, dims: Shape) -> Tensor:
    g, norm = restored(g, x_spec, dims), restored(out, x_spec, dims)
    vanishes = norm == 0
    norm = select(vanishes, 1, norm)
    if order == 2:
        return select(vanishes, 0, g) * (x / norm)
    is_zero = x == 0
    ratio = select(is_zero, norm, x) / norm
    return select(is_zero | vanishes, 0, g * (ratio * ratio.abs() ** (order - 2)))


# `order` is finite and not 0.
vector_norm = General(
    "linalg_vector_norm",
    "x; order, dims, keepdim",
    spec=_spec,
    compute=_norm,
    derivatives=[_slope],
    decompose=_decomposed,
)
