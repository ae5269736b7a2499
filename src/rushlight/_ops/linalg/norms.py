"""Norms of vectors and matrices, and distances between points."""

from __future__ import annotations

import math
from typing import Any

from rushlight._core import dtypes, geometry
from rushlight._core.dispatch import call, call_beside
from rushlight._core.geometry import wrap_dim, wrap_dims
from rushlight._core.tensor import Tensor
from rushlight._ops._support import (
    Dims,
    cast,
    into,
    require_differentiable,
    require_one_device,
    rounded_once,
    spec_of,
)
from rushlight._ops.linalg._support import require_factorisable, require_matrices
from rushlight._ops.linalg.decompositions import svdvals
from rushlight._ops.linalg.solvers import inv_ex
from rushlight._ops.manipulation import cat
from rushlight._ops.sorting import searchsorted
from rushlight._primitives import copies, norms
from rushlight._primitives.copies import HALVES, widened
from rushlight._primitives.pointwise import select
from rushlight.autograd._fusing import fused

__all__ = ["cdist", "dist", "norm", "pdist", "renorm"]


# Norms

Order = float | str | None
_RENORM_MARGIN = 1e-7


def _to_wider_dtype(name: str, input: Tensor, dtype: dtypes.dtype | None) -> Tensor:
    require_differentiable(name, input)
    if dtype is not None and (
        dtypes.promote_types(input.dtype, dtype) is not dtype
        or dtype.is_complex != input.dtype.is_complex
    ):
        raise RuntimeError(f"{name} can only widen {input.dtype}, which {dtype} does not do")
    return cast(input, dtype)


def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`sum(abs(x) ** ord) ** (1 / ord)` over `dim`. Its gradient is 0 where it is."""
    if isinstance(ord, str):
        raise TypeError(f"the order of a vector norm is a number, not {ord!r}")
    x, order = _to_wider_dtype("a norm", x, dtype), float(ord)
    dims = wrap_dims(dim, x.ndim)
    if (order < 0 or order == math.inf) and not all(x.shape[each] for each in dims):
        raise RuntimeError(f"a norm of order {ord} needs at least one element")
    if math.isinf(order):
        result = x.abs().amax(dims, keepdim) if order > 0 else x.abs().amin(dims, keepdim)
    elif order == 1:
        result = x.abs().sum(dims, keepdim)
    elif order == 0:
        sizes = x.real.abs() + x.imag.abs() if x.is_complex() else x.abs()
        result = sizes.sign().masked_fill(sizes.isnan(), 1).sum(dims, keepdim)
    else:
        result = call(norms.vector_norm, widened(x), order, dims, bool(keepdim))
        result = cast(result, x.dtype) if x._spec_.dtype in HALVES else result
    return into(out, result)


def _spectral_norm(x: Tensor, ord: float | str, dims: tuple[int, ...], keepdim: bool) -> Tensor:
    values = svdvals(x.movedim(dims, (-2, -1)))
    if ord == "nuc" or (ord == 2 and not values.shape[-1]):
        result = values.sum(-1)
    else:
        result = values.amax(-1) if ord == 2 else values.amin(-1)
    return result.unsqueeze(min(dims)).unsqueeze(max(dims)) if keepdim else result


def matrix_norm(
    A: Tensor,
    ord: float | str = "fro",
    dim: Any = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The Frobenius norm, or the sum of the singular values ("nuc").

    A number takes the greatest, or if negative the least, of the sums of columns (1), the sums of
    rows (inf) or the singular values (2).
    """
    x = _to_wider_dtype("a norm", A, dtype)
    if x.ndim < 2 or len(dim) != 2:
        raise RuntimeError(f"a matrix norm needs two dimensions, not {dim} of {x._spec_}")
    dims = wrap_dims(dim, x.ndim)
    if ord == "fro":
        return vector_norm(x, 2, dims, keepdim, out=out)
    if ord in ("nuc", 2, -2):
        return into(out, _spectral_norm(x, ord, dims, keepdim))
    if isinstance(ord, str) or abs(ord) not in (1, math.inf):
        raise RuntimeError(f"there is no matrix norm of order {ord!r}")
    summed = wrap_dim(dim[0] if abs(ord) == 1 else dim[1], x.ndim)
    sums = x.abs().sum(summed, keepdim=True)
    if ord > 0 and not all(sums.shape[each] for each in dims):  # the greatest of no sizes is 0
        return into(out, sums.sum(dims, keepdim))
    return into(out, sums.amax(dims, keepdim) if ord > 0 else sums.amin(dims, keepdim))


