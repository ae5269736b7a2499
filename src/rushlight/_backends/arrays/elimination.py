"""LU and LDL factors of stacks of matrices, in LAPACK's formats. Pivots count from 1."""

from __future__ import annotations

import math

import numpy as np

from rushlight._backends.arrays.lapack import routine, widened
from rushlight._backends.tuning import MAX_BATCHED_LU
from rushlight._core.tensor import Array


def _stacked(x: Array, rank: int) -> Array:
    """With exactly one dimension before the last `rank`."""
    return x.reshape(math.prod(x.shape[:-rank]), *x.shape[-rank:])


def _swap(stack: Array, row: int | Array, others: Array) -> None:
    each = np.arange(len(stack))
    stack[each, others], stack[each, row] = stack[each, row], stack[each, others]


def _eliminate(stack: Array, pivots: Array, is_pivoted: bool) -> None:
    """Gaussian elimination in place, on one column of every matrix at a time."""
    for at in range(pivots.shape[-1]):
        if is_pivoted:
            column = stack[:, at:, at]
            pivots[:, at] += np.argmax(abs(column.real) + abs(column.imag), -1)
            _swap(stack, at, pivots[:, at])
        pivot, rest = stack[:, at, at, None], slice(at + 1, None)
        stack[:, rest, at] /= np.where(pivot == 0, 1, pivot) if is_pivoted else pivot
        stack[:, rest, rest] -= stack[:, rest, at, None] * stack[:, at, None, rest]


def lu(x: Array, is_pivoted: bool) -> tuple[Array, Array]:
    """Both triangles in one matrix, and the row that each row was swapped with."""
    stack, count = _stacked(widened(x), 2).copy(), min(x.shape[-2:])
    pivots = np.tile(np.arange(count), (len(stack), 1))
    if is_pivoted and count and (len(stack) <= count or count > MAX_BATCHED_LU):
        getrf = routine("getrf", stack)
        for at, matrix in enumerate(stack):
            stack[at], pivots[at], _ = getrf(matrix)
    else:
        _eliminate(stack, pivots, is_pivoted)
    return stack.reshape(x.shape), (pivots + 1).reshape(*x.shape[:-2], count)


def _require_rows(rows: Array, count: int) -> None:
    if ((rows < 1) | (rows > count)).any():
        raise RuntimeError(f"pivots count rows from 1 to {count}, as the factorisation gives them")


def row_order(pivots: Array, rows: int) -> Array:
    """The rows of the original, in the order that the swaps of `lu` leave them in."""
    _require_rows(pivots, rows)
    swaps = _stacked(pivots, 1) - 1
    order = np.tile(np.arange(rows), (len(swaps), 1))
    if len(swaps) <= swaps.shape[1]:
        from scipy.linalg.lapack import dlaswp

        for at, each in enumerate(swaps):
            order[at] = dlaswp(order[at, :, None].astype(float), each)[:, 0]
    else:
        for at, others in enumerate(swaps.T):
            _swap(order, at, others)
    return order.reshape(*pivots.shape[:-1], rows)


def ldl(x: Array, is_hermitian: bool) -> tuple[Array, Array, Array]:
    """The factors from the lower triangle, their pivots, and the place of a zero in `D`, or 0."""
    factors = np.tril(widened(x))
    pivots, info = np.zeros(x.shape[:-1], np.int32), np.zeros(x.shape[:-2], np.int32)
    factorise = routine("hetrf" if is_hermitian and x.dtype.kind == "c" else "sytrf", factors)
    for at in np.ndindex(info.shape) if x.size else ():
        factors[at], pivots[at], info[at] = factorise(factors[at], lower=True)
    return factors, pivots, info


def ldl_layout(pivots: Array) -> tuple[Array, Array, Array]:
    """What the pivots of `ldl` say about each row.

    The first result is the row of the original that it stands for. The second is the other row in
    its block of `D`, or itself. The third has the rows in which its elements of `L` are stored,
    since LAPACK does not swap the columns that it has finished.
    """
    size, swaps = pivots.shape[-1], _stacked(pivots, 1)
    _require_rows(abs(swaps), size)
    index = np.arange(size)
    is_paired = swaps < 0
    opens = is_paired & (is_paired.cumsum(-1) % 2 == 1)
    closes = is_paired & ~opens
    if opens[:, -1:].any() or (opens[:, :-1] != closes[:, 1:]).any():
        raise RuntimeError("negative pivots come in pairs, as the factorisation gives them")
    stored = np.tile(index[:, None], (len(swaps), 1, size + 1))  # column 0 follows every swap
    for at in range(size):
        others = np.where(opens[:, at], at, abs(swaps[:, at]) - 1)
        unmoved = stored[closes[:, at], :, at]  # the first column of a block is not yet finished
        _swap(stored[:, :, : at + 1], at, others)
        stored[closes[:, at], :, at] = unmoved
    stored = stored.reshape(*pivots.shape, size + 1)
    return stored[..., 0], (index + opens - closes).reshape(pivots.shape), stored[..., 1:]
