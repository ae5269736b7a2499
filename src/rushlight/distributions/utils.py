"""Tools for writing distributions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from numbers import Number
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import rushlight
from rushlight._core import dtypes
from rushlight._core.devices import DeviceLike
from rushlight._core.geometry import broadcast
from rushlight._subclasses.overrides import is_tensor_like
from rushlight._tensor import Tensor
from rushlight.autograd.grad_mode import enable_grad
from rushlight.distributions._support import Shape

__all__ = [
    "broadcast_all",
    "clamp_probs",
    "lazy_property",
    "logits_to_probs",
    "probs_to_logits",
    "tril_matrix_to_vec",
    "vec_to_tril_matrix",
]

R = TypeVar("R")
euler_constant = 0.5772156649015329


def broadcast_all(*values: Any) -> tuple[Tensor, ...]:
    """Tensors of one shape. Numbers take the dtype and device of the first tensor."""
    tensors = [each for each in values if not isinstance(each, Number)]
    if not all(map(is_tensor_like, tensors)):
        kinds = ", ".join(type(each).__name__ for each in values)
        raise ValueError(f"parameters must be tensors or numbers, not {kinds}")
    if not tensors:
        return tuple(rushlight.full((), each, dtype=dtypes.default.floating) for each in values)
    shape = broadcast(*(each.shape for each in tensors))
    tensors = [tensors[0].new_full((), x) if isinstance(x, Number) else x for x in values]
    return tuple(each if each.shape == shape else each.expand(shape) for each in tensors)


def _standard_normal(shape: Shape, dtype: dtypes.dtype, device: DeviceLike) -> Tensor:
    return rushlight.randn(tuple(shape), dtype=dtype, device=device)


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    """Sum over the last `dim` dimensions."""
    return value.sum(tuple(range(-min(dim, value.ndim), 0))) if dim else value


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """Probabilities from log-odds if `is_binary`, else from the last dimension's log-weights."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def clamp_probs(probs: Tensor) -> Tensor:
    """Probabilities kept one rounding error away from 0 and 1."""
    eps = dtypes.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """The inverse of `logits_to_probs`, kept finite."""
    probs = clamp_probs(probs)
    return probs.log() - (-probs).log1p() if is_binary else probs.log()


class lazy_property(Generic[R]):
    """An attribute that is computed at first use, with gradients on, and then kept."""

    def __init__(self, wrapped: Callable[[Any], R]) -> None:
        self.wrapped = wrapped
        functools.update_wrapper(self, wrapped)  # type: ignore[arg-type]

    def __get__(self, instance: Any, owner: Any = None) -> R:
        if instance is None:
            return self  # type: ignore[return-value]
        with enable_grad():
            value = self.wrapped(instance)
        setattr(instance, self.wrapped.__name__, value)
        return value

    if TYPE_CHECKING:

        def __set__(self, instance: Any, value: R) -> None: ...


def _row_lengths(size: int, diag: int) -> list[int]:
    if not -size <= diag < size:
        raise ValueError(f"a matrix of {size} rows has no diagonal {diag}")
    return [min(max(row + 1 + diag, 0), size) for row in range(size)]


def _places(size: int, diag: int, like: Tensor) -> tuple[Tensor, Tensor]:
    """Which elements of a flat matrix are in its lower triangle, and how many of those precede."""
    inside = like.new_ones(size, size, dtype=dtypes.int64).tril(diag).flatten()
    return inside > 0, inside.cumsum(0) - inside


def tril_matrix_to_vec(mat: Tensor, diag: int = 0) -> Tensor:
    """The elements up to diagonal `diag` of each square matrix, row after row."""
    size = mat.shape[-1]
    count, (inside, _) = sum(_row_lengths(size, diag)), _places(size, diag, mat)
    return mat.flatten(-2).index_select(-1, (~inside).argsort(dim=0, stable=True)[:count])


def vec_to_tril_matrix(vec: Tensor, diag: int = 0) -> Tensor:
    """The inverse of `tril_matrix_to_vec`, with zeros above the diagonal."""
    count = vec.shape[-1]
    size = max(-diag, diag + 1)
    while sum(_row_lengths(size, diag)) < count:
        size += 1
    if sum(_row_lengths(size, diag)) != count:
        raise ValueError(f"{count} values do not fill a lower triangle up to diagonal {diag}")
    if not count:
        return vec.new_zeros(*vec.shape[:-1], size, size)
    inside, order = _places(size, diag, vec)
    flat = vec.index_select(-1, order.clamp(max=count - 1)).where(inside, 0)
    return flat.unflatten(-1, (size, size))
