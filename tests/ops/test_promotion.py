"""The dtype of a result, for every pair of operands."""

import itertools
import operator

import numpy as np
import pytest
import torch

import rushlight
from tests.ops.oracle import LIBRARIES, assert_same
from tests.samples import DTYPES

ALL_DTYPES = (*DTYPES, "int8", "int16", "int32")
TENSORS = [(dtype, shape) for dtype in ALL_DTYPES for shape in [(2,), ()]]
NUMBERS = [True, 2, 1.5, 1j, np.float64(1.5), np.int32(2)]
OPERATIONS = {
    "add": lambda library, x, y: x + y,
    "div": lambda library, x, y: x / y,
    "pow": lambda library, x, y: x**y,
    "eq": lambda library, x, y: x == y,
    "mul_": lambda library, x, y: operator.imul(x, y),
    "where": lambda library, x, y: library.where(library.tensor(True), x, y),
    "cat": lambda library, x, y: library.cat([x, y]),
    "result_type": lambda library, x, y: library.zeros((), dtype=library.result_type(x, y)),
}


def make(library, operand):
    if not isinstance(operand, tuple):
        return operand
    return library.ones(operand[1], dtype=getattr(library, operand[0]))


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("name", OPERATIONS)
def test_every_pair(name):
    differing = []
    for pair in itertools.product(TENSORS, TENSORS + NUMBERS):
        outcomes = []
        for library in LIBRARIES:
            try:
                result = OPERATIONS[name](library, *(make(library, each) for each in pair))
                outcomes.append(str(result.dtype))
            except NotImplementedError:
                outcomes.append("no kernel")
            except (RuntimeError, TypeError):
                outcomes.append("refused")
        # There is no complex32 here: such results are complex64.
        if outcomes[0] not in (outcomes[1], "no kernel", "torch.complex32"):
            differing.append((pair, outcomes))
    assert differing == []


def test_promote_types_and_can_cast():
    for pair in itertools.product(ALL_DTYPES, repeat=2):
        for function in ("promote_types", "can_cast"):
            expected, actual = (
                getattr(library, function)(*(getattr(library, name) for name in pair))
                for library in (torch, rushlight)
            )
            assert_same(actual, expected)
