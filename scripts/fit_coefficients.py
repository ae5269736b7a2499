"""Derives the polynomials and the digits of pi that the functions in C use. Needs mpmath.

python scripts/fit_coefficients.py > src/rushlight/_backends/native/c/functions_coefficients.h
"""

import re
import sys
import textwrap
from collections.abc import Callable, Iterator
from typing import NamedTuple

from mpmath import mp, mpf

mp.prec = 300
PRECISION = {"float": 24, "double": 53}
NODES = 120
# Where each range of floats ends, as a power of 2. Each has its own digits of 2 / pi.
FLOAT_RANGES = (50, 76, 102, 128)


class Series(NamedTuple):
    """A polynomial to fit. An error in it, times `weight`, is the caller's relative error."""

    meaning: str
    target: Callable[[mpf], mpf]
    weight: Callable[[mpf], mpf]
    low: float
    high: float
    terms: tuple[int, int]  # for float and for double


def odd(name: str, function: Callable[[mpf], mpf], reach: float, terms: tuple[int, int]) -> Series:
    return Series(
        f"{name} x = x + x^3 P(x^2)",
        lambda z: (function(z**0.5) / z**0.5 - 1) / z,
        lambda z: z**1.5 / function(z**0.5),
        0,
        reach**2,
        terms,
    )


SERIES = {
    "EXP": Series(
        "exp x = 1 + x + x^2 P(x)",
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: x**2 / abs(mp.expm1(x)),
        -0.347,
        0.347,
        (5, 10),
    ),
    "COTH": Series(
        "x coth x = 1 + x^2 P(x^2)",
        lambda z: (z**0.5 * mp.coth(z**0.5) - 1) / z,
        lambda z: z,
        0,
        0.1735**2,
        (2, 5),
    ),
    "SINH": odd("sinh", mp.sinh, 1, (4, 7)),
    "LOG": Series(
        "2 atanh x = 2 x + x^3 P(x^2)",
        lambda z: 2 * (mp.atanh(z**0.5) / z**0.5 - 1) / z,
        lambda z: z / 2,
        0,
        0.1716**2,
        (3, 7),
    ),
    "LONG_LOG": Series(
        "2 atanh x = 2 x + 2 x^3 / 3 + x^5 P(x^2)",
        lambda z: 2 * (mp.atanh(z**0.5) / z**0.5 - 1 - z / 3) / z**2,
        lambda z: z**2 / 2,
        0,
        0.1716**2,
        (3, 7),
    ),
    "SIN": odd("sin", mp.sin, 0.88, (3, 7)),
    "COS": Series(
        "cos x = 1 + x^2 P(x^2)",
        lambda z: (mp.cos(z**0.5) - 1) / z,
        lambda z: z / mp.cos(z**0.5),
        0,
        0.88**2,
        (4, 7),
    ),
    "ASIN": odd("asin", mp.asin, 0.5, (5, 12)),
    "ATAN": odd("atan", mp.atan, 1, (8, 20)),
    "ERF": Series(
        "erf x = x + x P(x^2)",
        lambda z: mp.erf(z**0.5) / z**0.5 - 1,
        lambda z: z**0.5 / mp.erf(z**0.5),
        0,
        1,
        (7, 12),
    ),
}
# Where erfc underflows, and the degree of the denominator that serves until there.
ERFC = {"float": (10.1, 4), "double": (27.3, 10)}


def rounded(value: mpf, kind: str) -> mpf:
    with mp.workprec(PRECISION[kind]):
        return +value


def literal(value: mpf, kind: str) -> str:
    return re.sub(r"\.?0*p", "p", float(value).hex()) + "f" * (kind == "float")


def chebyshev_nodes(low: float, high: float) -> list[mpf]:
    return [low + (high - low) * mp.sin(mp.pi * (n + 0.5) / NODES / 2) ** 2 for n in range(NODES)]


def solve(rows: list[list[mpf]], values: list[mpf], kind: str) -> list[mpf]:
    """Least squares. Each unknown is rounded in turn, and the later ones make up for that."""
    columns = list(zip(*rows, strict=True))
    gram = mp.matrix([[mp.fdot(a, b) for b in columns] for a in columns])
    right, found = mp.matrix([mp.fdot(a, values) for a in columns]), []
    for n in range(len(columns)):
        found.append(rounded(mp.lu_solve(gram[n:, n:], right[n:, 0])[0], kind))
        right -= gram[:, n] * found[-1]
    return found


def value_of(coefficients: list[mpf], x: mpf) -> mpf:
    return mp.polyval(coefficients[::-1], x)


