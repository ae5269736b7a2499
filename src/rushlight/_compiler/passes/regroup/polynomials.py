"""Polynomials with integer coefficients, over atoms that are numbers. None is changed once made."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

Monomial = tuple[int, ...]  # sorted, with an atom repeated for each power
Polynomial = dict[Monomial, int]
Key = frozenset[tuple[Monomial, int]]
T = TypeVar("T")


def key_of(p: Polynomial) -> Key:
    return frozenset(p.items())


def atoms_of(p: Polynomial) -> set[int]:
    return set().union(*p)


def size_of(p: Polynomial) -> int:
    """Sizes add up, unless terms cancel."""
    return sum(map(abs, p.values()))


def plus(p: Polynomial, q: Polynomial, weight: int = 1) -> Polynomial:
    total = p.copy()
    for monomial, coefficient in q.items():
        if merged := total.get(monomial, 0) + weight * coefficient:
            total[monomial] = merged
        else:
            del total[monomial]
    return total


def scaled(p: Polynomial, weight: int, factor: Monomial = ()) -> Polynomial:
    if not factor:
        return p if weight == 1 else {m: weight * c for m, c in p.items()}
    return {tuple(sorted(m + factor)): weight * c for m, c in p.items()}


def times(p: Polynomial, q: Polynomial) -> Polynomial:
    few, many = sorted((p, q), key=len)
    product: Polynomial = {}
    for monomial, coefficient in few.items():
        part = scaled(many, coefficient, monomial)
        product = plus(product, part) if product else part
    return product


def without(monomial: Monomial, factor: Iterable[int]) -> Monomial:
    rest = list(monomial)
    for atom in factor:
        rest.remove(atom)
    return tuple(rest)


def common_factor(monomials: Iterable[Monomial], is_allowed: Callable[[int], object]) -> Monomial:
    first, *others = monomials
    factor = [atom for atom in first if is_allowed(atom)]
    for monomial in others:
        if not factor:
            break
        counts = ((atom, min(factor.count(atom), monomial.count(atom))) for atom in set(factor))
        factor = [atom for atom, count in counts for _ in range(count)]
    return tuple(sorted(factor))


def primitive(p: Polynomial) -> tuple[int, Polynomial]:
    """A number and a polynomial whose product is `p`. All multiples of `p` give that polynomial."""
    content = math.gcd(*p.values()) * (1 if p[min(p)] > 0 else -1)
    return content, p if content == 1 else {m: c // content for m, c in p.items()}


def factored(
    p: Polynomial, is_allowed: Callable[[int], object]
) -> tuple[int, Monomial, Polynomial]:
    """As `primitive`, also taking out the allowed atoms that every term has."""
    factor = common_factor(p, is_allowed)
    weight, core = primitive({without(m, factor): c for m, c in p.items()} if factor else p)
    return weight, factor, core


def by_factor(p: Polynomial, is_chosen: Callable[[int], object]) -> dict[Monomial, Polynomial]:
    """`p` as a sum of monomials in the chosen atoms, each times a polynomial in the others."""
    parts: dict[Monomial, Polynomial] = {}
    for monomial, coefficient in p.items():
        chosen = tuple(atom for atom in monomial if is_chosen(atom))
        parts.setdefault(chosen, {})[without(monomial, chosen)] = coefficient
    return parts


class Span(Generic[T]):
    """Finds out whether a polynomial is a sum of whole multiples of those that were added.

    A combination in which terms cancel is refused: a small one would drown in a large one's error.
    """

    def __init__(self) -> None:
        self._known: dict[Key, T] = {}
        self._sizes: dict[T, int] = {}
        # By its last monomial, each polynomial of an echelon form, and how it is made up.
        self._rows: dict[Monomial, tuple[Polynomial, dict[T, int]]] = {}

    def _reduce(self, p: Polynomial) -> tuple[int, Polynomial, dict[T, int]]:
        """A multiple of `p`, as a rest and a combination."""
        multiple, combination = 1, dict[T, int]()
        while p and (last := max(p)) in self._rows:
            row, recipe = self._rows[last]
            common = math.gcd(p[last], row[last]) * (1 if row[last] > 0 else -1)
            up, taken = row[last] // common, p[last] // common
            multiple, p = multiple * up, plus(scaled(p, up), row, -taken)
            combination = {name: up * count for name, count in combination.items()}
            for name, count in recipe.items():
                combination[name] = combination.get(name, 0) + taken * count
        return multiple, p, combination

    def add(self, p: Polynomial, name: T) -> None:
        self._known[key_of(p)], self._sizes[name] = name, size_of(p)
        multiple, rest, combination = self._reduce(p)
        if rest:
            recipe = {other: -count for other, count in combination.items()}
            self._rows[max(rest)] = rest, recipe | {name: multiple}

    def find(self, p: Polynomial) -> dict[T, int] | None:
        if (key := key_of(p)) in self._known:
            return {self._known[key]: 1}
        multiple, rest, combination = self._reduce(p)
        if rest or any(count % multiple for count in combination.values()):
            return None
        found = {name: count // multiple for name, count in combination.items() if count}
        size = sum(abs(count) * self._sizes[name] for name, count in found.items())
        return found if size == size_of(p) else None