def cond(input: Tensor, p: Order = None, *, out: Tensor | None = None) -> Tensor:
    """The condition number in the matrix norm of order `p`, which is 2 by default."""
    is_spectral = p in (None, 2, -2)
    spec = require_factorisable("linalg.cond", input, square=not is_spectral)
    if not min(spec.shape[-2:]):
        result = input.new_zeros(spec.shape[:-2], dtype=spec.dtype.to_real())
    elif p is None or is_spectral:
        values = svdvals(input)
        largest, least = values[..., 0], values[..., -1]
        result = least / largest if p == -2 else largest / least
    else:
        result = matrix_norm(input, p) * matrix_norm(inv_ex(input).inverse, p)
        result = result.masked_fill(result.isnan(), math.inf)
    return into(out, result)


def linalg_norm(
    input: Tensor,
    ord: Order = None,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`vector_norm` over one dimension and `matrix_norm` over two; by default the 2-norm of all."""
    require_differentiable("a norm", input)
    dims = tuple(range(input.ndim)) if dim is None else (dim,) if isinstance(dim, int) else dim
    if len(dims) not in (1, 2) and (dim is not None or ord is not None):
        raise RuntimeError(f"this norm is over one or two dimensions, not {len(dims)}")
    if ord is not None and (isinstance(ord, str) or len(dims) == 2):
        return matrix_norm(input, ord, dims, keepdim, dtype=dtype, out=out)
    return vector_norm(input, 2 if ord is None else ord, dims, keepdim, dtype=dtype, out=out)


def norm(
    input: Tensor,
    p: Order = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    out: Tensor | None = None,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """The p-norm of the elements over `dim`, taken as one vector. "fro" means 2."""
    if isinstance(p, str) and p != "fro":
        return matrix_norm(
            input, p, (-2, -1) if dim is None else dim, keepdim, dtype=dtype, out=out
        )
    order = 2 if p is None or isinstance(p, str) else p
    return vector_norm(input, order, dim, keepdim, dtype=dtype, out=out)


def renorm(
    input: Tensor, p: float, dim: int, maxnorm: float, *, out: Tensor | None = None
) -> Tensor:
    """Shrink each slice along `dim` whose p-norm exceeds `maxnorm` down to that norm."""
    require_differentiable("renorm", input)
    if input.ndim < 2:
        raise RuntimeError(f"renorm needs at least two dimensions, not {input._spec_}")
    if isinstance(p, complex) or isinstance(maxnorm, complex) or p <= 0 or maxnorm < 0:
        raise RuntimeError(f"renorm needs p > 0 and maxnorm >= 0, not {p} and {maxnorm}")
    x, kept = cast(input, dtypes.for_arithmetic(input.dtype)), wrap_dim(dim, input.ndim)
    sizes = vector_norm(x, p, [each for each in range(x.ndim) if each != kept], keepdim=True)
    is_long = sizes > maxnorm
    divisors = select(is_long, sizes + _RENORM_MARGIN, 1)
    result = x / divisors * select(is_long, sizes.new_full((), maxnorm), 1)
    return into(out, cast(result, input.dtype).contiguous())


# Distances. Where one is zero, so is its first derivative.

# For each `compute_mode`, the most rows for which Euclidean distances come from differences.
_MOST_DIRECT_ROWS = {
    "use_mm_for_euclid_dist_if_necessary": 25,
    "use_mm_for_euclid_dist": -1,
    "donot_use_mm_for_euclid_dist": math.inf,
}

# Differences are made in blocks of about this many, since all of them may not fit in memory.
_BLOCK = 2**22


@rounded_once
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The p-norm of `input - other`, taken as one vector."""
    spec_of(other)
    return vector_norm(input - other, p)


def _require_points(name: str, points: Tensor, p: float) -> None:
    if not points.is_floating_point():
        raise RuntimeError(f"{name} needs floating coordinates, not {points.dtype}")
    if not p >= 0:
        raise RuntimeError(f"{name} needs an order p that is not negative, not {p}")


def _lengths(differences: Tensor, p: float) -> Tensor:
    return vector_norm(differences, p, -1) if differences.shape[-1] else differences.sum(-1)


def _blocks(rows: Tensor, dim: int, cost_of_a_row: int) -> tuple[Tensor, ...]:
    return rows.split(max(_BLOCK // max(cost_of_a_row, 1), 1), dim)


def _joined(parts: list[Tensor], dim: int) -> Tensor:
    return parts[0] if len(parts) == 1 else cat(parts, dim)


def _unit_of_length(x: Tensor, y: Tensor) -> Tensor:
    """What to divide the points by, so that their squares fit. It is 1 unless they are extreme.

    Large points shrink no more than they must, or the squares of the others would underflow.
    """
    coordinates = [each.detach().flatten(-2).abs().nan_to_num(0, 0) for each in (x, y)]
    largest = coordinates[0].amax(-1).maximum(coordinates[1].amax(-1))
    limit = math.sqrt(dtypes.finfo(x.dtype).max / 8 / x.shape[-1])
    unit = largest / largest.clamp(limit**-0.25, limit)
    return unit.masked_fill(largest == 0, 1)[..., None, None]


def _euclidean_by_product(x: Tensor, y: Tensor) -> Tensor:
    """The root of `x**2 - 2*x*y + y**2`, which is one matrix product."""
    of_x, of_y = x.square().sum(-1, keepdim=True), y.square().sum(-1, keepdim=True)
    left = cat([-2 * x, of_x, of_x.new_ones(of_x.shape)], -1)
    squares = left @ cat([y, of_y.new_ones(of_y.shape), of_y], -1).mT
    first, second = (norms.movement(each, 1).sum(-1, keepdim=True) for each in (x, y))
    return call(norms.distance, squares, first - second.mT)


def cdist(
    x1: Tensor,
    x2: Tensor,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
) -> Tensor:
    """The distance in the p-norm from each row of `x1` to each row of `x2`.

    Euclidean distances among more than 25 rows come from a matrix product. That is much faster,
    but loses half the digits of small ones; `compute_mode` can force or forbid it.
    """
    if compute_mode not in _MOST_DIRECT_ROWS:
        raise ValueError(f"compute_mode is one of {list(_MOST_DIRECT_ROWS)}, not {compute_mode!r}")
    first, second = require_matrices("cdist", x1), require_matrices("cdist", x2)
    _require_points("cdist", x1, p)
    require_one_device("cdist", x1=x1, x2=x2)
    if first.dtype is not second.dtype or first.shape[-1] != second.shape[-1]:
        raise RuntimeError(f"cdist needs rows of one length and dtype, not {first} and {second}")
    batch = geometry.broadcast(first.shape[:-2], second.shape[:-2])
    x, y = (cast(each, dtypes.for_arithmetic(first.dtype)) for each in (x1, x2))
    if p == 2 and any(each.shape[-2] > _MOST_DIRECT_ROWS[compute_mode] for each in (x, y)):
        unit = _unit_of_length(x, y) if x.numel() and y.numel() else 1
        result = _euclidean_by_product(x / unit, y / unit) * unit
    else:
        blocks = _blocks(x, -2, math.prod(batch + second.shape[-2:]))
        result = _joined([_lengths(each.unsqueeze(-2) - y.unsqueeze(-3), p) for each in blocks], -2)
    return cast(result, first.dtype).contiguous()


@fused
def _between(points: Tensor, first: Tensor, second: Tensor, p: float) -> Tensor:
    return _lengths(points.index_select(0, first) - points.index_select(0, second), p)


@rounded_once
def pdist(input: Tensor, p: float = 2) -> Tensor:
    """The distances between rows: the part of `cdist(input, input)` above the diagonal, flat."""
    if spec_of(input).ndim != 2:
        raise RuntimeError(f"pdist needs a matrix, not {input._spec_}")
    _require_points("pdist", input, p)
    count, width = input.shape
    ends = (count - 1 - call_beside(input, copies.arange, count, input.device)).cumsum(0)
    pairs, parts = call_beside(input, copies.arange, count * (count - 1) // 2, input.device), []
    for block in _blocks(pairs, 0, width):
        first = searchsorted(ends, block, right=True)
        second = block - ends.index_select(0, first) + count
        parts.append(_between(input, first, second, p))
    return _joined(parts, 0)
