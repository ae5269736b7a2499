"""Fixtures that run one function on both libraries and compare what happens."""

import numpy as np
import pytest
import torch

import rushlight

TOLERANCES = {"torch.float32": 2e-5, "torch.float16": 4e-3, "torch.bfloat16": 3e-2}


def assert_same(actual, expected):
    if isinstance(expected, torch.Tensor):
        assert (tuple(actual.shape), str(actual.dtype)) == (expected.shape, str(expected.dtype))
        assert actual.requires_grad == expected.requires_grad
        tolerance = TOLERANCES.get(str(expected.dtype), 1e-10)
        np.testing.assert_allclose(actual.tolist(), expected.tolist(), tolerance, tolerance / 10)
    elif isinstance(expected, dict):
        assert_same(list(actual.items()), list(expected.items()))
    elif isinstance(expected, (list, tuple)):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    else:
        assert actual == expected


def run(story, library):
    library.manual_seed(0)
    return story(library)


@pytest.fixture
def agree():
    """`story(library)` gives the same result on both, from the same seed."""

    def compare(story):
        assert_same(run(story, rushlight), run(story, torch))

    return compare


@pytest.fixture
def both_refuse():
    """`story(library)` raises the same type of error on both."""

    def compare(story):
        with pytest.raises(Exception) as expected:
            run(story, torch)
        with pytest.raises(expected.type):
            run(story, rushlight)

    return compare


@pytest.fixture
def derivatives():
    """An output, and its gradients of the first orders along fixed directions."""

    def of(library, output, inputs, orders=2):
        results, current = [output.detach()], [output]
        for _ in range(orders):
            total = 0
            for each in current:
                direction = library.arange(each.numel()).to(each.dtype).view(each.shape).cos()
                total = total + (each * direction).sum()
            # The zero term keeps every input in the graph where a derivative vanishes.
            total = total + sum((0 * each.square() * each).sum() for each in inputs)
            current = library.autograd.grad(total, inputs, create_graph=True)
            results += [each.detach() for each in current]
        return results

    return of
