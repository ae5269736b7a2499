"""The view that conjugates."""

from __future__ import annotations

from rushlight._core import conjugation
from rushlight._core.dispatch import call
from rushlight._core.kinds import ZERO, Kind, kind_of
from rushlight._core.tensor import Tensor
from rushlight._primitives import copies
from rushlight._primitives.families import ViewOf


class _ConjugateView(ViewOf):
    changes_kind = True

    def kind_of_view(self, source: Tensor) -> Kind | None:
        kind, own = kind_of(source), conjugation.KINDS[source._spec_.dtype]
        if kind not in (None, ZERO, own):
            raise NotImplementedError("this is a conjugate of another dtype; clone() it first")
        return own if kind is None else None if kind is own else kind


conj_view = _ConjugateView(
    "conj_view",
    "",
    layout=lambda x: (x, 0),
    transpose=lambda g: call(copies.conj, g),
    batched=lambda batch, view: (),
)
