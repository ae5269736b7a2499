"""`x[k]`, for a 0-dim `k` that cannot be read because it is a batch or is being recorded.

No view can start at an unknown place, so the result is a copy that stands in for one: a write to
either of the two is repeated in the other.
"""

from __future__ import annotations

import weakref
from dataclasses import dataclass

from rushlight._core.dispatch import call
from rushlight._core.kinds import Level
from rushlight._core.state import not_replayable, state
from rushlight._core.tensor import Tensor, storage_of
from rushlight._primitives import copies, indexing, views


@dataclass(eq=False)
class _Link:
    """The copy's storage keeps it alive."""

    source: Tensor
    position: Tensor
    dim: int
    copy: weakref.ref[Tensor]
    levels: tuple[Level, ...]
    is_writing: bool = False

    def __call__(self, written: Tensor, is_the_copy: bool) -> None:
        if self.is_writing or state.stack.levels[: len(self.levels)] != self.levels:
            return
        self.is_writing = True
        try:
            if is_the_copy:
                self._write_back(written)
            elif (copy := self.copy()) is not None:
                call(copies.copy, copy, self._picked(), into=copy)
            else:
                not_replayable(
                    "writes a tensor while only an alias of a part that it picked is left"
                )
        finally:
            self.is_writing = False

    def _picked(self) -> Tensor:
        return call(indexing.index, self.source, self.position, self.dim, True)

    def _write_back(self, written: Tensor) -> None:
        if (copy := self.copy()) is None:  # only an alias of it is left, such as its `data`
            copy, spec = self._picked(), written._spec_
            start = written._offset_ // spec.dtype.itemsize
            call(views.as_strided, copy, spec.shape, spec.strides, start).copy_(written)
        params = self.dim, True, False
        call(indexing.index_put, self.source, copy, self.position, *params, into=self.source)


def selected(source: Tensor, dim: int, position: Tensor) -> Tensor:
    copy = call(indexing.index, source, position, dim, True)
    link = _Link(source, position.clone(), dim, weakref.ref(copy), state.stack.levels)
    storage_of(copy).on_write = {link: lambda written: link(written, True)}
    storage = storage_of(source)
    storage.on_write = listeners = getattr(storage, "on_write", {})
    reference = weakref.ref(link, listeners.pop)
    listeners[reference] = lambda written: (alive := reference()) and alive(written, False)
    return copy
