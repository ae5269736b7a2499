"""Products of vectors and matrices."""

from __future__ import annotations

import math

from rushlight.core import dtypes, geometry
from rushlight.core.dispatch import call_binary
from rushlight.core.tensor_base import Tensor
from rushlight.operators._support import Operand, into, require_one_device, scaled, spec_of
from rushlight.primitives.matmul import dot as inner_product
from rushlight.primitives.matmul import matmul as product

__all__ = ["addmm", "bmm", "dot", "matmul", "mm", "mv", "outer"]


def _require_ranks(name: str, first: Tensor, second: Tensor, ranks: tuple[int, int]) -> None:
    if (spec_of(first).ndim, spec_of(second).ndim) != ranks:
        raise RuntimeError(
            f"{name} needs tensors with {ranks[0]} and {ranks[1]} dimensions, "
            f"not shapes {tuple(first.shape)} and {tuple(second.shape)}"
        )


def matmul(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The matrix product. Vectors act as a row or a column, and leading dimensions broadcast."""
    if out is None and isinstance(input, Tensor) and isinstance(other, Tensor):
        ndim = input._spec.ndim
        if 0 < ndim <= 2 and ndim == other._spec.ndim:
            return call_binary(product if ndim == 2 else inner_product, input, other)
    left, right = spec_of(input).shape, spec_of(other).shape
    if not left or not right:
        raise RuntimeError(
            f"matmul needs at least one dimension each, not shapes {left} and {right}"
        )
    if len(right) == 1:
        result = matmul(input, other.unsqueeze(1)).squeeze(-1)
    elif len(right) == 2:
        rows = input.reshape(math.prod(left[:-1]), left[-1])
        result = call_binary(product, rows, other).view(*left[:-1], right[1])
    elif len(left) == 1:
        result = matmul(input.unsqueeze(0), other).squeeze(-2)
    else:
        batch = geometry.broadcast(left[:-2], right[:-2])
        result = call_binary(
            product, input.expand(batch + left[-2:]), other.expand(batch + right[-2:])
        )
    return result if out is None else into(out, result)


def mm(input: Tensor, mat2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The product of two matrices."""
    _require_ranks("mm", input, mat2, (2, 2))
    return into(out, call_binary(product, input, mat2))


def bmm(input: Tensor, mat2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The products of two equally long batches of matrices."""
    _require_ranks("bmm", input, mat2, (3, 3))
    return into(out, call_binary(product, input, mat2))


def mv(input: Tensor, vec: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The product of a matrix and a vector."""
    _require_ranks("mv", input, vec, (2, 1))
    return matmul(input, vec, out=out)


def dot(input: Tensor, tensor: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inner product of two vectors."""
    _require_ranks("dot", input, tensor, (1, 1))
    return into(out, call_binary(inner_product, input, tensor))


def outer(input: Tensor, vec2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The matrix of all products of an element of each vector."""
    _require_ranks("outer", input, vec2, (1, 1))
    return into(out, input.unsqueeze(1) * vec2)


def addmm(
    input: Tensor,
    mat1: Tensor,
    mat2: Tensor,
    *,
    beta: Operand = 1,
    alpha: Operand = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`beta * input + alpha * (mat1 @ mat2)`. With `beta=0`, a NaN in `input` does not spread."""
    require_one_device("addmm", input=input, mat1=mat1, mat2=mat2)
    result = mm(mat1, mat2)
    if spec_of(input).dtype is not result.dtype or not geometry.expands_to(
        input.shape, result.shape
    ):
        raise RuntimeError(f"addmm cannot add {input._spec} to a product of {result._spec}")
    if isinstance(beta, Tensor):
        input = input.masked_fill(beta.to(input.device) == 0, 0)
    elif beta == 0:
        input = input.masked_fill(input.new_ones((), dtype=dtypes.bool_), 0)
    return into(out, scaled(result, alpha) + scaled(input, beta))
