"""Running sums and products, the product of everything, and differences."""

from __future__ import annotations

from typing import Any

from rushlight._core import dtypes
from rushlight._core.dispatch import call
from rushlight._core.geometry import wrap_dim
from rushlight._core.tensor import Tensor
from rushlight._ops._precision import rounded_once
from rushlight._ops._support import along, cast, into, respelled, spec_of, with_a_dim
from rushlight._ops.copying import cat
from rushlight._primitives import scans
from rushlight._primitives.families import require_kind

__all__ = ["cumprod", "cumsum", "diff", "logcumsumexp", "prod"]


def _to_accumulate(input: Tensor, dtype: dtypes.dtype | None, out: Tensor | None) -> Tensor:
    if dtype is None and out is not None:
        dtype = spec_of(out).dtype
    if dtype is None and not spec_of(input).dtype._differentiable:
        dtype = dtypes.int64
    return cast(input, dtype)


def cumsum(
    input: Tensor,
    dim: int | None = None,
    *,
    dtype: dtypes.dtype | None = None,
    out: Tensor | None = None,
    **aliases: Any,
) -> Tensor:
    """The running sums along `dim`. Integers and booleans sum to int64."""
    if aliases:
        return respelled(cumsum, aliases, input, dim=dim, dtype=dtype, out=out)
    return into(out, along(scans.cumsum, _to_accumulate(input, dtype, out), dim))


def cumprod(
    input: Tensor,
    dim: int | None = None,
    *,
    dtype: dtypes.dtype | None = None,
    out: Tensor | None = None,
    **aliases: Any,
) -> Tensor:
    """The running products along `dim`. Integers and booleans multiply to int64."""
    if aliases:
        return respelled(cumprod, aliases, input, dim=dim, dtype=dtype, out=out)
    return into(out, along(scans.cumprod, _to_accumulate(input, dtype, out), dim))


@rounded_once
def logcumsumexp(
    input: Tensor, dim: int | None = None, *, out: Tensor | None = None, **aliases: Any
) -> Tensor:
    """The logarithms of the running sums of exponentials along `dim`, without overflow."""
    if aliases:
        return respelled(logcumsumexp, aliases, input, dim=dim, out=out)
    require_kind("logcumsumexp", spec_of(input).dtype, "fc")
    return into(out, along(scans.logcumsumexp, input, dim))


def prod(
    input: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
    out: Tensor | None = None,
    **aliases: Any,
) -> Tensor:
    """The product along `dim`, or of everything. Integers and booleans multiply to int64."""
    if aliases:
        return respelled(prod, aliases, input, dim=dim, keepdim=keepdim, dtype=dtype, out=out)
    factors = _to_accumulate(input, dtype, out)
    if dim is None:
        factors, dim = factors.flatten(), 0
    dim = wrap_dim(dim, factors.ndim)
    product = call(scans.prod, with_a_dim(factors), dim)
    return into(out, product if keepdim and input.ndim else product.squeeze(dim))


def diff(
    input: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
    *,
    out: Tensor | None = None,
    **aliases: Any,
) -> Tensor:
    """The differences of neighbours along `dim`, taken `n` times."""
    if aliases:
        return respelled(diff, aliases, input, n, dim=dim, prepend=prepend, append=append, out=out)
    if not spec_of(input).ndim or n < 0:
        raise RuntimeError(f"diff needs n >= 0 and a dimension, not n={n} and {input._spec_}")
    parts = [part for part in (prepend, input, append) if part is not None]
    result = cat(parts, dim) if n and len(parts) > 1 else input
    rounds = min(n, result.size(dim))
    for _ in range(rounds):
        length = result.size(dim) - 1
        later, earlier = result.narrow(dim, 1, length), result.narrow(dim, 0, length)
        result = later ^ earlier if result.dtype is dtypes.bool_ else later - earlier
    return into(out, result if rounds else result.clone())
