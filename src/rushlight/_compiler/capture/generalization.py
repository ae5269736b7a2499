"""Finds the symbols behind several examples of a list of sizes.

    (20, 8, 160, 19), (31, 8, 248, 30)  ->  (n + 1, 8, 8n + 8, n)

It only guesses. What it finds is compared with the sizes of each later call, so a wrong guess
costs a miss and never a wrong result.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Collection, Sequence

import numpy as np

from rushlight._compiler import tuning
from rushlight._core.symbolic import Place, Symbolic, Symbols

Column = tuple[int, ...]  # one size, in each example


class Examples:
    """The first and the latest few lists of sizes, without repeats."""

    def __init__(self) -> None:
        self._packed: list[bytes] = []

    def note(self, sizes: bytes) -> None:
        self._packed = [*(each for each in self._packed if each != sizes), sizes]
        del self._packed[1 : -tuning.MAX_EXAMPLES]

    @property
    def rows(self) -> list[Sequence[int]]:
        return [memoryview(each).cast("q") for each in self._packed]


class Template:
    """The last example is the present one, and gives the hints. `fixed` positions stay numbers."""

    def __init__(self, examples: Sequence[Sequence[int]], fixed: Collection[int] = ()) -> None:
        table = np.array(examples, np.int64, ndmin=2)
        varies = (table != table[-1]).any(0) & (table[-1] > 1)
        varies[list(fixed)] = False
        places: dict[Column, list[int]] = {}
        columns = zip(*table[:, varies].tolist(), strict=True)
        for place, column in zip(np.flatnonzero(varies).tolist(), columns, strict=True):
            places.setdefault(column, []).append(place)
        self.symbols = Symbols()
        self.sizes: list[int] = table[-1].tolist()
        self.sources: list[tuple[int, int]] = []  # for each symbol, a position and its factor
        self._known: list[tuple[Column, int]] = []
        for base, multiples in _by_direction(places):
            factor = min(multiples, key=abs)
            expression = self._explained(base) or [
                self._symbol(base, places[multiples[factor]][0], factor)
            ]
            self._known += [(base, expression[0])] * (len(self._known) < tuning.MAX_KNOWN_SIZES)
            for factor, column in multiples.items():
                for place in places[column]:
                    self.sizes[place] = expression[0] * factor
        numbers: dict[int, int] = {}
        self._spread = np.array([numbers.setdefault(x, len(numbers)) for x in self.sizes], np.intp)
        self._evaluate = self.symbols.evaluator(list(numbers))

    def _symbol(self, column: Column, place: int, factor: int) -> int:
        self.sources.append((place, factor))
        symbol = self.symbols.symbol(column[-1], min(2, *column))
        self.symbols.guard(
            max(tuning.MAX_SIZE_GROWTH * column[-1], tuning.SMALL_SIZE) - symbol, ">="
        )
        return symbol

    def _explained(self, column: Column) -> list[int]:
        """An expression for it in earlier ones, if there is one."""
        for count in (2, 3):
            for factors in itertools.combinations_with_replacement(self._known, count):
                if column[-1] % (last := math.prod(known[-1] for known, _ in factors)):
                    continue
                products = map(math.prod, zip(*(known for known, _ in factors), strict=True))
                if all(column[-1] // last * x == y for x, y in zip(products, column, strict=True)):
                    return [column[-1] // last * math.prod(each for _, each in factors)]
        for known, expression in self._known:
            if line := _line_through(known, column):
                return [line[0] * expression + line[1]]
        for (first, a), (second, b) in itertools.combinations(self._known, 2):
            if tuple(map(operator.add, first, second)) == column:
                return [a + b]
        return []

    def pinned(self) -> set[int]:
        """The positions of the sizes that guards allow only one value."""
        equations = (each.value for each in self.symbols.guards if each.relation == "==")
        alone = {x for value in equations if len(x := _atoms_of(value)) == 1}
        return {at for at, size in enumerate(self.sizes) if _atoms_of(size) in alone}

    def bind(self, sizes: bytes) -> list[int] | None:
        """The symbols' values, if these sizes fit and the guards hold."""
        if len(sizes) != self._spread.nbytes:
            return None
        if not self.symbols.admit(values := self._values_in(sizes)):
            return None
        try:
            expected = np.array(self._evaluate(*values), np.int64)[self._spread]
        except OverflowError:
            return None
        return values if expected.tobytes() == sizes else None

    def _values_in(self, sizes: bytes) -> list[int]:
        words = memoryview(sizes).cast("q")
        return [words[place] // factor for place, factor in self.sources]

    def broken_guard(self, sizes: bytes) -> Place | None:
        """The user's line whose comparison these sizes fail, if that is why they do not fit."""
        return self.symbols.broken_by(self._values_in(sizes)) if sizes else None


def _atoms_of(size: int | Symbolic) -> frozenset[int]:
    return frozenset(itertools.chain(*size.terms) if isinstance(size, Symbolic) else ())


def _by_direction(columns: Collection[Column]) -> list[tuple[Column, dict[int, Column]]]:
    """Groups proportional columns: the largest common one, and each by its factor."""
    groups: dict[Column, list[Column]] = {}
    for column in columns:
        divisor = math.gcd(*column)
        groups.setdefault(tuple(each // divisor for each in column), []).append(column)
    multiples = []
    for direction, group in groups.items():
        common = math.gcd(*(column[-1] for column in group))
        base = tuple(each * common // direction[-1] for each in direction)
        multiples.append((base, {column[-1] // common: column for column in group}))
    return sorted(multiples, key=lambda pair: pair[0][-1])


def _line_through(xs: Column, ys: Column) -> tuple[int, int] | None:
    """A whole slope and an intercept. Any two points lie on a line, so theirs must be plain."""
    (x0, y0), *others = points = sorted(set(zip(xs, ys, strict=True)))
    x1, y1 = others[-1]
    slope = (y1 - y0) // (x1 - x0)
    intercept = y0 - slope * x0
    if not slope or any(slope * x + intercept != y for x, y in points):
        return None
    is_plain = (
        abs(intercept) <= (tuning.MAX_SIZE_SHIFT if slope == 1 else slope) and not intercept % slope
    )
    return (slope, intercept) if is_plain or len(points) > 2 else None
