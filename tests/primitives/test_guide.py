"""The definitions in the guide to adding an operator work."""

import re
from pathlib import Path

import pytest

import rushlight as rl
from rushlight._core.dispatch import call
from rushlight._core.primitive import PRIMITIVES
from rushlight.func import hessian
from rushlight.testing import assert_close

GUIDE = Path(__file__).parents[2] / "docs" / "operators.md"
PAIRS = {
    "softsign": (lambda f, x: f(x), lambda x: rl.nn.functional.softsign(x)),
    "cumsum": (lambda f, x: f(x, -1), lambda x: x.cumsum(-1)),
    "gaussian": (call, lambda x: (-x * x).exp()),
    "sorted_with_order": (lambda f, x: rl.mul(*f(x, 0)), lambda x: rl.mul(*x.sort(0))),
}


@pytest.fixture
def definitions():
    found = {}
    for block in re.findall(r"^```python\n(.*?)^```", GUIDE.read_text("utf-8"), re.S | re.M):
        exec(block, found)
    yield found
    for name in "running_sum", "gaussian", "sorted_with_order_packed":
        del PRIMITIVES[name]


@pytest.mark.parametrize("name", PAIRS)
def test_values_and_batched_second_derivatives(definitions, name):
    (apply, expected), x = PAIRS[name], rl.randn(2, 3, 4, dtype=rl.float64)
    actual = lambda x: apply(definitions[name], x)
    curvature = lambda f: rl.vmap(hessian(lambda x: f(x).sin().sum()))(x)
    assert_close(actual(x), expected(x))
    assert_close(curvature(actual), curvature(expected))
