"""Eigenvalues and singular values of small real matrices, as formulas for `small_matrices`.

They take a fixed number of sweeps of Jacobi's rotations, and then say whether those were enough.
They use only operations that round correctly, so NumPy and generated code choose the same vectors.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from rushlight._core.primitive import Rule
from rushlight._primitives.linalg.small_matrices import (
    Element,
    Formula,
    Matrix,
    exchanged,
    sqrt,
    where,
    with_formula,
)

_MOST_ROWS = 3
_MIN_STACK = 1024  # matrices, from which the rotations are quicker than LAPACK even in NumPy
_SWEEPS = 4  # each at least doubles the digits
_MAX_RATIO = 2.0**60  # of a gap to a coupling, beyond which a rotation would change nothing
_TOLERANCE = 4 * sys.float_info.epsilon
_MIN_SQUARED, _MIN_LARGEST = 1e-290, 1e-100  # a square that has its digits, and a singular value


def kernels(formula: Formula, compute: Rule) -> dict[str, Any]:
    return with_formula(formula, compute, _MOST_ROWS, _MIN_STACK, is_unique=False)


def _pairs(x: Matrix) -> list[tuple[int, int]]:
    return list(itertools.combinations(range(len(x)), 2))


def _total(terms: Iterable[Element]) -> Element:
    return functools.reduce(operator.add, terms)


def _identity(x: Matrix) -> Matrix:
    return list(np.eye(len(x)).tolist())


def _transposed(x: Matrix) -> Matrix:
    return [list(column) for column in zip(*x, strict=True)]


def _angle(first: Element, second: Element, coupling: Element) -> tuple[Element, Element]:
    """The tangent and cosine that diagonalise a 2x2 matrix. It squares only ratios."""
    ratio = (0.5 * second - 0.5 * first) / coupling
    root = sqrt(ratio * ratio + 1.0)
    tangent = 1.0 / (ratio + where(ratio < 0, -root, root))
    tangent = where(abs(ratio) < _MAX_RATIO, tangent, 0.0)  # also for 0 / 0
    return tangent, 1.0 / sqrt(tangent * tangent + 1.0)


def _turn(rows: Matrix, p: int, q: int, cosine: Element, sine: Element) -> None:
    for row in rows:
        row[p], row[q] = cosine * row[p] - sine * row[q], sine * row[p] + cosine * row[q]


def _sorted(rows: Matrix, descending: bool) -> Matrix:
    """With the columns in the order of the first row."""
    columns = _transposed(rows)
    for p, q in _pairs(columns):
        first, second = columns[p], columns[q]
        swaps = first[0] < second[0] if descending else first[0] > second[0]
        columns[p], columns[q] = exchanged(swaps, first, second)
    return _transposed(columns)


def _diagonalised(x: Matrix, upper: bool, vectors: Matrix) -> tuple[Matrix, Element]:
    """The ascending eigenvalues, and then the rows of `vectors` times the eigenvectors."""
    x, pairs = x if upper else _transposed(x), _pairs(x)
    for p, q in pairs:
        x[q][p] = x[p][q]
    for p, q in pairs * (_SWEEPS if len(x) > 2 else 1):
        tangent, cosine = _angle(x[p][p], x[q][q], x[p][q])
        shift, others = tangent * x[p][q], [at for at in range(len(x)) if at not in (p, q)]
        x[p][p], x[q][q], x[p][q], x[q][p] = x[p][p] - shift, x[q][q] + shift, 0.0, 0.0
        _turn([x[at] for at in others] + vectors, p, q, cosine, tangent * cosine)
        for at in others:
            x[p][at], x[q][at] = x[at][p], x[at][q]
    values = [row[at] for at, row in enumerate(x)]
    size, rest = _total(map(abs, values)), _total(abs(x[p][q]) for p, q in pairs)
    return _sorted([values, *vectors], False), (size < math.inf) & (size * _TOLERANCE >= rest)


def eigh(x: Matrix, upper: bool) -> tuple[tuple[list[Element], Matrix], Element]:
    (values, *vectors), is_sound = _diagonalised(x, upper, _identity(x))
    return (values, vectors), is_sound


def eigvalsh(x: Matrix, upper: bool) -> tuple[list[Element], Element]:
    (values,), is_sound = _diagonalised(x, upper, [])
    return values, is_sound


def _factorised(x: Matrix, u: Matrix, v: Matrix) -> tuple[tuple[Matrix, Element, Matrix], Element]:
    """The rows of `u` and `v` times the singular vectors, around the values.

    It turns the columns until they are orthogonal. Their directions then come from a QR
    factorisation, which is orthogonal at any rank.
    """
    pairs, is_zero = _pairs(x), _total(map(abs, itertools.chain(*x))) == 0

    def inner(p: int, q: int) -> Element:
        return _total(row[p] * row[q] for row in x)

    for p, q in pairs * (_SWEEPS if len(x) > 2 else 2):
        tangent, cosine = _angle(inner(p, p), inner(q, q), inner(p, q))
        _turn(x + v, p, q, cosine, tangent * cosine)
    values, *rows = _sorted([[sqrt(inner(at, at)) for at in range(len(x))], *x, *v], True)
    columns, v = _transposed(rows[: len(x)]), rows[len(x) :]
    for p, q in pairs:
        near, far = columns[p][p], columns[p][q]
        has_length = (squared := near * near + far * far) > _MIN_SQUARED
        cosine, sine = near / (length := sqrt(squared)), -far / length
        _turn(columns + u, p, q, where(has_length, cosine, 1.0), where(has_length, sine, 0.0))
    for row in u:  # the rotations have left the other diagonal elements positive
        row[-1] = where(columns[-1][-1] < 0, -row[-1], row[-1])
    largest, rest = values[0], _total(abs(columns[q][p]) for p, q in pairs)
    is_in_range = (largest > _MIN_LARGEST) & (largest < 1 / _MIN_LARGEST)
    return (u, values, v), is_zero | (is_in_range & (largest * (4 * _TOLERANCE) >= rest))


def svd(x: Matrix, is_full: bool) -> tuple[tuple[Matrix, list[Element], Matrix], Element]:
    (u, values, v), is_sound = _factorised(x, _identity(x), _identity(x))
    return (u, values, _transposed(v)), is_sound


def svdvals(x: Matrix) -> tuple[list[Element], Element]:
    (_, values, _), is_sound = _factorised(x, [], [])
    return values, is_sound
