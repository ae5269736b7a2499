"""Joins the gradients of a tensor's slices, which would each be as large as the tensor.

Without this, the backward pass of `unbind`, `split` or a loop over `x[t]` takes quadratic time.
"""

from __future__ import annotations

import functools
import itertools
from typing import NamedTuple

from rushlight._core.dispatch import call
from rushlight._core.geometry import replaced, wrap_dim
from rushlight._core.primitive import Plan
from rushlight._core.symbolic import hint
from rushlight._core.tensor import Tensor
from rushlight._primitives import copies, views
from rushlight._primitives.multiple_results import Apart
from rushlight._primitives.pointwise import add_derivatives

SLICINGS = frozenset((views.select, views.slice_))
_FEW_COLUMNS = 8  # the compiler regroups sums of single columns, if it sees them apart


class Piece(NamedTuple):
    dim: int
    start: int
    length: int
    plan: Plan
    gradient: Tensor


def piece_of(plan: Plan, gradient: Tensor) -> Piece | None:
    """The gradient of a call of one of `SLICINGS`, unless it should take its usual way."""
    (whole,), (dim, start, *rest) = plan.operands, plan.params
    dim = wrap_dim(dim, whole.ndim)
    size, length = whole.shape[dim], plan.spec.shape[dim] if rest else 1
    if (hint(size) <= _FEW_COLUMNS and dim == whole.ndim - 1) or not plan.spec.numel:
        return None
    if rest and (rest[1] != 1 or hint(length) == hint(size)):
        return None
    return Piece(dim, start + size if start < 0 else start, length, plan, gradient)


class Pieces:
    """The gradients that have come for slices of one tensor."""

    def __init__(self) -> None:
        self._pieces: list[Piece] = []
        self._numel = 0

    def add(self, piece: Piece) -> bool:
        """Says whether they now fill the tensor, so that waiting would only hold more memory."""
        self._pieces.append(piece)
        self._numel += hint(piece.plan.spec.numel)
        return self._numel >= hint(piece.plan.operands[0].numel)

    def apart(self) -> Apart | None:
        """For the packed results of a primitive, unless one has several gradients."""
        found = Apart({hint(piece.start): piece.gradient for piece in self._pieces})
        return found if len(found) == len(self._pieces) else None

    def total(self) -> Tensor:
        """Each run of pieces that do not overlap is joined, and the runs are added."""
        runs: list[list[Piece]] = []
        for piece in sorted(self._pieces, key=lambda x: (x.dim, hint(x.start))):
            for run in runs:
                if run[-1].dim == piece.dim and run[-1].start + run[-1].length <= piece.start:
                    run.append(piece)
                    break
            else:
                runs.append([piece])
        return functools.reduce(functools.partial(call, add_derivatives), map(_joined, runs))


def _joined(run: list[Piece]) -> Tensor:
    dim, _, _, plan, first = run[0]
    (whole,) = plan.operands
    if len(run) == 1:
        return views.scattered(first, whole, plan.primitive, *plan.params)
    if all(x.plan.primitive is views.select for x in run) and len(run) == whole.shape[dim]:
        return call(copies.stack, *(piece.gradient for piece in run), dim)
    ends = [0, *(piece.start + piece.length for piece in run)]
    parts = []
    for end, piece in itertools.zip_longest(ends, run):
        if gap := (piece.start if piece else whole.shape[dim]) - end:
            parts.append(first.new_zeros(()).expand(replaced(whole.shape, dim, gap)))
        if piece:
            is_slice = piece.plan.primitive is views.slice_
            parts.append(piece.gradient if is_slice else call(views.unsqueeze, piece.gradient, dim))
    return call(copies.cat, *parts, dim)