def fit_series(series: Series, kind: str) -> tuple[list[mpf], mpf]:
    """The coefficients and the greatest error. More weight where that is greatest levels it."""
    terms = series.terms[kind == "double"]
    nodes = chebyshev_nodes(series.low, series.high)
    points = [(x, series.target(x), series.weight(x)) for x in nodes]
    stress = [mpf(1)] * NODES
    for _ in range(4):
        scaled = [(x, y, w * s) for (x, y, w), s in zip(points, stress, strict=True)]
        rows = [[w * x**n for n in range(terms)] for x, _, w in scaled]
        found = solve(rows, [w * y for _, y, w in scaled], kind)
        errors = [abs(w * (value_of(found, x) - y)) for x, y, w in points]
        stress = [s * mp.sqrt(error) for s, error in zip(stress, errors, strict=True)]
    return found, max(errors)


def fit_erfc(kind: str) -> tuple[list[mpf], list[mpf], mpf]:
    """P, Q and the greatest error. P / Q = y is linear as P - y Q = 0, weighted by the last Q."""
    reach, degree = ERFC[kind]
    scale = rounded(1 / mp.sqrt(mp.pi), kind)
    nodes = [3 * t / (1 - t) for t in chebyshev_nodes(0, reach / (reach + 3))]
    points = [(x, scale * mp.exp(-x * x) / mp.erfc(x) - x) for x in nodes]
    below = [mpf(1)]
    for _ in range(5):
        rows, values = [], []
        for x, y in points:
            weight = 1 / ((x + y) * value_of(below, x))
            row = [weight * x**n * factor for n in range(1, degree + 1) for factor in (-y, 1)]
            rows.append(row[:-1])
            values.append(weight * (y - scale))
        found = solve(rows, values, kind)
        above, below = [scale, *found[1::2]], [mpf(1), *found[::2]]  # so that erfc 0 is exactly 1
    errors = (abs(value_of(above, x) / value_of(below, x) - y) / (x + y) for x, y in points)
    return above, below, max(errors)


def define(name: str, kind: str, coefficients: list[mpf]) -> str:
    first, *others = (literal(each, kind) for each in reversed(coefficients))
    steps = ", ".join([f"FIRST({first})", *(f"THEN({each})" for each in others)])
    lines = textwrap.wrap(
        f"#define RL_{name}_{kind} {steps}", 98, subsequent_indent="    ", break_on_hyphens=False
    )
    return " \\\n".join(lines)


def error_note(errors: list[mpf]) -> str:
    return "errors " + " and ".join(f"{float(each):.1e}" for each in errors)


def polynomials() -> Iterator[str]:
    for name, series in SERIES.items():
        fits = {kind: fit_series(series, kind) for kind in PRECISION}
        yield f"\n/* {series.meaning}; {error_note([error for _, error in fits.values()])} */"
        yield from (define(name, kind, found) for kind, (found, _) in fits.items())
    ratios = {kind: fit_erfc(kind) for kind in PRECISION}
    note = error_note([error for *_, error in ratios.values()])
    yield f"\n/* erfc x = exp(-x^2) / sqrt(pi) / (x + P(x) / Q(x)); {note} */"
    for kind, (above, below, _) in ratios.items():
        yield from (define("ERFC_P", kind, above), define("ERFC_Q", kind, below))


def pieces(value: mpf, count: int) -> list[mpf]:
    """Doubles whose sum is nearest to the value."""
    found: list[mpf] = []
    for _ in range(count):
        found.append(rounded(value - sum(found), "double"))
    return found


def modulo(value: mpf, period: mpf) -> mpf:
    return value - period * mp.nint(value / period)


def digits_of_pi() -> Iterator[str]:
    yield "\n/* 2 / pi in two pieces, for floats below each power of 2. Leading digits are left out"
    yield "   where they would only add whole turns. */"
    for start, end in zip((0, *FLOAT_RANGES), FLOAT_RANGES, strict=False):
        high, low = pieces(modulo(2 / mp.pi, mp.ldexp(4, 23 - start)), 2)
        assert (0.5 + abs(mp.ldexp(low, end))) * mp.pi / 2 < SERIES["SIN"].high ** 0.5
        yield f"#define RL_QUARTERS_HIGH_{end} {literal(high, 'double')}"
        yield f"#define RL_QUARTERS_LOW_{end} {literal(low, 'double')}"
    yield "\n/* Row k is 2^(32 k) / (2 pi) in four pieces, likewise, for doubles from 2^(32 k + 1)."
    yield "   The first piece is a multiple of 1/2, and so is short enough for an exact product. */"
    yield "static const double rl_turns[32 * 4] = {"
    for row in range(32):
        turns = modulo(mp.ldexp(1 / (2 * mp.pi), 32 * row), mpf(2**51))
        first = mp.nint(2 * turns) / 2
        row_pieces = [first, *pieces(turns - first, 3)]
        yield f"    {', '.join(literal(each, 'double') for each in row_pieces)},"
    yield "};"


def main() -> None:
    lines = ["/* Written by scripts/fit_coefficients.py. Errors are relative, before rounding. */"]
    lines += ["#pragma once", *polynomials()]
    with mp.workprec(1400):
        lines += digits_of_pi()
    sys.stdout.write("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
