"""The decorator by which PyTorch, and libraries that extend it, label parts of fx as stable."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def compatibility(is_backward_compatible: bool) -> Callable[[T], T]:
    """The label is only for readers, so what it decorates is unchanged."""
    return lambda decorated: decorated
