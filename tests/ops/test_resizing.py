"""`resize_` and `as_strided_`, which change how a tensor shows its memory."""

import contextlib
import gc
import pickle

import pytest
import torch

import rushlight as rl
from rushlight._subclasses.fake_tensor import FakeTensorMode
from rushlight.func import jvp, vmap
from rushlight.testing import assert_close
from tests.ops.oracle import assert_same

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


GROWTHS = {
    "resize_": lambda lib, x: x.resize_(8),
    "a view": lambda lib, x: x[1:].resize_(2, 3),
    "resize_as_": lambda lib, x: x.resize_as_(lib.ones(3, 3)),
    "set_": lambda lib, x: x.new_empty(0).set_(x.untyped_storage(), 1, (6,)),
    "storage": lambda lib, x: (x.untyped_storage().resize_(40), x)[1],
    "out=": lambda lib, x: lib.neg(x.new_ones(9), out=x.resize_(0)),
    "composite out=": lambda lib, x: lib.cumsum(x.new_ones(9), 0, out=x.resize_(0)),
    "out= with room": lambda lib, x: lib.neg(x.new_ones(2), out=x.resize_(0)),
    "out= a view": lambda lib, x: lib.neg(x.new_ones(9), out=x[2:2]),
}


@pytest.mark.parametrize("mode", ["eager", "deferred", "compiled", "cuda", "fake"])
@pytest.mark.parametrize("name", GROWTHS)
@pytest.mark.filterwarnings("ignore")
def test_aliases_follow_a_storage_that_grows(name, mode, gpus):
    def grow(lib, x):
        return GROWTHS[name](lib, x).fill_(5)

    def aliases(lib, grow, device="cpu"):
        x = lib.arange(4.0, device=device) + 1
        others = [x[:3], x.detach(), x.data, x.view(2, 2).t()]
        grown = grow(lib, x)
        others[0].mul_(2)
        return [grown, *others], (grown.untyped_storage().nbytes(), grown.storage_offset())

    expected, layout = aliases(torch, grow)
    contexts = {"deferred": rl.deferred, "fake": FakeTensorMode}
    grow = rl.compile(grow) if mode == "compiled" else grow
    with contexts.get(mode, contextlib.nullcontext)():
        for _ in range(3 if mode == "compiled" else 1):
            tensors, own_layout = aliases(rl, grow, "cuda" if mode == "cuda" else "cpu")
            assert_same(tensors, expected, values=mode != "fake")
            assert own_layout == layout


def test_gradient_flows_through_a_view_that_was_an_empty_out():
    base, weight = rl.zeros(4), rl.ones(2, requires_grad=True)
    rl.neg(rl.ones(2), out=base[1:1]).mul_(weight)
    (base * rl.arange(4)).sum().backward()
    assert weight.grad.tolist() == [-1, -2]


@pytest.mark.parametrize("lib", [torch, rl])
def test_saved_tensors_follow_a_storage_that_is_freed_and_refilled(lib):
    x = lib.zeros(2, requires_grad=True)
    loss = (y := x.exp()).sum()
    y.untyped_storage().resize_(0)
    y.untyped_storage().resize_(8)
    y.data.fill_(3)
    loss.backward()
    assert x.grad.tolist() == [3, 3]


def test_a_saved_result_follows_its_only_other_holder():
    x = rl.zeros(2, requires_grad=True)
    y = x.exp().share_memory_()
    y.data.fill_(3)
    assert rl.autograd.grad(y.sum(), x)[0].tolist() == [3, 3]


def test_a_tensor_outside_its_storage_raises():
    x = rl.ones(4)
    head = x[:1]
    x.untyped_storage().resize_(4)
    for use in (x.tolist, x.sum, x.zero_, lambda: head.add_(x[0]), lambda: head + x):
        with pytest.raises(RuntimeError, match="outside its storage"):
            use()
    assert (head.tolist(), x.shape, x.resize_(4).sum().item()) == ([1], (4,), 1)


def test_memory_that_others_use_cannot_grow():
    lender = rl.ones(2)
    array = lender.numpy()
    lender.data_ptr()
    for x in (lender, rl.from_numpy(array.copy()), rl.ones(2).share_memory_()):
        assert not x.untyped_storage().resizable()
        with pytest.raises(RuntimeError, match="not resizable"):
            x.resize_(3)
    del array
    for x in (lender, *(pickle.loads(pickle.dumps(lender, protocol)) for protocol in (4, 5))):
        x.data_ptr()
        assert x.resize_(3)[:2].tolist() == [1, 1]


def test_growth_is_counted_on_a_gpu_and_stays_pinned(gpus):
    x, before = rl.ones(1, device="cuda"), rl.cuda.memory_allocated()
    x.resize_(256)
    assert rl.cuda.memory_allocated() - before == 512
    assert rl.ones(1).pin_memory().resize_(9).is_pinned()


def test_views_that_are_hidden_from_the_collector_follow():
    x = rl.zeros(2)
    head = x[:1]
    gc.freeze()
    try:
        x.resize_(4).fill_(1)
    finally:
        gc.unfreeze()
    assert head.tolist() == [1]


def test_growth_that_views_could_not_follow_is_refused_under_vmap():
    def function(x):
        head = (y := x * 2)[:1]
        y.resize_(8).fill_(1)
        return head

    with pytest.raises(RuntimeError, match="clone"):
        vmap(function)(rl.ones(2, 2))
    assert jvp(function, (rl.ones(2),), (rl.ones(2),))[0].tolist() == [1]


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
