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
from rushlight._core.geometry import Shape
from rushlight._core.primitive import Plan, Rule
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives import copies
from rushlight._primitives.pointwise import select

Element = Any  # one of each matrix: an array or a tensor, or a number
Matrix = list[list[Element]]
# It takes the matrices and the parameters. It gives a matrix, a vector, one element or a tuple of
# those, and where that is sound, if it can be otherwise.
Formula = Callable[..., tuple[Matrix | Element, Element | None]]

_WEIGHT = 16  # of an element, for `is_generated`


def where(condition: Element, x: Element, y: Element) -> Element:
    if isinstance(condition, Tensor):
        return select(condition, x, y)
    return branchless.where(condition, np.asarray(x, np.float64), np.asarray(y, np.float64))


def sqrt(x: Element) -> Element:
    return x.sqrt() if isinstance(x, Tensor) else np.sqrt(x)


def exchanged(swaps: Element, first: list[Element], second: list[Element]) -> Matrix:
    pairs = list(zip(first, second, strict=True))
    return [[where(swaps, y, x) for x, y in pairs], [where(swaps, x, y) for x, y in pairs]]


def _all(conditions: list[Element]) -> Element:
    return functools.reduce(operator.and_, conditions)


def _eliminated(rows: Matrix) -> tuple[Matrix, Element]:
    """Gaussian elimination with partial pivoting, of the square at the left, and its sign."""
    sign: Element = 1.0
    for at in range(len(rows)):
        for other in range(at + 1, len(rows)):
            swaps = abs(rows[other][at]) > abs(rows[at][at])
            rows[at][at:], rows[other][at:] = exchanged(swaps, rows[at][at:], rows[other][at:])
            sign = where(swaps, -sign, sign)
        pivot, *rest = rows[at][at:]
        for row in rows[at + 1 :]:
            factor = row[at] / where(pivot == 0, 1.0, pivot)
            row[at + 1 :] = [x - factor * y for x, y in zip(row[at + 1 :], rest, strict=True)]
    return rows, sign


def determinant(x: Matrix) -> tuple[Element, None]:
    rows, sign = _eliminated(x)
    return math.prod([row[at] for at, row in enumerate(rows)], start=sign), None


def substitution(x: Matrix, y: Matrix, upper: bool, has_unit_diagonal: bool) -> tuple[Matrix, None]:
    result, order = list(y), range(len(x))[:: -1 if upper else 1]
    for count, at in enumerate(order):
        for known in sorted(order[:count]):
            pairs = zip(result[at], result[known], strict=True)
            result[at] = [value - x[at][known] * other for value, other in pairs]
        if not has_unit_diagonal:
            result[at] = [value / x[at][at] for value in result[at]]
    return result, None


def solution(x: Matrix, y: Matrix, *_: bool) -> tuple[Matrix, Element]:
    rows, _sign = _eliminated([[*a, *b] for a, b in zip(x, y, strict=True)])
    result = substitution(rows, [row[len(x) :] for row in rows], True, False)[0]
    return result, _all([row[at] != 0 for at, row in enumerate(rows)])


def inverse(x: Matrix, *_: bool) -> tuple[Matrix, Element]:
    return solution(x, np.eye(len(x)).tolist())


def cholesky(x: Matrix, *_: bool) -> tuple[Matrix, Element]:
    factor: Matrix = [[0.0] * len(x) for _ in x]
    for row, column in zip(*np.tril_indices(len(x)), strict=True):
        rest = x[row][column]
        for first, second in zip(factor[row][:column], factor[column], strict=False):
            rest = rest - first * second
        factor[row][column] = sqrt(rest) if row == column else rest / factor[column][column]
    return factor, _all([row[at] > 0 for at, row in enumerate(factor)])


@functools.cache
def _terms(size: int, count: int, row: int, column: int) -> list[tuple[int, list[Shape]]]:
    """For each term of a cofactor, whether it is subtracted, and its factors' sources and places.

    A minor is linear in each row, so its derivative takes each of `count` directions for one of
    them. The directions are numbered from 1, and the matrix is source 0.
    """
    sources = [*range(1, count + 1), *[0] * (size - 1 - count)]
    rows, columns = ([at for at in range(size) if at != x] for x in (row, column))
    return [
        (
            (row + column + sum(a > b for a, b in itertools.combinations(order, 2))) % 2,
            list(zip(chosen, rows, order, strict=True)),
        )
        for order in itertools.permutations(columns)
        for chosen in dict.fromkeys(itertools.permutations(sources))
    ]


