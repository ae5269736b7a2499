"""Which elements an in-place operator sets, as a mask. Each takes that operator's arguments."""

from __future__ import annotations

from rushlight._core.tensor import Tensor
from rushlight._ops._support import places_of


def by_mask(x: Tensor, mask: Tensor, *_: object, **__: object) -> Tensor:
    return mask


def by_scatter(x: Tensor, dim: int, index: Tensor, *_: object, **__: object) -> Tensor:
    return places_of(x).scatter(dim, index, True)


def by_index(x: Tensor, dim: int, index: Tensor, *_: object, **__: object) -> Tensor:
    return places_of(x).index_fill(dim, index.long(), True)


def by_tril(x: Tensor, diagonal: int = 0) -> Tensor:
    return ~(~places_of(x)).tril(diagonal)


def by_triu(x: Tensor, diagonal: int = 0) -> Tensor:
    return ~(~places_of(x)).triu(diagonal)
