"""Series for the special functions in generated code. They have no branches, so they make vectors.

All are summed in float64, with as many terms as the operand's dtype can show.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence

from rushlight._core import scalars
from rushlight._core.dtypes import float64
from rushlight._core.scalars import Expression, cast, select

_BERNOULLI = 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510  # B2, B4...
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(8)]
_SHIFT = 8  # steps of a recurrence, after which an asymptotic series serves
_library_lgamma = scalars.Operation("lgamma", is_costly=True, is_libm=True)


def _polynomial(x: Expression, coefficients: Sequence[float]) -> Expression:
    """From the constant term on."""
    value = cast(coefficients[-1], float64)
    for each in reversed(coefficients[:-1]):
        value = value * x + each
    return value


def _tail(z: Expression, divisor: Callable[[int], float], x: Expression) -> Expression:
    """The sum of `B(k) / divisor(k) / z ** (k - 2)` over even `k`."""
    numbers = _BERNOULLI if x.type is float64 else _BERNOULLI[:5]
    return _polynomial(1 / z * (1 / z), [b / divisor(2 * k) for k, b in enumerate(numbers, 1)])


def _sign(x: Expression) -> Expression:
    """-1 below 0, and else 1."""
    return scalars.copysign(1, cast(x, float64) + 0)


def _reflected(x: Expression) -> tuple[Expression, Expression]:
    """`x`, or `1 - x` if it is negative; and pi times its distance from an integer.

    A selection would be printed at each use, and so many would keep GCC from making vectors.
    """
    wide = cast(x, float64)
    return scalars.abs_(wide) + (1 - _sign(x)) / 2, math.pi * (wide - scalars.rint(wide))


def _pairs(z: Expression) -> list[Expression]:
    """The products of `z + k` from both ends of the shift. All their sums are the same."""
    return [(z + k) * (z + (_SHIFT - 1 - k)) for k in range(_SHIFT // 2)]


def lgamma(x: Expression) -> Expression:
    """Stirling's series. Beside the roots it would leave float64 too few digits."""
    if x.type is float64:
        return _library_lgamma(x)
    z, angle = _reflected(x)
    far, steps = z + _SHIFT, functools.reduce(operator.mul, _pairs(z))
    sine = angle * _polynomial(angle * angle, _SINE)  # which needs no reduction of its range
    sign = _sign(x)
    factor = scalars.abs_(sine) * ((1 - sign) / math.tau) + (1 + sign) / 2
    series = _tail(far, lambda k: k * (k - 1), x) * (1 / far) + (math.log(math.tau) - 1) / 2
    main = (far - 0.5) * (scalars.log(far) - 1) + series
    value = (main + scalars.log(factor / steps)) * sign
    narrow = select((x - 1) * (x - 2) == 0, 0, cast(value, x.type))
    return select(scalars.abs_(x) == math.inf, math.inf, narrow)


def digamma(x: Expression) -> Expression:
    z, angle = _reflected(x)
    far, steps = z + _SHIFT, sum((z + (_SHIFT - 1) / 2) / each for each in _pairs(z))
    value = scalars.log(far) - (0.5 + _tail(far, lambda k: k, x) * (1 / far)) * (1 / far)
    value = value - 2 * steps
    value = value - select(x < 0, select(angle == 0, math.nan, math.pi / scalars.tan(angle)), 0)
    return select(x == 0, -1 / x, select(x == math.inf, x, cast(value, x.type)))


def trigamma(x: Expression) -> Expression:
    """It has one more pair of steps, since its series converges later."""
    z, _ = _reflected(x)
    far = 1 / (z + (_SHIFT + 2))
    value = (1 + (0.5 + _tail(z + (_SHIFT + 2), lambda k: 1, x) * far) * far) * far
    for k in reversed(range(_SHIFT + 2)):
        value = value + cast(1 / cast((z + k) * (z + k), x.type), float64)
    ratio = math.pi / scalars.sin(math.pi * x)
    return select(x < 0, cast(ratio * ratio, float64) - value, value)


def bessel_i(order: int, is_scaled: bool) -> Callable[[Expression], Expression]:
    """Of a low order: the power series, or else Hankel's. It may be scaled by `exp(-|x|)`."""

    def formula(x: Expression) -> Expression:
        limit, near_terms, far_terms = (20, 36, 26) if x.type is float64 else (10, 20, 14)
        size = scalars.abs_(wide := cast(x, float64))
        near = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(near_terms)]
        ratios = (((2 * k - 1) ** 2 - 4 * order**2) / (8 * k) for k in range(1, far_terms))
        far = list(itertools.accumulate(ratios, operator.mul, initial=1 / math.sqrt(math.tau)))
        low = math.prod([size / 2] * order, start=_polynomial(wide * wide / 4, near))
        high = _polynomial(1 / size, far) / scalars.sqrt(size)
        if is_scaled:
            value = select(size < limit, low * scalars.exp(-size), high)
        else:
            value = select(size < limit, low, high * scalars.exp(size))
        return scalars.copysign(value, wide) if order % 2 else value

    return formula


def spherical_j1(x: Expression) -> Expression:
    """Near 0, where the two terms of the closed form cancel, it is the power series."""
    wide = cast(x, float64)
    terms = [(-1) ** k * (2 * k + 2) / math.factorial(2 * k + 3) for k in range(9)]
    closed = (scalars.sin(wide) / wide - scalars.cos(wide)) / wide
    far = select(scalars.abs_(x) == math.inf, 0, closed)
    return select(scalars.abs_(x) < 1, wide * _polynomial(wide * wide, terms), far)
