"""`resize_` and `as_strided_`, which change how a tensor shows its memory."""

import pytest
import torch

import rushlight as rl
from rushlight._subclasses.fake_tensor import FakeTensorMode
from rushlight.func import jvp, vmap
from rushlight.testing import assert_close
from tests.operators.oracle import assert_same

RESIZES = {
    "smaller": lambda lib, x: x.resize_(2, 2),
    "same shape": lambda lib, x: x.t().resize_(3, 2),
    "memory's order": lambda lib, x: x.t().resize_(6),
    "and back": lambda lib, x: x.resize_(2).resize_((3, 2)),
    "beyond a view": lambda lib, x: x[0, 1:].resize_(2, 2),
    "larger": lambda lib, x: x[1].resize_(2, 4)[0, :3],
    "format": lambda lib, x: x.resize_(1, 3, 1, 2, memory_format=lib.channels_last),
    "as another": lambda lib, x: x.resize_as_(lib.ones(3, dtype=lib.int64)),
    "strided": lambda lib, x: x.as_strided_((2,), (3,), 1),
}


@pytest.mark.parametrize("name", RESIZES)
def test_against_pytorch(name):
    ours, theirs = (RESIZES[name](lib, lib.arange(6.0).view(2, 3).clone()) for lib in (rl, torch))
    assert_same(ours, theirs)
    with FakeTensorMode():
        fake = RESIZES[name](rl, rl.empty(2, 3))
    assert (fake.shape, fake.stride()) == (ours.shape, ours.stride())


def test_memory_is_shared_until_it_must_grow():
    base = rl.zeros(4)
    view = base[2:].resize_(1, 2).add_(1)
    view.resize_(3).add_(1)
    assert (base.tolist(), view[:2].tolist(), view._base) == ([0, 0, 1, 1], [2, 2], None)


@pytest.mark.filterwarnings("ignore:.*enlarges a tensor")
@pytest.mark.parametrize("size", [(2,), (2, 4)])
def test_under_transforms(size):
    def function(x):
        return (x * 2).resize_(size).flatten()[:2].mul_(3)

    xs = rl.randn(3, 4)
    assert_close(vmap(function)(xs), xs[:, :2] * 6)
    assert_close(jvp(function, (xs[0],), (xs[1],))[1], xs[1, :2] * 6)
    fast = rl.compile(function, fullgraph=size == (2,))
    for x in (*xs, *xs):
        assert_close(fast(x.clone()), x[:2] * 6)


def test_compiled_function_resizes_its_argument():
    fast = rl.compile(lambda x: x.resize_(2, 2).sum())
    for _ in range(4):
        x = rl.ones(6)
        assert (fast(x).item(), x.shape) == (4, (2, 2))


@pytest.mark.parametrize("size", [1, 5])
def test_backward_notices_a_resized_operand(size):
    x = rl.ones(2)
    loss = (rl.ones(2, requires_grad=True) * x).sum()
    x.resize_(size)
    with pytest.raises(RuntimeError, match=r"in-?place"):
        loss.backward()


def test_refusals():
    with pytest.raises(RuntimeError, match="requires grad"):
        rl.ones(2, requires_grad=True).resize_(1)
    with pytest.raises(RuntimeError, match="negative"):
        rl.ones(2).resize_(-1)
