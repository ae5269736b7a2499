"""Derivatives of sampled values, by finite differences."""

from __future__ import annotations

from typing import Any

from rushlight._core import dtypes
from rushlight._core.geometry import integers, wrap_dim
from rushlight._core.tensor import Tensor
from rushlight._ops._precision import rounded_once
from rushlight._ops._support import Dims, cast, require_one_device, respelled, spec_of
from rushlight._ops.copying import cat

__all__ = ["gradient"]


@rounded_once
def gradient(
    input: Tensor, *, spacing: Any = None, dim: Dims = None, edge_order: int = 1, **aliases: Any
) -> tuple[Tensor, ...]:
    """The derivative along each of `dim`, to second order, or to `edge_order` at the ends.

    `spacing` is the distance between samples, or a list with one entry for each dimension: a
    distance, or a vector of the samples' coordinates.
    """
    if aliases:
        return respelled(gradient, aliases, input, spacing=spacing, dim=dim, edge_order=edge_order)
    spec = spec_of(input)
    dims = spec.dims if dim is None else [wrap_dim(each, spec.ndim) for each in integers((dim,))]
    is_listed = isinstance(spacing, (tuple, list))
    spacings = spacing if is_listed else [1 if spacing is None else spacing] * len(dims)
    if isinstance(spacing, Tensor) and spacing.ndim:
        raise TypeError("gradient takes coordinates in a list, with a vector for each dimension")
    if spec.dtype in (dtypes.bool_, dtypes.uint8):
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
