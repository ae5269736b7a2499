"""Products of vectors and matrices."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from rushlight._core import dtypes, geometry, symbolic
from rushlight._core.dispatch import call
from rushlight._core.tensor import Tensor
from rushlight._ops._precision import rounded_once
from rushlight._ops._support import (
    Operand,
    cast,
    into,
    require_differentiable,
    require_one_device,
    scaled,
    spec_of,
    with_dense_gradient,
)
from rushlight._primitives.copies import HALVES
from rushlight._primitives.matmul import dot as inner_product
from rushlight._primitives.matmul import half_affine
from rushlight._primitives.matmul import matmul as product

__all__ = [
    "addbmm",
    "addmm",
    "addmv",
    "addr",
    "baddbmm",
    "bmm",
    "dot",
    "inner",
    "kron",
    "matmul",
    "mm",
    "mv",
    "outer",
    "vdot",
]


def _require_ranks(name: str, first: Tensor, second: Tensor, ranks: tuple[int, int]) -> None:
    if (spec_of(first).ndim, spec_of(second).ndim) != ranks:
        raise RuntimeError(
            f"{name} needs tensors with {ranks[0]} and {ranks[1]} dimensions, "
            f"not shapes {tuple(first.shape)} and {tuple(second.shape)}"
        )


def matmul(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The matrix product. Vectors act as a row or a column, and leading dimensions broadcast."""
    if out is None and isinstance(input, Tensor) and isinstance(other, Tensor):
        ndim = input._spec_.ndim
        if 0 < ndim <= 2 and ndim == other._spec_.ndim:
            return call(product if ndim == 2 else inner_product, input, other)
    left, right = spec_of(input).shape, spec_of(other).shape
    if not left or not right:
        raise RuntimeError(
            f"matmul needs at least one dimension each, not shapes {left} and {right}"
        )
    if len(right) == 1:
        result = matmul(input, other.unsqueeze(1)).squeeze(-1)
    elif len(right) == 2:
        rows = input.reshape(math.prod(left[:-1]), left[-1])
        result = call(product, rows, other).view(*left[:-1], right[1])
    elif len(left) == 1:
        result = matmul(input.unsqueeze(0), other).squeeze(-2)
    else:
        batch = geometry.broadcast(left[:-2], right[:-2])
        result = call(product, input.expand(batch + left[-2:]), other.expand(batch + right[-2:]))
    return result if out is None else into(out, result)


