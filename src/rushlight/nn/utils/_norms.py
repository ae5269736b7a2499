"""The arithmetic that both forms of weight norm and of spectral norm share."""

from __future__ import annotations

from rushlight._ops.linalg.norms import vector_norm
from rushlight._tensor import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import is_lazy


def tensor_named(module: Module, name: str) -> Tensor:
    tensor = getattr(module, name, None)
    if not isinstance(tensor, Tensor):
        raise ValueError(f"{module._get_name()} has no parameter or buffer named {name!r}")
    if is_lazy(tensor):
        raise ValueError(f"{name!r} has no shape yet; call the lazy module once first")
    return tensor


def slice_norms(weight: Tensor, dim: int) -> Tensor:
    """The norm of each slice along `dim`, ready to broadcast. As in PyTorch, -1 means the whole."""
    if dim == -1:
        return vector_norm(weight)
    weight.size(dim)  # refuses a dimension that is out of range
    others = [each for each in range(weight.ndim) if each != dim % weight.ndim]
    return vector_norm(weight, 2, others, True) if others else weight.abs()


def with_norms(norms: Tensor, direction: Tensor, dim: int) -> Tensor:
    return direction * (norms / slice_norms(direction, dim))


def output_dim(module: Module) -> int:
    """The dimension of a layer's weight that runs over its outputs."""
    return 1 if getattr(module, "transposed", False) is True else 0


def as_matrix(weight: Tensor, dim: int) -> Tensor:
    return weight.movedim(dim, 0).reshape(weight.size(dim), -1)


def unit(vector: Tensor, eps: float) -> Tensor:
    return vector / vector_norm(vector).clamp_min(eps)


def random_unit_vectors(matrix: Tensor, eps: float) -> list[Tensor]:
    """Where the power iteration for the left and the right singular vector starts."""
    return [unit(matrix.new_empty(size).normal_(), eps) for size in matrix.shape]


def largest_singular_value(matrix: Tensor, left: Tensor, right: Tensor) -> Tensor:
    # Copies, so that a second call's iteration does not spoil the first one's backward.
    return left.conj().clone().dot(matrix.mv(right.clone()))


def require_iterations(count: int) -> None:
    if count <= 0:
        raise ValueError(f"n_power_iterations must be at least 1, not {count}")
