"""What scripts tell PyTorch's tracer. Recording is an eager call, so most markers have no work."""

from typing import TYPE_CHECKING, TypeVar

from rushlight._compiler.capture import dynamic
from rushlight._core import geometry
from rushlight._core.missing import missing_name
from rushlight._ops._support import Dims, spec_of
from rushlight._tensor import Tensor
from rushlight.compiler import disable, is_compiling, reset

__all__ = [
    "allow_in_graph",
    "assume_constant_result",
    "disable",
    "is_compiling",
    "mark_dynamic",
    "mark_static",
    "maybe_mark_dynamic",
    "reset",
]

T = TypeVar("T")


def allow_in_graph(fn: T) -> T:
    """The function itself, which is recorded like any other."""
    return fn


def assume_constant_result(fn: T) -> T:
    """The function itself. Nothing is assumed: what it reads is guarded as usual."""
    return fn


def mark_dynamic(t: Tensor, index: Dims, *, min: int | None = None, max: int | None = None) -> None:
    """Have `compile` treat these dimensions as changing from the first recording on.

    The present sizes must lie between `min` and `max`. Later ones need not.
    """
    dims = geometry.wrap_dims(index, spec_of(t).ndim)
    for size in (t.shape[dim] for dim in dims):
        if (min is not None and size < min) or (max is not None and size > max):
            raise ValueError(f"a size of {size} is not within min={min} and max={max}")
    dynamic.mark(t, dims, is_dynamic=True)


def maybe_mark_dynamic(t: Tensor, index: Dims) -> None:
    """The same as `mark_dynamic`, which never fails where a size must stay a number."""
    mark_dynamic(t, index)


def mark_static(t: Tensor, index: Dims = None) -> None:
    """Have `compile` keep these dimensions, or all, as numbers even if they change."""
    dynamic.mark(t, geometry.wrap_dims(index, spec_of(t).ndim), is_dynamic=False)


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