def mm(input: Tensor, mat2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The product of two matrices."""
    _require_ranks("mm", input, mat2, (2, 2))
    return into(out, call(product, input, mat2))


def bmm(input: Tensor, mat2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The products of two equally long batches of matrices."""
    _require_ranks("bmm", input, mat2, (3, 3))
    return into(out, call(product, input, mat2))


def mv(input: Tensor, vec: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The product of a matrix and a vector."""
    _require_ranks("mv", input, vec, (2, 1))
    return matmul(input, vec, out=out)


def dot(input: Tensor, tensor: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inner product of two vectors."""
    _require_ranks("dot", input, tensor, (1, 1))
    return into(out, call(inner_product, input, tensor))


def outer(input: Tensor, vec2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The matrix of all products of an element of each vector."""
    _require_ranks("outer", input, vec2, (1, 1))
    return into(out, input.unsqueeze(1) * vec2)


def vdot(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """As `dot`, with the first vector conjugated."""
    _require_ranks("vdot", input, other, (1, 1))
    return dot(input.conj(), other, out=out)


@rounded_once
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1, out: Tensor | None = None) -> Tensor:
    """`vdot` of the vectors along `dim`. The two tensors broadcast."""
    require_differentiable("linalg.vecdot", x)
    require_one_device("linalg.vecdot", x=x, y=y)
    if x.dtype is not spec_of(y).dtype:
        raise RuntimeError(f"linalg.vecdot needs one dtype, not {x.dtype} and {y.dtype}")
    if x.ndim == y.ndim == 1 and dim in (0, -1):
        return vdot(x, y, out=out)
    return into(out, (x.conj() * y).sum(dim))


def inner(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The sums of products along the last dimension of each. A 0-dim tensor just multiplies."""
    left, right = spec_of(input).shape, spec_of(other).shape
    if not left or not right:
        return into(out, input * other)
    if left[-1] != right[-1]:
        raise RuntimeError(f"inner needs last dimensions of one size, not shapes {left}, {right}")
    rows = other.reshape(math.prod(right[:-1]), right[-1])
    return into(out, matmul(input, rows.mT).view(left[:-1] + right[:-1]))


def kron(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The Kronecker product: a block `x * other` for each element `x` of `input`."""
    ndim = max(spec_of(input).ndim, spec_of(other).ndim)
    left, right = ((1,) * (ndim - each.ndim) + each._spec_.shape for each in (input, other))
    blocks = input.reshape([size for length in left for size in (length, 1)])
    blocks = blocks * other.reshape([size for length in right for size in (1, length)])
    return into(out, blocks.contiguous().view([a * b for a, b in zip(left, right, strict=True)]))


def _weighted(term: Tensor, factor: Operand, ignores_at_zero: bool = True) -> Tensor:
    """`factor * term`, where a factor of 0 also removes NaN and infinity."""
    if not term.dtype._differentiable and isinstance(factor, (float, Tensor)):
        factor = (
            cast(factor, term.dtype) if isinstance(factor, Tensor) else symbolic.truncated(factor)
        )
    if ignores_at_zero and isinstance(factor, Tensor):
        term = term.masked_fill(factor.to(term.device) == 0, 0)
    elif ignores_at_zero and factor == 0:
        term = term.masked_fill(term.new_ones((), dtype=dtypes.bool_), 0)
    return scaled(term, factor)


def _added(name: str, input: Tensor, result: Tensor, beta: Operand, alpha: Operand) -> Tensor:
    spec = spec_of(input)
    require_one_device(name, input=input, product=result)
    if spec.dtype is not result.dtype or not geometry.expands_to(spec.shape, result._spec_.shape):
        raise RuntimeError(f"{name} cannot add {spec} to a product of {result._spec_}")
    return _weighted(result, alpha, ignores_at_zero=name != "addr") + _weighted(input, beta)


def _in_old_order(function: Callable[..., Tensor], *args: Any, out: Tensor | None) -> Tensor:
    """Old code gives `beta`, and then perhaps `alpha`, by position before the two factors."""
    *leading, first, second = args
    input = leading.pop(0 if isinstance(leading[0], Tensor) and leading[0].ndim else 1)
    if len(leading) > 2 or any(isinstance(each, Tensor) and each.ndim for each in leading):
        raise TypeError(f"{function.__name__} takes three tensors, and beta and alpha by keyword")
    weights = dict(zip(("beta", "alpha"), leading, strict=False))
    return function(input, first, second, **weights, out=out)


def addmm(
    input: Tensor,
    mat1: Tensor,
    mat2: Tensor,
    *old: Any,
    beta: Operand = 1,
    alpha: Operand = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`beta * input + alpha * (mat1 @ mat2)`. With `beta=0`, a NaN in `input` does not spread."""
    if old:
        return _in_old_order(addmm, input, mat1, mat2, *old, out=out)
    if spec_of(mat1).dtype not in HALVES:
        return into(out, _added("addmm", input, mm(mat1, mat2), beta, alpha))
    is_plain = all(type(each) is int and each == 1 for each in (beta, alpha))
    if is_plain and fits_half_affine(mat1, mat2, input):
        return into(out, half_affine(mat1, mat2, input))
    return into(out, _scaled_addmm(input, mat1, mat2, beta, alpha))


@rounded_once
def _scaled_addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, beta: Operand, alpha: Operand
) -> Tensor:
    return _added("addmm", input, mm(mat1, mat2), beta, alpha)


def fits_half_affine(x: Tensor, y: Tensor, bias: Tensor) -> bool:
    left, right, added = spec_of(x), spec_of(y), spec_of(bias)
    if not (left.ndim == right.ndim == 2 and left.dtype is right.dtype is added.dtype):
        return False
    return geometry.expands_to(added.shape, (left.shape[0], right.shape[1]))


@rounded_once
def addmv(
    input: Tensor,
    mat: Tensor,
    vec: Tensor,
    *old: Any,
    beta: Operand = 1,
    alpha: Operand = 1,
    out: Tensor | None = None,
) -> Tensor:
    """As `addmm`, for the product of a matrix and a vector."""
    if old:
        return _in_old_order(addmv, input, mat, vec, *old, out=out)
    return into(out, _added("addmv", input, mv(mat, vec), beta, alpha))


@rounded_once
def baddbmm(
    input: Tensor,
    batch1: Tensor,
    batch2: Tensor,
    *old: Any,
    beta: Operand = 1,
    alpha: Operand = 1,
    out: Tensor | None = None,
) -> Tensor:
    """As `addmm`, for the batch of products that `bmm` gives."""
    if old:
        return _in_old_order(baddbmm, input, batch1, batch2, *old, out=out)
    return into(out, _added("baddbmm", input, bmm(batch1, batch2), beta, alpha))


@rounded_once
def addbmm(
    input: Tensor,
    batch1: Tensor,
    batch2: Tensor,
    *old: Any,
    beta: Operand = 1,
    alpha: Operand = 1,
    out: Tensor | None = None,
) -> Tensor:
    """As `addmm`, for the sum of the products that `bmm` gives."""
    if old:
        return _in_old_order(addbmm, input, batch1, batch2, *old, out=out)
    _require_ranks("addbmm", batch1, batch2, (3, 3))
    if (batch1.shape[0], batch1.shape[2]) != batch2.shape[:2]:
        raise RuntimeError(f"addbmm cannot multiply {batch1._spec_} by {batch2._spec_}")
    total = mm(with_dense_gradient(batch1).transpose(0, 1).flatten(1), batch2.flatten(0, 1))
    return into(out, _added("addbmm", input, total, beta, alpha))


@rounded_once
def addr(
    input: Tensor,
    vec1: Tensor,
    vec2: Tensor,
    *old: Any,
    beta: Operand = 1,
    alpha: Operand = 1,
    out: Tensor | None = None,
) -> Tensor:
    """As `addmm`, for the outer product of two vectors. The dtypes may differ."""
    if old:
        return _in_old_order(addr, input, vec1, vec2, *old, out=out)
    result = outer(vec1, vec2)
    dtype = dtypes.promote_types(spec_of(input).dtype, result.dtype)
    if not dtype._differentiable and any(isinstance(x, (float, complex)) for x in (beta, alpha)):
        raise RuntimeError(f"addr needs whole numbers for beta and alpha with tensors of {dtype}")
    return into(out, _added("addr", cast(input, dtype), cast(result, dtype), beta, alpha))
