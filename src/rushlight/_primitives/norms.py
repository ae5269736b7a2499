"""Norms, variances and standard deviations. Where one is 0 so is its slope; see `safe_division`."""

from __future__ import annotations

import functools
import math

import numpy as np

from rushlight._backends.arrays import host, powers
from rushlight._core import dtypes, scalars
from rushlight._core.dispatch import call, call_beside
from rushlight._core.geometry import Shape
from rushlight._core.primitive import Rule
from rushlight._core.spec import Spec
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives import copies
from rushlight._primitives.batching import along
from rushlight._primitives.families import General, Pointwise, require_kind
from rushlight._primitives.pointwise_helpers import select, squared
from rushlight._primitives.reductions import amax, amin, reduced_shape, restored, sum_
from rushlight._primitives.safe_division import quotient


def _spec(x: Spec, dims: Shape, keepdim: bool) -> Spec:
    require_kind("vector_norm", x.dtype, "fc")
    return x.fresh(reduced_shape(x.shape, dims, keepdim), x.dtype.to_real())


def _scaled_sums(x: Tensor, order: float, dims: Shape) -> tuple[Tensor, Tensor | None]:
    """As `powers.scaled_sums`, but without its retry on overflow, which needs a branch."""
    sizes = x if order == 2 and not x.is_complex() else x.abs()
    if 0 < order <= 1:
        return call(sum_, sizes**order, dims, True), None
    if sizes.dtype is not dtypes.float64 and order == 2:  # which holds every square of a float32
        return call(sum_, squared(sizes.double()), dims, True), None
    leading = call(amax if order > 0 else amin, sizes.abs(), dims, True)
    limit = dtypes.finfo(x.dtype).max ** (0.5 / max(abs(order), 1))
    is_extreme = ((leading > limit) & (leading < math.inf)) | (
        (leading < 1 / limit) & (leading > 0)
    )
    scales = select(is_extreme, leading, 1)
    return call(sum_, (sizes / scales) ** order, dims, True), scales


def _norm(x: Array, order: float, dims: Shape, keepdim: bool) -> Array:
    sums, scales = powers.scaled_sums(host.widened(x), order, dims)
    roots = np.sqrt(sums) if order == 2 else sums ** (1 / order)
    result = roots if scales is None else roots * scales
    return result.reshape(reduced_shape(x.shape, dims, keepdim))


def _decomposed_norm(x: Tensor, order: float, dims: Shape, keepdim: bool) -> Tensor:
    sums, scales = _scaled_sums(copies.widened(x), order, dims)
    roots = sums ** (1 / order)
    return (roots if scales is None else roots * scales).to(x.dtype.to_real())


def _norm_slope(
    g: Tensor, x: Tensor, out: Tensor, x_spec: Spec, order: float, dims: Shape
) -> Tensor:
    g, norm = restored(g, x_spec, dims), restored(out, x_spec, dims)
    if order == 2:
        return quotient(g, x, norm)
    if order > 2 and not order % 2 and not x.is_complex():  # which is smooth where an element is 0
        return quotient(g * (x / select(norm == 0, 1, norm)) ** (order - 2), x, norm)
    is_zero = (x == 0) | (norm == 0)
    factors = (select(is_zero, 1, x) / select(is_zero, 1, norm)).abs() ** (order - 2)
    if order > 2:
        return quotient(g * select(is_zero, 0, factors), x, norm)
    # The slope of an element that is 0 is infinitely steep.
    return quotient(
        g * factors, x if order > 0 else select(norm == 0, 0, x), select(is_zero, 0, norm)
    )


def _freedom(shape: Shape, dims: Shape, correction: float) -> float:
    return max(math.prod(shape[dim] for dim in dims) - correction, 0)


def _spread(x: Array, dims: Shape, keepdim: bool, correction: float, is_root: bool) -> Array:
    sums, scales = powers.scaled_sums(x, 2, dims)
    result = sums / _freedom(x.shape, dims, correction)
    if is_root:
        result = np.sqrt(result)
    if scales is not None:
        result = result * scales if is_root else result * scales * scales
    return result.reshape(reduced_shape(x.shape, dims, keepdim))


def _decomposed_spread(
    x: Tensor, dims: Shape, keepdim: bool, correction: float, is_root: bool
) -> Tensor:
    sums, scales = _scaled_sums(x, 2, dims)
    result = sums / _freedom(x._spec_.shape, dims, correction)
    if is_root:
        result = result.sqrt()
    if scales is not None:
        result = result * scales if is_root else result * scales * scales
    return result.to(x.dtype.to_real())


def _variance_slope(g: Tensor, x: Tensor, x_spec: Spec, dims: Shape, correction: float) -> Tensor:
    return restored(g, x_spec, dims) / (_freedom(x_spec.shape, dims, correction) / 2) * x


def _deviation_slope(
    g: Tensor, x: Tensor, out: Tensor, x_spec: Spec, dims: Shape, correction: float
) -> Tensor:
    share = restored(g, x_spec, dims) / _freedom(x_spec.shape, dims, correction)
    return quotient(share, x, restored(out, x_spec, dims))


def _spread_primitive(name: str, slope: Rule, is_root: bool) -> General:
    return General(
        name,
        "x; dims, keepdim, correction",
        spec=lambda x, dims, keepdim, correction: _spec(x, dims, keepdim),
        compute=functools.partial(_spread, is_root=is_root),
        derivatives=[slope],
        batch=along("dims"),
        decompose=functools.partial(_decomposed_spread, is_root=is_root),
        is_generated=True,
    )


def movement(x: Tensor, rank: int) -> Tensor:
    """Zeros that change as `x` does, at rates that differ along its last `rank` dimensions.

    No simple change leaves their sum alone, so it can serve `distance` as its `parting`.
    """
    shape = x._spec_.shape[-rank:]
    numbers = call_beside(x, copies.arange, math.prod(shape), x.device).view(shape)
    return (x - x.detach()) * (2 + (numbers + 1).to(x.dtype).sin())


def _root_slope(g: Tensor, out: Tensor) -> Tensor:
    vanishes = out == 0
    return select(vanishes, 0, g) / select(vanishes, 1, 2 * out)


# `order` is finite and not 0.
vector_norm = General(
    "linalg_vector_norm",
    "x; order, dims, keepdim",
    spec=lambda x, order, dims, keepdim: _spec(x, dims, keepdim),
    compute=_norm,
    derivatives=[_norm_slope],
    batch=along("dims"),
    decompose=_decomposed_norm,
    is_generated=True,
)
# Of deviations from a mean, in float32 or wider. These divide by the count less `correction`.
mean_square = _spread_primitive("mean_square", _variance_slope, is_root=False)
root_mean_square = _spread_primitive("root_mean_square", _deviation_slope, is_root=True)
# A distance from its square, which rounding may have made negative. Where that is 0, its change
# is 0 too and cannot tell whether the two points part. So `parting` is 0, and changes if they do.
distance = Pointwise(
    "distance_from_square",
    "square, parting",
    lambda square, parting: np.sqrt(np.maximum(square, 0)),
    _root_slope,
    lambda g, parting, out, is_forward: quotient(select(out == 0, g), parting, out, is_forward),
    kinds="f",
    scalar=lambda square, parting: scalars.sqrt(scalars.maximum(square, 0)),
)