def cofactors(*sources: Matrix) -> tuple[Matrix, None]:
    """Those of the first matrix, differentiated along each of the others."""
    size = len(sources[0])
    result: Matrix = [[0.0] * size for _ in range(size)]
    for row, column in itertools.product(range(size), repeat=2):
        for is_negative, factors in _terms(size, len(sources) - 1, row, column):
            term = functools.reduce(operator.mul, [sources[m][i][j] for m, i, j in factors])
            total = result[row][column]
            result[row][column] = total - term if is_negative else total + term
    return result, None


def _elements(x: Tensor) -> Matrix:
    return [[x[..., i, j] for j in range(x.shape[-1])] for i in range(x.shape[-2])]


def _flattened(values: Element) -> tuple[list[Element], tuple[int, ...]]:
    """The elements of a matrix, a vector or one element, and its shape."""
    if not isinstance(values, list):
        return [values], ()
    if not isinstance(values[0], list):
        return values, (len(values),)
    return [*itertools.chain(*values)], (len(values), len(values[0]))


def _as_array(values: Element, like: Array) -> Array:
    (elements, shape), batch = _flattened(values), like.shape[:-2]
    result = np.empty((len(elements), *batch), like.dtype)
    for at, element in enumerate(elements):
        result[at] = element
    return result.transpose(*range(1, result.ndim), 0).reshape(batch + shape)


def _as_tensor(values: Element, like: Tensor) -> Tensor:
    (elements, shape), batch = _flattened(values), like.shape[:-2]
    parts = [
        x.to(like.dtype) if isinstance(x, Tensor) else like.new_full(batch, x) for x in elements
    ]
    return call(copies.stack, *parts, len(batch)).view(*batch, *shape) if shape else parts[0]


def _each(convert: Rule, values: Element, like: Array | Tensor) -> Element:
    return [convert(x, like) for x in values] if type(values) is tuple else convert(values, like)


def with_formula(
    formula: Formula,
    compute: Rule,
    most: int = MAX_SMALL_MATRIX,
    least: int = MIN_SMALL_STACK,
    is_unique: bool = True,
) -> dict[str, Any]:
    """A primitive's kernel and decomposition. `compute` serves wherever the formula is unsound.

    The formula serves matrices of up to `most` rows, and in NumPy a stack of `least` or more.
    Unless the result `is_unique`, compiled code keeps to that too, and so makes the same choices.
    """

    def fits(shapes: list[tuple[int, ...]], count: int) -> bool:
        sides = [side for shape in shapes for side in shape[-2:]]
        if not all(type(side) is int for side in sides):
            return False
        is_small = max(2, len(shapes)) <= sides[0] == sides[1] <= most and 0 < sides[-1] <= most
        return is_small and (not count or math.prod(shapes[0][:-2]) >= count)

    def kernel(*arguments: Any) -> Element:
        arrays = [each for each in arguments if isinstance(each, np.ndarray)]
        is_long = arrays[0].size >= 4 * least and arrays[0].dtype.kind == "f"
        if is_long and fits([x.shape for x in arrays], least):
            order = -2, -1, *range(arrays[0].ndim - 2)
            apart = (np.array(x.transpose(order), np.float64, order="C") for x in arrays)
            values, is_sound = formula(*([*map(list, x)] for x in apart), *arguments[len(arrays) :])
            if is_sound is None or is_sound.all():
                return _each(_as_array, values, arrays[0])
        return compute(*arguments)

    def decompose(*arguments: Any) -> Element:
        tensors = [each for each in arguments if isinstance(each, Tensor)]
        matrices = [_elements(each.to(dtypes.float64)) for each in tensors]
        values, is_sound = formula(*matrices, *arguments[len(tensors) :])
        if is_sound is not None:
            copies.check(is_sound, RuntimeError, "LAPACK must say what is wrong with a matrix")
        return _each(_as_tensor, values, tensors[0])

    def applies(plan: Plan, count: int) -> bool:
        return plan.spec.dtype.is_floating_point and fits([x.shape for x in plan.operands], count)

    return {
        "compute": kernel,
        "decompose": decompose,
        "decomposes_if": lambda plan: applies(plan, 0 if is_unique else least),
        "is_generated": lambda plan: _WEIGHT * applies(plan, 0),
        "is_exact": True,
    }
