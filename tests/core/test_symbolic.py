"""Whatever is derived from symbolic sizes holds for all values that pass the guards."""

import math
import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rushlight._core import symbolic
from rushlight._core.symbolic import Binding, Symbols

OPERATIONS = [
    operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, operator.truediv,
    operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt, min, max,
    lambda a, b: abs(a - b), lambda a, b: a**2, lambda a, b: -a if b else a,
    lambda a, b: math.ceil(a), lambda a, b: divmod(a, b)[1], lambda a, b: int(a),
]  # fmt: skip
STEPS = st.tuples(st.sampled_from(OPERATIONS), st.integers(0, 99), st.integers(0, 99))
SIZES = st.tuples(st.integers(2, 12), st.integers(2, 12))


def evaluated(steps, sizes):
    values = [*sizes, 1, 2, 8]
    for operation, first, second in steps:
        try:
            values.append(operation(values[first % len(values)], values[second % len(values)]))
        except ZeroDivisionError:
            return None
    return values


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(st.lists(STEPS, max_size=5), SIZES, st.lists(SIZES, min_size=8, max_size=8))
def test_results_hold_wherever_the_guards_do(steps, hints, others):
    symbols = Symbols()
    results = evaluated(steps, [symbols.symbol(hint, lowest=2) for hint in hints])
    assert (results is None) == (evaluated(steps, hints) is None) and symbols.admit(hints)
    for sizes in (hints, *others):
        if results is not None and symbols.admit(sizes):
            expected = evaluated(steps, sizes)
            assert symbols.evaluator(results)(*sizes) == expected
            assert list(map(Binding(sizes).number, results)) == expected


def test_equal_polynomials_are_one_object_and_what_is_sure_needs_no_guard():
    symbols = Symbols()
    n, m = symbols.symbol(5, lowest=2), symbols.symbol(7, lowest=2)
    assert (n + 1) * (m - 1) is n * m - n + m - 1 and (6 * n * m + 3 * m) // (2 * n + 1) is 3 * m
    assert n * m > m and 8 * n != 8 and max(n - 1, 1) is n - 1 and type(n - n) is int
    assert len(symbols.guards) == 2
    assert symbolic.quotient(n * m, 2) is None and not symbolic.at_least(m, n)
    assert symbolic.written(3 * n + 2) == "3*n0+2"


@pytest.mark.parametrize("use", [range, float, math.sqrt, str, hash, "{:3}".format, int.bit_length])
def test_a_plain_number_pins_it(use):
    symbols = Symbols()
    n, symbols.is_exposed = symbols.symbol(5, lowest=2), True
    assert (n.bit_length() if use is int.bit_length else use(n)) == use(5)
    assert symbols.pins and symbols.admit([5]) and not symbols.admit([6])
