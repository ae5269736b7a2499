"""What scripts tell PyTorch's tracer. Recording is an eager call, so most markers have no work."""

from typing import TYPE_CHECKING

from rushlight._compiler.capture import dynamic
from rushlight._core import geometry
from rushlight._core.missing import lazy_submodules
from rushlight._ops._support import Dims, spec_of
from rushlight._tensor import Tensor
from rushlight.compiler import (
    allow_in_graph,
    assume_constant_result,
    disable,
    is_compiling,
    list_backends,
    reset,
)
from rushlight.nn.modules._compiled import OptimizedModule

__all__ = [
    "OptimizedModule",
    "allow_in_graph",
    "assume_constant_result",
    "disable",
    "graph_break",
    "is_compiling",
    "list_backends",
    "mark_dynamic",
    "mark_static",
    "mark_static_address",
    "maybe_mark_dynamic",
    "reset",
]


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


def mark_static_address(t: Tensor, guard: bool = False) -> None:
    """A hint. Compiled code takes addresses from a table, so they may change."""


def graph_break(msg: str = "") -> None:
    """A hint. The Python around it is recorded as one call all the same."""


if not TYPE_CHECKING:
    __getattr__ = lazy_submodules(__name__)
