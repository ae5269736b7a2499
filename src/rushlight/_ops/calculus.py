"""Differences, derivatives and integrals of sampled values."""

from __future__ import annotations

from typing import Any

from rushlight._core import dtypes, marks
from rushlight._core.geometry import integers, wrap_dim
from rushlight._core.tensor import Tensor
from rushlight._ops._support import (
    Dims,
    Operand,
    as_factor,
    cast,
    into,
    require_one_device,
    rounded_once,
    spec_of,
)
from rushlight._ops.manipulation import cat

__operators__ = marks.Operators.FOLDED

__all__ = ["cumulative_trapezoid", "diff", "gradient", "trapezoid", "trapz"]


def diff(
    input: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The differences of neighbours along `dim`, taken `n` times."""
    if not spec_of(input).ndim or n < 0:
        raise RuntimeError(f"diff needs n >= 0 and a dimension, not n={n} and {input._spec_}")
    parts = [part for part in (prepend, input, append) if part is not None]
    result = cat(parts, dim) if n and len(parts) > 1 else input
    rounds = min(n, result.size(dim))
    for _ in range(rounds):
        length = result.size(dim) - 1
        later, earlier = result.narrow(dim, 1, length), result.narrow(dim, 0, length)
        result = later ^ earlier if result.dtype is dtypes.bool_ else later - earlier
    return into(out, result if rounds else result.clone())


@rounded_once
def gradient(
    input: Tensor, *, spacing: Any = None, dim: Dims = None, edge_order: int = 1
) -> tuple[Tensor, ...]:
    """The derivative along each of `dim`, to second order, or to `edge_order` at the ends.

    `spacing` is the distance between samples, or a list with one entry for each dimension: a
    distance, or a vector of the samples' coordinates.
    """
    spec = spec_of(input)
    dims = spec.dims if dim is None else [wrap_dim(each, spec.ndim) for each in integers((dim,))]
    is_listed = isinstance(spacing, (tuple, list))
    spacings = spacing if is_listed else [1 if spacing is None else spacing] * len(dims)
    if isinstance(spacing, Tensor) and spacing.ndim:
        raise TypeError("gradient takes coordinates in a list, with a vector for each dimension")
    if not spec.dtype.is_signed:
        raise RuntimeError(f"gradient needs a signed dtype for its differences, not {spec.dtype}")
    if edge_order not in (1, 2):
        raise RuntimeError(f"edge_order must be 1 or 2, not {edge_order}")
    if len(spacings) != len(dims) or len(set(dims)) != len(dims):
        raise RuntimeError(
            f"gradient needs distinct dimensions and a spacing for each, but got {len(spacings)} "
            f"spacings for dimensions {list(dims)}"
        )
    for each in dims:
        if input.size(each) <= edge_order:
            raise RuntimeError(
                f"with edge_order={edge_order}, gradient needs at least {edge_order + 1} samples, "
                f"but dimension {each} has {input.size(each)}"
            )
    return tuple(_slopes(input, *each, edge_order) for each in zip(spacings, dims, strict=True))


def _slopes(values: Tensor, spacing: Any, dim: int, edge_order: int) -> Tensor:
    length = values.shape[dim]
    first_share: Tensor | float = 0.5
    last_share: Tensor | float = 0.5
    if isinstance(spacing, Tensor) and spacing.ndim:
        require_one_device("gradient", input=values, coordinates=spacing)
        if spacing.shape != (length,):
            raise RuntimeError(
                f"gradient needs a vector of {length} coordinates, not shape {tuple(spacing.shape)}"
            )
        runs = spacing.diff().view(length - 1, *[1] * (values.ndim - dim - 1))
        slopes = values.diff(dim=dim) / runs
        # How far each inner point lies from its earlier neighbour towards its later one.
        shares = cast(runs[:-1], slopes.dtype) / cast(runs[:-1] + runs[1:], slopes.dtype)
        first_share, last_share = shares[:1], 1 - shares[-1:]
        earlier, later = slopes.narrow(dim, 0, length - 2), slopes.narrow(dim, 1, length - 2)
        inner = earlier * (1 - shares) + later * shares
    else:
        if isinstance(spacing, Tensor):  # it stands for a number, so it may be anywhere
            dtype = dtypes.for_arithmetic(dtypes.to_floating(values.dtype))
            spacing = spacing.to(values.device, None if spacing.is_complex() else dtype)
        slopes = values.diff(dim=dim) / spacing
        earlier, later = values.narrow(dim, 0, length - 2), values.narrow(dim, 2, length - 2)
        inner = (later - earlier) / (2 * spacing)
    first, last = slopes.narrow(dim, 0, 1), slopes.narrow(dim, -1, 1)
    if edge_order == 2:
        first = first - (slopes.narrow(dim, 1, 1) - first) * first_share
        last = last + (last - slopes.narrow(dim, -2, 1)) * last_share
    return cat([first, inner, last], dim)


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
    y: Tensor, x: Tensor | None = None, *, dx: Operand | None = None, dim: int = -1
) -> Tensor:
    """The integral of `y` along `dim`. Its points lie at `x`, or `dx` apart, by default 1."""
    dim = wrap_dim(dim, spec_of(y).ndim)
    return _areas("trapezoid", y, x, dx, dim).sum(dim) if y.size(dim) else y.sum(dim).to(y.dtype)


@rounded_once
def cumulative_trapezoid(
    y: Tensor, x: Tensor | None = None, *, dx: Operand | None = None, dim: int = -1
) -> Tensor:
    """As `trapezoid`, from the first point up to each later one."""
    dim = wrap_dim(dim, spec_of(y).ndim)
    return _areas("cumulative_trapezoid", y, x, dx, dim).cumsum(dim)


trapz = trapezoid
