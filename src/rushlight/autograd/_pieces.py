"""Joins the gradients of a tensor's slices, which would each be as large as the tensor.

Without this, the backward pass of `unbind`, `split` or a loop over `x[t]` takes quadratic time.
"""

from __future__ import annotations

import functools
import itertools
from typing import NamedTuple

from rushlight._core.dispatch import call
from rushlight._core.geometry import replaced, wrap_dim
from rushlight._core.primitive import Plan, plan_table, remember
from rushlight._core.spec import Spec
from rushlight._core.symbolic import hint
from rushlight._core.tensor import Tensor
from rushlight._primitives import copies, views
from rushlight._primitives.multiple_results import Apart
from rushlight._primitives.pointwise import add_derivatives

SLICINGS = frozenset((views.select, views.slice_))
_FEW_COLUMNS = 8  # the compiler regroups sums of single columns, if it sees them apart


class Piece(NamedTuple):
    """The part of a tensor that a call of one of `SLICINGS` shows."""

    dim: int
    start: int
    length: int
    plan: Plan
    numel: int  # as it was recorded, if that is symbolic


_PIECES: dict[Plan, Piece | None] = plan_table()


def piece_of(plan: Plan) -> Piece | None:
    """None if its gradient should take its usual way."""
    return _PIECES[plan] if plan in _PIECES else remember(_PIECES, plan, _located(plan))


def _located(plan: Plan) -> Piece | None:
    (whole,), (dim, start, *rest) = plan.operands, plan.params
    dim = wrap_dim(dim, whole.ndim)
    size, length = whole.shape[dim], plan.spec.shape[dim] if rest else 1
    if (hint(size) <= _FEW_COLUMNS and dim == whole.ndim - 1) or not plan.spec.numel:
        return None
    if rest and (rest[1] != 1 or hint(length) == hint(size)):
        return None
    return Piece(dim, start + size if start < 0 else start, length, plan, hint(plan.spec.numel))


class Pieces:
    """The gradients that have come for slices of one tensor."""

    def __init__(self, whole: Spec) -> None:
        self._pieces: list[tuple[Piece, Tensor]] = []
        self._missing = hint(whole.numel)

    def add(self, piece: Piece, gradient: Tensor) -> bool:
        """Says whether they now fill the tensor, so that waiting would only hold more memory."""
        self._pieces.append((piece, gradient))
        self._missing -= piece.numel
        return self._missing <= 0

    def apart(self) -> Apart | None:
        """For the packed results of a primitive, unless one has several gradients."""
        found = Apart({hint(piece.start): gradient for piece, gradient in self._pieces})
        return found if len(found) == len(self._pieces) else None

    def total(self) -> Tensor:
        """Each run of pieces that do not overlap is joined, and the runs are added."""
        runs: list[tuple[list[Piece], list[Tensor]]] = []
        for piece, gradient in sorted(self._pieces, key=lambda x: (x[0].dim, hint(x[0].start))):
            for run, gradients in runs:
                if (last := run[-1]).dim == piece.dim and last.start + last.length <= piece.start:
                    run.append(piece)
                    gradients.append(gradient)
                    break
            else:
                runs.append(([piece], [gradient]))
        totals = itertools.starmap(_joined, runs)
        return functools.reduce(functools.partial(call, add_derivatives), totals)


def _joined(run: list[Piece], gradients: list[Tensor]) -> Tensor:
    (dim, _, _, plan, _), first = run[0], gradients[0]
    (whole,) = plan.operands
    if len(run) == 1:
        return views.scattered(first, whole, plan.primitive, *plan.params)
    if all(x.plan.primitive is views.select for x in run) and len(run) == whole.shape[dim]:
        return call(copies.stack, *gradients, dim)
    ends = [0, *(piece.start + piece.length for piece in run)]
    parts = []
    for end, piece, gradient in itertools.zip_longest(ends, run, gradients):
        if gap := (piece.start if piece else whole.shape[dim]) - end:
            parts.append(first.new_zeros(()).expand(replaced(whole.shape, dim, gap)))
        if piece:
            is_slice = piece.plan.primitive is views.slice_
            parts.append(gradient if is_slice else call(views.unsqueeze, gradient, dim))
    return call(copies.cat, *parts, dim)
