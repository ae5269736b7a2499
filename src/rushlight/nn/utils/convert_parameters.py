"""A model's parameters as one vector."""

from __future__ import annotations

from collections.abc import Iterable

from rushlight._ops.manipulation import cat
from rushlight._tensor import Tensor

__all__ = ["parameters_to_vector", "vector_to_parameters"]


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """The elements of all the parameters, one after another."""
    return cat([parameter.flatten() for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Make each parameter show its stretch of `vec`, whose memory it then shares."""
    if not isinstance(vec, Tensor):
        raise TypeError(f"vec must be a tensor, not {type(vec).__name__}")
    listed = list(parameters)
    needed = sum(parameter.numel() for parameter in listed)
    if vec.ndim != 1 or len(vec) < needed:
        raise RuntimeError(f"the parameters need {needed} values, not shape {tuple(vec.shape)}")
    start = 0
    for parameter in listed:
        parameter.data = vec.detach().narrow(0, start, parameter.numel()).view_as(parameter)
        start += parameter.numel()
