"""Tensors print as PyTorch's do."""

import math

import pytest
import torch

import rushlight
from tests.ops.oracle import LIBRARIES

TENSORS = {
    "whole": lambda t: t.tensor([1.0, -20.0, 0.0]),
    "fractions": lambda t: t.arange(-30, 30).view(2, 30) / 8,
    "wide range": lambda t: t.tensor([1.0, 1001.0]),
    "tiny": lambda t: t.tensor([1e-5, 2e-5]),
    "huge": lambda t: t.tensor([1e300, 1e-300], dtype=t.float64),
    "not finite": lambda t: t.tensor([[math.nan, -math.inf], [0.0, 1.5]]),
    "only zeros": lambda t: t.zeros(50),
    "complex": lambda t: t.arange(-6, 6) * (1.5 - 1j),
    "integers": lambda t: t.arange(-40, 40, dtype=t.int8).view(2, 2, 2, 10),
    "flags": lambda t: t.arange(30) > 10,
    "summary": lambda t: t.arange(1100).view(11, 10, 10),
    "summary of rows": lambda t: t.arange(2000.0).view(2, 1000),
    "summary of a column": lambda t: t.arange(2000.0).view(-1, 1).bfloat16(),
    "empty": lambda t: t.zeros(0, 3, dtype=t.int64),
    "leaf": lambda t: t.ones(17, dtype=t.float16, requires_grad=True),
    "history": lambda t: t.ones(12, dtype=t.float64, requires_grad=True) * 2,
    "subclass": lambda t: type("Mine", (t.Tensor,), {})([[1.0], [2.0]]),
}
OPTIONS = [
    {},
    {"precision": 2, "linewidth": 30},
    {"threshold": 5, "edgeitems": 1},
    {"sci_mode": True},
    {"sci_mode": False},
    {"profile": "short"},
    {"profile": "full"},
]


@pytest.fixture(autouse=True)
def default_options():
    yield
    for library in LIBRARIES:
        library.set_printoptions(profile="default")


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("name", TENSORS)
def test_text(name, options):
    for library in LIBRARIES:
        library.set_printoptions(**options)
    assert str(TENSORS[name](rushlight)) == str(TENSORS[name](torch))


def test_suffix_moves_to_a_new_line_where_it_does_in_pytorch():
    for size in range(1, 40):
        ours, theirs = (t.ones(size, dtype=t.half, requires_grad=True) for t in (rushlight, torch))
        assert repr(ours) == repr(theirs)


def test_huge_view_is_summarised_without_being_copied():
    ours, theirs = (t.full((1,), 3.0).expand(2**28, 2**28) for t in (rushlight, torch))
    assert repr(ours) == repr(theirs)


def test_format():
    x = rushlight.tensor(1.5, requires_grad=True)
    assert f"{x} {x:.2e} {x.detach()[None]}" == "1.5 1.50e+00 tensor([1.5000])"


def test_named_pair():
    assert repr(rushlight.eye(2).max(0)) == repr(torch.eye(2).max(0))
