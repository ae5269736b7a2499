"""The functions that copy a view."""

import pytest
import torch

import rushlight as rl
from tests.ops.oracle import assert_same


@pytest.mark.parametrize(
    ("name", "args"),
    [("split_copy", (2,)), ("split_with_sizes_copy", ([1, 2],)), ("unbind_copy", (1,))],
)
def test_copies_of_pieces(name, args):
    x = rl.arange(6.0).view(3, 2)
    expected = getattr(torch, name)(torch.arange(6.0).view(3, 2), *args)
    pieces, outs = getattr(rl, name)(x, *args), [rl.empty(0), rl.empty(0)]
    getattr(rl, name)(x, *args, out=outs)
    x.zero_()
    assert_same([*pieces, *outs], [*expected, *expected])


def test_view_as_complex_copy():
    x = rl.tensor([[1.0, 2.0]])
    assert (rl.view_as_complex_copy(x).mul_(2).tolist(), x.tolist()) == ([2 + 4j], [[1, 2]])


def test_detach_copy():
    x = rl.ones(2, requires_grad=True)
    copy = rl.detach_copy(x).add_(1)
    assert (x.tolist(), copy.tolist(), copy.requires_grad) == ([1, 1], [2, 2], False)
