"""The view that conjugates."""

from __future__ import annotations

from rushlight.core import conjugation
from rushlight.core.dispatch import call
from rushlight.core.kinds import ZERO, Kind, kind_of
from rushlight.core.tensor_base import Tensor
from rushlight.primitives import copies
from rushlight.primitives.families import ViewOf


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
