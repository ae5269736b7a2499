"""A tensor's sizes, strides and kind of dtype, and `result_type`."""

from __future__ import annotations

from typing import Any, overload

from rushlight._core import dtypes
from rushlight._core import tensor as tensor_base
from rushlight._core.geometry import Shape, Size, wrap_dim
from rushlight._core.gpus import OutOfMemoryError
from rushlight._core.kinds import ZERO, innermost, kind_of, unwrap_closed
from rushlight._core.spec import common_dtype
from rushlight._core.state import not_replayable
from rushlight._core.tensor import Tensor
from rushlight._ops._support import Operand, spec_of
from rushlight._primitives import copies
from rushlight.autograd._tape import history

__all__ = [
    "OutOfMemoryError", "_assert", "is_complex", "is_floating_point", "is_inference", "is_nonzero",
    "is_same_size", "is_signed", "is_tensor", "numel", "result_type",
]  # fmt: skip


def is_tensor(obj: object) -> bool:
    """Whether `obj` is a tensor."""
    return isinstance(obj, Tensor)


def numel(input: Tensor) -> int:
    """The number of elements."""
    return spec_of(input).numel


def is_floating_point(input: Tensor) -> bool:
    """Whether the elements are real floating-point numbers."""
    return spec_of(input).dtype.is_floating_point


def is_complex(input: Tensor) -> bool:
    """Whether the elements are complex numbers."""
    return spec_of(input).dtype.is_complex


def always_false(self: Tensor) -> bool:
    """False: every tensor is strided, and on the CPU, a CUDA device or the meta device."""
    return False


def is_inference(input: Tensor) -> bool:
    """Whether its memory was made in `inference_mode`. It is an ordinary tensor all the same."""
    spec_of(input)
    if tensor_base.has_inference_tensors:  # no guard covers it
        not_replayable("asks whether a tensor was made in inference_mode")
    return hasattr(input._storage_ or input, "_is_inference_")


def output_nr(self: Tensor) -> int:
    """Which of its operator's results it is, if it has a `grad_fn`, and otherwise 0."""
    return getattr(history(unwrap_closed(self)), "index", 0)


def is_signed(input: Tensor) -> bool:
    """Whether the dtype holds negative numbers."""
    return spec_of(input).dtype.is_signed


def is_same_size(input: Tensor, other: Tensor) -> bool:
    """Whether the two have one shape."""
    return spec_of(input).shape == spec_of(other).shape


def is_nonzero(input: Tensor) -> bool:
    """Whether the only element is not 0. This reads it."""
    spec_of(input)
    return bool(input)


def _assert(condition: Any, message: str) -> None:
    """`assert condition, message`, but a tensor is not read, so that it batches and compiles."""
    if isinstance(condition, Tensor) and condition.numel() == 1:
        copies.check(condition.bool(), AssertionError, message)
    elif not condition:
        raise AssertionError(message)


def _along(values: Shape, dim: int) -> int:
    if not values:
        raise IndexError(f"dim {dim} was given, but the tensor has no dimensions")
    return values[wrap_dim(dim, len(values))]


@overload
def size(self: Tensor, dim: None = None) -> Size: ...
@overload
def size(self: Tensor, dim: int) -> int: ...
def size(self: Tensor, dim: int | None = None) -> Size | int:
    """The shape, or the size of one dimension."""
    return self._spec_.size if dim is None else _along(self._spec_.shape, dim)


@overload
def stride(self: Tensor, dim: None = None) -> Shape: ...
@overload
def stride(self: Tensor, dim: int) -> int: ...
def stride(self: Tensor, dim: int | None = None) -> Shape | int:
    """How many elements apart neighbours lie in memory, along each dimension or along one."""
    return self._spec_.strides if dim is None else _along(self._spec_.strides, dim)


def result_type(tensor: Operand, other: Operand) -> dtypes.dtype:
    """The dtype that arithmetic on the two gives."""
    operands = (tensor, other)
    return common_dtype(
        [each._spec_ if isinstance(each, Tensor) else each.__class__ for each in operands]
    )


def is_lazy_zero(self: Tensor) -> bool:
    """Whether it is made of zeros that take no memory."""
    return kind_of(innermost(self)) is ZERO
