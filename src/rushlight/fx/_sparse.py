"""Sparse tensors at the edges of a graph. Saved graphs name `parts_of` and `assembled`."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._core import layouts
from rushlight._core.kinds import is_composite
from rushlight._tensor import Tensor

Form = tuple[layouts.layout, tuple[int, ...], bool]  # the layout, the shape, and whether coalesced


def taken_apart(x: Tensor) -> tuple[Form, list[Tensor]]:
    from rushlight.sparse._tensor import is_sparse

    assert is_sparse(x)
    parts = [each for each in (x._pointers_, x._indices_, x._values_) if each is not None]
    return (x.layout, tuple(x.shape), x._is_coalesced_), parts


def parts_of(
    x: Tensor, layout: layouts.layout, shape: Sequence[int], is_coalesced: bool
) -> list[Tensor]:
    """The indices and values of an argument, if it is like the one that was traced."""
    fits = is_composite(x) and x.layout is layout and x.shape == tuple(shape)
    if not fits or (is_coalesced and x.is_sparse and not x.is_coalesced()):
        wanted = f"{'coalesced ' * is_coalesced}tensor of {layout} and shape {tuple(shape)}"
        raise RuntimeError(f"this graph was traced for a {wanted}")
    return taken_apart(x)[1]


def assembled(
    layout: layouts.layout, shape: Sequence[int], is_coalesced: bool, *parts: Tensor
) -> Tensor:
    """A sparse tensor of these very parts."""
    from rushlight.sparse._tensor import compressed, coo, kind_for

    *pointers, indices, values = parts
    if layout is layouts.sparse_coo:
        return coo(indices, values, shape, is_coalesced)
    return compressed(kind_for(layout), pointers[0], indices, values, shape)
