"""What the operators of linear algebra share."""

from __future__ import annotations

import functools

from rushlight._core import dtypes
from rushlight._core.dispatch import call
from rushlight._core.primitive import Primitive, Rule
from rushlight._core.spec import Spec
from rushlight._core.tensor import Tensor
from rushlight._ops._support import require_differentiable, spec_of
from rushlight._primitives import copies
from rushlight._primitives.linalg.matrices import column_major
from rushlight.autograd._folding import folded


@functools.cache
def _folded_call(primitive: Primitive) -> Rule:
    return folded(functools.partial(call, primitive))


def call_folded(primitive: Primitive, *arguments: object) -> Tensor:
    """As `call`, with a long derivative rule repeated from a record.

    An operator with several differentiable results cannot be folded as a whole.
    """
    result: Tensor = _folded_call(primitive)(*arguments)
    return result


def require_matrices(name: str, input: Tensor, *, square: bool = False) -> Spec:
    spec = spec_of(input)
    if spec.ndim < 2:
        raise RuntimeError(f"{name} needs a tensor with at least 2 dimensions, not {spec}")
    if square and spec.shape[-1] != spec.shape[-2]:
        raise RuntimeError(f"{name} needs square matrices, not {spec}")
    return spec


def require_factorisable(name: str, input: Tensor, *, square: bool = False) -> Spec:
    spec = require_matrices(name, input, square=square)
    require_differentiable(name, input)
    if dtypes.for_arithmetic(spec.dtype) is not spec.dtype:
        raise NotImplementedError(f"{name} needs single or double precision, not {spec.dtype}")
    return spec


def as_column_major(matrices: Tensor) -> Tensor:
    """A copy in the layout that PyTorch gives to factors."""
    return call(copies.convert, matrices, column_major(matrices._spec_))


def as_row_major(values: Tensor) -> Tensor:
    """A contiguous copy."""
    return call(copies.convert, values, values._spec_.fresh())
