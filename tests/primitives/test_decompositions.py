"""A decomposition gives the values of its primitive's kernel."""

import numpy as np
import pytest

import rushlight
from rushlight._core.dispatch import call
from rushlight._primitives import matmul, norms, softmax, sorting
from tests.ops.oracle import assert_same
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


@pytest.mark.parametrize("sorts", [True, False])
@pytest.mark.parametrize("shape", [(12, 2), (5, 1), (1, 3), (0, 2), (3, 0)])
def test_runs_of_rows_are_found_column_by_column(shape, sorts):
    rows = rushlight.tensor(np.random.default_rng(0).choice([0, 1, np.nan], shape))
    expected = call(sorting.runs_of_rows, rows, sorts)
    assert_same(sorting.runs_of_rows.decompose(rows, sorts), expected)
