"""A decomposition gives the values of its primitive's kernel."""

import numpy as np
import pytest

import rushlight
from rushlight.core.dispatch import call
from rushlight.primitives import matmul, norms, softmax
from tests.operators.oracle import assert_same
from tests.samples.table import T

CASES = [
    (matmul.dot, [(5,), (5,)], ()),
    *((softmax.softmax, [shape], (0,)) for shape in [(3, 4), (0, 2)]),
    *((softmax.log_softmax, [shape], (1,)) for shape in [(3, 4), (2, 0)]),
    *((norms.vector_norm, [(3, 4)], (order, (1,), True)) for order in (2.0, 3.0, -1.0)),
    (norms.vector_norm, [()], (2.0, (), False)),
]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(("primitive", "shapes", "params"), CASES, ids=str)
def test_decomposition(primitive, shapes, params, dtype):
    rng = np.random.default_rng(0)
    operands = [T(*shape).tensor(rushlight, dtype, "permuted", rng) for shape in shapes]
    expected = call(primitive, *operands, *params)
    assert_same(primitive.decompose(*operands, *params), expected, strides=False)
