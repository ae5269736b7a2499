"""Modes that see every operator, beneath autograd."""

from typing import TYPE_CHECKING

from rushlight._core.missing import missing_name
from rushlight._subclasses.handlers import TorchDispatchMode, return_and_correct_aliasing
from rushlight._tensor import Tensor

__all__ = ["TorchDispatchMode", "is_traceable_wrapper_subclass", "return_and_correct_aliasing"]


def is_traceable_wrapper_subclass(t: object) -> bool:
    """Whether this is a tensor whose class can take it apart and put it together again."""
    methods = "__tensor_flatten__", "__tensor_unflatten__"
    return isinstance(t, Tensor) and all(hasattr(t, name) for name in methods)


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
