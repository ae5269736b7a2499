"""Stacks of small real matrices, by a formula for each element.

Each formula is stated once. On tensors it is the decomposition that compiled code fuses. On arrays
it serves long stacks, where a call of LAPACK for each matrix would take most of the time.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight._backends.arrays import branchless
from rushlight._backends.tuning import MAX_SMALL_MATRIX, MIN_SMALL_STACK
from rushlight._core import dtypes
from rushlight._core.dispatch import call
from rushlight._core.primitive import Plan, Rule
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives import copies
from rushlight._primitives.pointwise import select

Element = Any  # one of each matrix: an array or a tensor, or a number
Matrix = list[list[Element]]
# It gives a matrix or one element, and where that is sound, if it can be otherwise.
Formula = Callable[..., tuple[Matrix | Element, Element | None]]


def _where(condition: Element, x: Element, y: Element) -> Element:
    if isinstance(condition, Tensor):
        return select(condition, x, y)
    return branchless.where(condition, np.asarray(x, np.float64), np.asarray(y, np.float64))


def _all(conditions: list[Element]) -> Element:
    return functools.reduce(operator.and_, conditions)


def _eliminated(rows: Matrix) -> tuple[Matrix, Element]:
    """Gaussian elimination with partial pivoting, of the square at the left, and its sign."""
    sign: Element = 1.0
    for at in range(len(rows)):
        for other in range(at + 1, len(rows)):
            swaps = abs(rows[other][at]) > abs(rows[at][at])
            pairs = list(zip(rows[at][at:], rows[other][at:], strict=True))
            rows[at][at:] = [_where(swaps, y, x) for x, y in pairs]
            rows[other][at:] = [_where(swaps, x, y) for x, y in pairs]
            sign = _where(swaps, -sign, sign)
        pivot, *rest = rows[at][at:]
        for row in rows[at + 1 :]:
            factor = row[at] / _where(pivot == 0, 1.0, pivot)
            row[at + 1 :] = [x - factor * y for x, y in zip(row[at + 1 :], rest, strict=True)]
    return rows, sign


def determinant(x: Matrix) -> tuple[Element, None]:
    rows, sign = _eliminated(x)
    return math.prod([row[at] for at, row in enumerate(rows)], start=sign), None


def solution(x: Matrix, y: Matrix) -> tuple[Matrix, Element]:
    size, (rows, _) = len(x), _eliminated([[*a, *b] for a, b in zip(x, y, strict=True)])
    result = [row[size:] for row in rows]
    for at in reversed(range(size)):
        for known in range(at + 1, size):
            pairs = zip(result[at], result[known], strict=True)
            result[at] = [value - rows[at][known] * other for value, other in pairs]
        result[at] = [value / rows[at][at] for value in result[at]]
    return result, _all([row[at] != 0 for at, row in enumerate(rows)])


def inverse(x: Matrix) -> tuple[Matrix, Element]:
    return solution(x, np.eye(len(x)).tolist())


def cholesky(x: Matrix) -> tuple[Matrix, Element]:
    factor: Matrix = [[0.0] * len(x) for _ in x]
    for row, column in zip(*np.tril_indices(len(x)), strict=True):
        rest = x[row][column]
        for first, second in zip(factor[row][:column], factor[column], strict=False):
            rest = rest - first * second
        factor[row][column] = rest**0.5 if row == column else rest / factor[column][column]
    return factor, _all([row[at] > 0 for at, row in enumerate(factor)])


def cofactors(x: Matrix, *directions: Matrix) -> tuple[Matrix, None]:
    """A minor is linear in each row, so its derivative takes each direction for one of them."""
    size, sources = len(x), [*directions, *[x] * (len(x) - 1 - len(directions))]
    choices = {tuple(map(id, each)): each for each in itertools.permutations(sources)}.values()

    def cofactor(row: int, column: int) -> Element:
        rows, columns = ([at for at in range(size) if at != x] for x in (row, column))
        total: Element = 0.0
        for order, chosen in itertools.product(itertools.permutations(columns), choices):
            flips = row + column + sum(a > b for a, b in itertools.combinations(order, 2))
            term = functools.reduce(
                operator.mul, (m[i][j] for m, i, j in zip(chosen, rows, order, strict=True))
            )
            total = total - term if flips % 2 else total + term
        return total

    return [[cofactor(row, column) for column in range(size)] for row in range(size)], None


def _elements(x: Array | Tensor) -> Matrix:
    return [[x[..., i, j] for j in range(x.shape[-1])] for i in range(x.shape[-2])]


def with_formula(formula: Formula, compute: Rule, most: int = MAX_SMALL_MATRIX) -> dict[str, Any]:
    """A primitive's kernel and decomposition. `compute` serves wherever the formula is unsound."""

    def fits(*shapes: tuple[int, ...]) -> bool:
        sides = [side for shape in shapes for side in shape[-2:]]
        is_fixed = all(type(side) is int for side in sides)
        return (
            is_fixed and 2 <= sides[0] <= most and len(shapes) <= sides[0] and 0 < sides[-1] <= most
        )

    def kernel(*arguments: Any) -> Array:
        arrays = [each for each in arguments if isinstance(each, np.ndarray)]
        batch, is_real = arrays[0].shape[:-2], arrays[0].dtype.kind == "f"
        if math.prod(batch) >= MIN_SMALL_STACK and is_real and fits(*(x.shape for x in arrays)):
            apart = (
                np.array(np.moveaxis(x, (-2, -1), (0, 1)), np.float64, order="C") for x in arrays
            )
            values, is_sound = formula(*([list(row) for row in each] for each in apart))
            if is_sound is None or is_sound.all():
                if not isinstance(values, list):
                    return np.asarray(values)
                result = np.empty((len(values), len(values[0]), *batch), arrays[0].dtype)
                for at in np.ndindex(result.shape[:2]):
                    result[at] = values[at[0]][at[1]]
                return np.moveaxis(result, (0, 1), (-2, -1))
        return np.asarray(compute(*arguments))

    def decompose(*arguments: Any) -> Tensor:
        tensors = [each for each in arguments if isinstance(each, Tensor)]
        wide, dtype = [each.to(dtypes.float64) for each in tensors], tensors[0].dtype
        values, is_sound = formula(*map(_elements, wide))
        if is_sound is not None:
            copies.check(is_sound, RuntimeError, "LAPACK must say what is wrong with a matrix")
        if isinstance(values, Tensor):
            return values
        batch = tensors[0].shape[:-2]
        parts = [
            (x if isinstance(x, Tensor) else wide[0].new_full(batch, x)).to(dtype).unsqueeze(-1)
            for x in itertools.chain(*values)
        ]
        return call(copies.cat, *parts, len(batch))

    def applies(plan: Plan) -> bool:
        return plan.spec.dtype.is_floating_point and fits(*(x.shape for x in plan.operands))

    return {"compute": kernel, "decompose": decompose, "decomposes_if": applies}
