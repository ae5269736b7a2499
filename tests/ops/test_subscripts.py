"""Indexing and index assignment with generated keys."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import rushlight
from tests.ops.oracle import assert_same

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def arrays(elements, shape, dtype):
    count = math.prod(shape)
    flat = st.lists(elements, min_size=count, max_size=count)
    return flat.map(lambda values: np.array(values, dtype).reshape(shape))


@st.composite
def shapes_and_keys(draw):
    """A key that mostly fits its shape. Arrays in it stand for tensors."""
    shape = draw(st.lists(st.sampled_from([2, 3, 4, 1, 0]), max_size=4))
    key, dim = [], 0
    for _ in range(draw(st.integers(0, len(shape) + 1))):
        size = shape[dim] if dim < len(shape) else 1
        position, bound = st.integers(-size, max(size - 1, 0)), st.none() | st.integers(-5, 5)
        index_shape = draw(st.sampled_from([(2,), (1,), (2, 1), (), (0,)]))
        entry = draw(
            position
            | st.builds(slice, bound, bound, st.none() | st.integers(1, 3))
            | arrays(position, index_shape, np.int64)
            | st.lists(position, min_size=2, max_size=2)
            | arrays(st.booleans(), shape[dim : dim + draw(st.integers(1, 2))], bool)
            | st.sampled_from([None, ..., True, False])
        )
        if entry is ... and any(each is ... for each in key):
            continue
        key.append(entry)
        is_mask = isinstance(entry, np.ndarray) and entry.dtype == bool
        dim += entry.ndim if is_mask else not isinstance(entry, (type(None), type(...), bool))
    return shape, key


def operands(library, shape, key):
    x = library.arange(math.prod(shape), dtype=library.float64).view(shape).requires_grad_()
    return x, tuple(library.tensor(e) if isinstance(e, np.ndarray) else e for e in key)


def compare(function):
    try:
        expected = function(torch)
    except (IndexError, RuntimeError):
        with pytest.raises((IndexError, RuntimeError)):
            function(rushlight)
    else:
        assert_same(function(rushlight), expected, strides=False)


@seeded
@given(shapes_and_keys())
def test_reading(case):
    def read(library):
        x, key = operands(library, *case)
        picked = x[key]
        return picked, picked._base is None, library.autograd.grad(picked.square().sum(), x)

    compare(read)


@seeded
@given(shapes_and_keys(), st.sampled_from(["number", "0-dim", "tensor"]))
def test_writing(case, kind):
    def write(library):
        x, key = operands(library, *case)
        y, picked = x.clone(), x.detach()[key]
        # An index that repeats gets the same value each time, so the order cannot matter.
        value = -1 - picked if kind == "tensor" else x.new_full((), -1)
        y[key] = -1 if kind == "number" else value.requires_grad_()
        wanted = [x] if kind == "number" else [x, value]
        return y, library.autograd.grad(y.square().sum() + 0 * value.sum(), wanted)

    compare(write)
