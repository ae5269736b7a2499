"""Norms of vectors and matrices."""

from __future__ import annotations

import math
from typing import Any

from rushlight._core import dtypes
from rushlight._core.dispatch import call
from rushlight._core.geometry import wrap_dim, wrap_dims
from rushlight._core.tensor import Tensor
from rushlight._ops._matrix_support import require_factorisable
from rushlight._ops._support import Dims, cast, into, require_differentiable, respelled
from rushlight._ops.factorisations import svdvals
from rushlight._ops.solving import inv_ex
from rushlight._primitives import norms
from rushlight._primitives.copies import HALVES, widened
from rushlight._primitives.pointwise import select

__all__ = ["norm", "renorm"]

Order = float | str | None

_RENORM_MARGIN = 1e-7


def _widened(name: str, input: Tensor, dtype: dtypes.dtype | None) -> Tensor:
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
    **aliases: Any,
) -> Tensor:
    """`sum(abs(x) ** ord) ** (1 / ord)` over `dim`. Its gradient is 0 where it is."""
    if aliases:
        return respelled(
            vector_norm, aliases, x, ord, dim=dim, keepdim=keepdim, dtype=dtype, out=out
        )
    if isinstance(ord, str):
        raise TypeError(f"the order of a vector norm is a number, not {ord!r}")
    x, order = _widened("a norm", x, dtype), float(ord)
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
    x = _widened("a norm", A, dtype)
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


def vector_or_matrix_norm(
    input: Tensor,
    ord: Order = None,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
    out: Tensor | None = None,
    **aliases: Any,
) -> Tensor:
    """`vector_norm` over one dimension and `matrix_norm` over two; by default the 2-norm of all."""
    if aliases:
        options: dict[str, Any] = {"dim": dim, "keepdim": keepdim, "dtype": dtype, "out": out}
        return respelled(vector_or_matrix_norm, aliases, input, ord, **options)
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
