"""`x[k]`, for a 0-dim `k` that cannot be read because it is a batch or is being recorded.

No view can start at an unknown place, so the result is a copy that stands in for one: a write to
either of the two is repeated in the other.
"""

from __future__ import annotations

import weakref
from dataclasses import dataclass

from rushlight.autograd.tape import from_its_base
from rushlight.core.dispatch import call
from rushlight.core.kinds import Level
from rushlight.core.spec import Spec
from rushlight.core.state import state
from rushlight.core.tensor_base import Tensor, storage_of
from rushlight.primitives import copies, indexing, views


@dataclass(eq=False)
class _Link:
    """The copy's storage keeps it alive."""

    source: Tensor
    position: Tensor
    dim: int
    copy: weakref.ref[Tensor]
    spec: Spec
    levels: tuple[Level, ...]
    is_writing: bool = False

    def __call__(self, written: Tensor, is_the_copy: bool) -> None:
        if self.is_writing or state.levels[: len(self.levels)] != self.levels:
            return
        self.is_writing = True
        try:
            if is_the_copy:
                self._write_back(written)
            elif (copy := self.copy()) is not None:
                picked = call(indexing.index, self.source, self.position, self.dim, True)
                call(copies.copy, copy, picked, into=copy)
        finally:
            self.is_writing = False

    def _write_back(self, written: Tensor) -> None:
        copy, spec = self.copy(), self.spec
        if copy is None:  # only an alias of it is left, such as its `data`
            start = -written._offset_ // spec.dtype.itemsize
            copy = from_its_base(call(views.as_strided, written, spec.shape, spec.strides, start))
        params = self.dim, True, False
        call(indexing.index_put, self.source, copy, self.position, *params, into=self.source)


def selected(source: Tensor, dim: int, position: Tensor) -> Tensor:
    copy = call(indexing.index, source, position, dim, True)
    link = _Link(source, position.clone(), dim, weakref.ref(copy), copy._spec_, state.levels)
    storage_of(copy).on_write = {link: lambda written: link(written, True)}
    storage = storage_of(source)
    storage.on_write = listeners = getattr(storage, "on_write", {})
    reference = weakref.ref(link, listeners.pop)
    listeners[reference] = lambda written: (alive := reference()) and alive(written, False)
    return copy
