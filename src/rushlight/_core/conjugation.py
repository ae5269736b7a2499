"""Views that show the conjugates of the numbers in their storage.

Such a view has no array, so no kernel meets it. A read conjugates what the storage holds then, and
a write goes to such a copy, which is conjugated back. Views of it are of the same kind, also those
of another dtype, such as its imaginary parts.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._core import dtypes
from rushlight._core.dispatch import call
from rushlight._core.interpreters import BeneathAutograd
from rushlight._core.kinds import Indirect, innermost, kind_of, values_of
from rushlight._core.primitive import PRIMITIVES, Plan
from rushlight._core.spec import Spec, make_spec
from rushlight._core.state import clean_state
from rushlight._core.tensor import Array, Tensor, storage_of, wrap


class Conjugate(Indirect):
    def __init__(self, dtype: dtypes.dtype) -> None:
        self.dtype = dtype  # of the numbers in the storage

    def values(self, tensor: Tensor, how: str) -> Array:
        with clean_state(), BeneathAutograd():
            return values_of(_Copy(tensor).shown, how)

    def apply(self, plan: Plan, operands: Sequence[Any], into: Tensor | None) -> Tensor:
        with BeneathAutograd():
            if into is None or kind_of(into) is not self:
                plain = [_Copy(x).shown if kind_of(x) is self else x for x in operands]
                is_copy = plan.primitive is PRIMITIVES["_to_copy"] and into is None
                if is_copy and plain[0]._spec_ is plan.spec and plan.spec.dtype is self.dtype:
                    return plain[0]
                return call(plan.primitive, *plain, *plan.params, into=into)
            copy = _Copy(into)
            plain = [copy.shown if x is into else x for x in operands]
            call(plan.primitive, *plain, *plan.params, into=copy.shown)
            copy.write_back()
            return into


class _Copy:
    """The values of a conjugate view, in new memory."""

    def __init__(self, view: Tensor) -> None:
        spec, dtype = view._spec_, view._kind_.dtype  # type: ignore[attr-defined]
        if spec.dtype is dtype:
            self._stored = toggled(view)
            self.shown = self._numbers = call(PRIMITIVES["conj"], self._stored)
            return
        skipped = view._offset_ % dtype.itemsize
        count = -(-(skipped + spec.span) // dtype.itemsize) if spec.numel else 0
        whole = make_spec((count,), dtype, spec.device)
        self._stored = _over(view, whole, view._offset_ - skipped)
        self._numbers = call(PRIMITIVES["conj"], self._stored)
        parts = call(PRIMITIVES["view_dtype"], self._numbers, spec.dtype)
        layout = spec.shape, spec.strides, skipped // spec.dtype.itemsize
        self.shown = call(PRIMITIVES["as_strided"], parts, *layout)

    def write_back(self) -> None:
        values = call(PRIMITIVES["conj"], self._numbers)
        call(PRIMITIVES["copy"], self._stored, values, into=self._stored)


KINDS = {each: Conjugate(each) for each in (dtypes.complex32, dtypes.complex64, dtypes.complex128)}


def _over(tensor: Tensor, spec: Spec, offset: int, kind: Conjugate | None = None) -> Tensor:
    storage = storage_of(tensor)
    result = wrap(storage.window(spec, offset), spec) if kind is None else kind.new(spec)
    result._storage_, result._counter_, result._offset_ = storage, tensor._counter_, offset
    return result


def toggled(tensor: Tensor, dtype: dtypes.dtype | None = None) -> Tensor:
    """An alias without history: the plain one of a conjugate view, and the other way round."""
    kind = KINDS[dtype or tensor._spec_.dtype] if tensor._array_ is not None else None
    return _over(tensor, tensor._spec_, tensor._offset_, kind)


def stored_dtype(tensor: Tensor) -> dtypes.dtype | None:
    """That of the numbers which a tensor shows conjugated, or None if it is no such view."""
    kind = kind_of(innermost(tensor))
    return kind.dtype if isinstance(kind, Conjugate) else None
