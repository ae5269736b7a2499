"""Integrals of sampled values, by the trapezoid rule."""

from __future__ import annotations

from typing import Any

from rushlight._core import dtypes
from rushlight._core.geometry import wrap_dim
from rushlight._core.tensor import Tensor
from rushlight._ops._precision import rounded_once
from rushlight._ops._support import Operand, as_factor, respelled, spec_of


def _ends(values: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """The values at the start and at the end of each interval."""
    count = max(values.size(dim) - 1, 0)
    return values.narrow(dim, 0, count), values.narrow(dim, values.size(dim) - count, count)


def _widths(name: str, x: Tensor, y: Tensor, dim: int) -> Tensor:
    if spec_of(x).ndim == 1:
        if x.shape[0] != y.size(dim):
            raise RuntimeError(f"{name} has {x.shape[0]} points in x for {y.size(dim)} values")
        x = x.view(x.shape[0], *(1,) * (y.ndim - dim - 1))
    start, end = _ends(x.view((1,) * (y.ndim - x.ndim) + x._spec_.shape), dim)
    return end - start


def _areas(name: str, y: Tensor, x: Tensor | None, dx: Operand | None, dim: int) -> Tensor:
    if x is not None and dx is not None:
        raise TypeError(f"{name} takes x or dx, not both")
    if y.dtype is dtypes.bool_ or (x is not None and spec_of(x).dtype is dtypes.bool_):
        raise RuntimeError(f"{name} needs numbers, not booleans")
    if isinstance(dx, (complex, bool)):
        raise RuntimeError(f"{name} needs a real number for dx, not {dx}")
    start, end = _ends(y, dim)
    widths = as_factor(1 if dx is None else dx, y) if x is None else _widths(name, x, y, dim)
    return (start + end) * widths / 2


@rounded_once
def trapezoid(
    y: Tensor, x: Tensor | None = None, *, dx: Operand | None = None, dim: int = -1, **aliases: Any
) -> Tensor:
    """The integral of `y` along `dim`. Its points lie at `x`, or `dx` apart, by default 1."""
    if aliases:
        return respelled(trapezoid, aliases, y, x, dx=dx, dim=dim)
    dim = wrap_dim(dim, spec_of(y).ndim)
    return _areas("trapezoid", y, x, dx, dim).sum(dim) if y.size(dim) else y.sum(dim).to(y.dtype)


@rounded_once
def cumulative_trapezoid(
    y: Tensor, x: Tensor | None = None, *, dx: Operand | None = None, dim: int = -1, **aliases: Any
) -> Tensor:
    """As `trapezoid`, from the first point up to each later one."""
    if aliases:
        return respelled(cumulative_trapezoid, aliases, y, x, dx=dx, dim=dim)
    dim = wrap_dim(dim, spec_of(y).ndim)
    return _areas("cumulative_trapezoid", y, x, dx, dim).cumsum(dim)


trapz = trapezoid
