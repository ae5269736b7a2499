"""Decides what `x[k]` is in a compiled function, for a 0-dim tensor `k`.

A copy that stands in for the view keeps the call in one graph, but is in step with `x` only until
the call returns. A true view reads `k`, which cuts the graph. So the real call makes true
views, and if that shows that no caller could tell, it is recorded again with copies.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from rushlight._core.geometry import replaced
from rushlight._core.tensor import Storage, Tensor, storage_of


class TensorIndices:
    """The tensors that one recording has indexed with a 0-dim tensor."""

    def __init__(self) -> None:
        self.are_views = self._are_contiguous = True
        self._sources: set[Storage] = set()

    def note(self, source: Tensor, dim: int) -> None:
        shape, strides = (replaced(x, dim) for x in (source._spec_.shape, source._spec_.strides))
        # Else `contiguous` and `reshape` would copy the view, and not what stands in for it.
        self._are_contiguous &= source._spec_.strided(shape, strides).is_contiguous
        self._sources.add(storage_of(source))

    def forget(self) -> None:
        self._sources.clear()

    def may_be_copies(self, inputs: Iterable[Tensor], results: Iterable[Tensor]) -> bool:
        """Whether there are any, and no result that may be one shares memory with what is left."""
        if not (self._sources and self._are_contiguous):
            return False
        older = {id(each): each for each in inputs}
        new = [storage_of(each) for each in results if id(each) not in older]
        left = Counter([*new, *map(storage_of, older.values())])
        return all(left[each] == 1 for each in self._sources.intersection(new))
