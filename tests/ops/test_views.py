"""Views, mostly the conjugate ones, against PyTorch."""

import contextlib
import copy
import io
import pickle

import numpy as np
import pytest
import torch

import rushlight as rl
from rushlight.overrides import TorchFunctionMode
from rushlight.utils._python_dispatch import TorchDispatchMode
from tests.ops.oracle import assert_same

pytestmark = pytest.mark.filterwarnings("ignore")

VIEWS = {
    "conj": lambda lib, z: lib.conj(z),
    "mH": lambda lib, z: z.mH,
    "row of H": lambda lib, z: z.H[1],
    "adjoint": lambda lib, z: lib.adjoint(z)[1:, ::2],
    "twice": lambda lib, z: z.conj().mH,
    "real": lambda lib, z: z.conj().real,
    "imag": lambda lib, z: z.mH.imag[1:],
    "element": lambda lib, z: z.conj().imag[1, 2],
}
WRITES = {
    "add_": lambda lib, z, v: v.add_(v * v),
    "item": lambda lib, z, v: v.__setitem__(v.abs() > 3, 7),
    "data": lambda lib, z, v: v.data.mul_(2),
    "out=": lambda lib, z, v: lib.mul(v.clone(), 3, out=v),
    "base": lambda lib, z, v: z.mul_(1 + 2j),
    "base's data": lambda lib, z, v: z.data[1].zero_(),
}


class Functions(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        return func(*args, **(kwargs or {}))


class Operators(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return func(*args, **(kwargs or {}))


class Marked(rl.Tensor):
    pass


def numbers(lib, **options):
    return lib.tensor(np.arange(9).reshape(3, 3) * (1 + 0.5j) + 1j, **options)


@pytest.mark.parametrize(
    "way", ["eager", "deferred", "cuda", "subclass", "mode", "dispatch", "amp"]
)
@pytest.mark.parametrize("view", VIEWS)
def test_writes_are_seen_both_ways(view, way, gpus):
    contexts = {"deferred": rl.deferred, "mode": Functions, "dispatch": Operators}
    contexts["amp"] = lambda: rl.autocast("cpu")
    for write in WRITES.values():
        theirs, ours = numbers(torch), numbers(rl, device="cuda" if way == "cuda" else "cpu")
        ours = ours.as_subclass(Marked) if way == "subclass" else ours
        write(torch, theirs, expected := VIEWS[view](torch, theirs))
        with contexts.get(way, contextlib.nullcontext)():
            write(rl, ours, actual := VIEWS[view](rl, ours))
        assert_same([ours, actual], [theirs, expected])
        assert (actual.is_conj(), actual.is_neg()) == (expected.is_conj(), expected.is_neg())
        assert ours._version == theirs._version


def program(lib, view, write):
    def function(x):
        shown = VIEWS[view](lib, z := x * 2)
        WRITES[write](lib, z, shown) if write == "base" else shown.mul_(shown.clone()).tanh_()
        return (z * z.real + 1j).abs().sum() + (shown * x[0, 1]).real.sum()

    return function


@pytest.mark.parametrize("write", ["base", "view"])
@pytest.mark.parametrize("view", VIEWS)
def test_derivatives_and_batches(view, write):
    def results(lib):
        function, x = program(lib, view, write), (numbers(lib) / 9).requires_grad_()
        (first,) = lib.autograd.grad(function(x), x, create_graph=True)
        return first, lib.autograd.grad(first.abs().sum(), x)[0]

    assert_same(results(rl), expected := results(torch), strides=False)
    function, x, gradient = program(rl, view, write), numbers(rl) / 9, expected[0].detach()
    batch = rl.func.vmap(rl.func.grad(function))(rl.stack([x * 2, x]))
    assert_same(batch[1], gradient, strides=False)
    slope = rl.func.jvp(function, (x,), (x,))[1]
    assert_same(slope, (gradient.conj() * numbers(torch) / 9).real.sum())


@pytest.mark.parametrize("view", ["mH", "imag"])
def test_a_replay_writes_through_and_returns_views(view):
    def function(lib, z, w):
        VIEWS[view](lib, z).add_(1)
        return VIEWS[view](lib, z), VIEWS[view](lib, z.conj() * w)

    def results(lib, function):
        shown, product = function(lib, z := numbers(lib), w := numbers(lib, requires_grad=True))
        product.real.sum().backward()
        shown.mul_(2)
        return z, shown, product, w.grad

    fast = rl.compile(lambda z, w: function(rl, z, w), fullgraph=True)
    for _ in range(4):
        ours = results(rl, lambda lib, z, w: fast(z, w))
        assert_same(ours, results(torch, function), strides=False)


@pytest.mark.parametrize("fast", ["compiled", "deferred"])
def test_a_view_that_the_tape_saves(fast):
    def gradient(lib, wrap):
        function = wrap(lambda x: (x * 2).conj().tanh_().abs().sum())
        for _ in range(5):
            function(x := (numbers(lib) / 9).requires_grad_()).backward()
        return x.grad

    with rl.deferred(fast == "deferred"):
        ours = gradient(rl, rl.compile if fast == "compiled" else lambda f: f)
    assert_same(ours, gradient(torch, lambda f: f))


def reloaded(value, reader=rl):
    rl.save(value, file := io.BytesIO())
    return reader.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), reloaded]
)
def test_copies_keep_the_values_and_the_aliasing(duplicate):
    z = numbers(rl)
    base, view, part = duplicate(originals := [z, z.mH, z.conj().imag])
    assert [x.tolist() for x in (base, view, part)] == [x.tolist() for x in originals]
    view.fill_(1j)
    assert (base[0, 0].item(), z[0, 0].item()) == (-1j, 1j)


def test_pytorch_loads_a_view():
    assert_same(numbers(rl).mH, reloaded(numbers(rl).mH, torch))


def test_ordinary_tensors_come_from_resolving_operators_and_gradients():
    z = numbers(rl, requires_grad=True)
    view = z.detach().conj()
    with pytest.raises(RuntimeError, match="resolve_conj"):
        view.numpy()
    assert repr(view) == repr(view.clone())
    ordinary = [view.resolve_conj(), view.clone(), view.imag.resolve_neg(), view.conj_physical()]
    ordinary += [rl.svd(view).V, rl.linalg.cholesky(view @ view.mH + rl.eye(3), upper=True)]
    ordinary += rl.autograd.grad(z.mH.exp(), z, view)
    for each in ordinary:
        each.numpy()[...] = 0
        assert not each.any()
    assert_same(z, numbers(torch))
    assert np.array_equal(view.numpy(force=True), numbers(torch).numpy().conj())


def test_views_and_old_formats():
    x = rl.ones(2, 3)
    assert (x._is_view(), x.t()._is_view()) == (False, True)
    assert not rl.empty_strided((2,), (3,), requires_grad=True)._is_view()
    assert x.t().clone(memory_format=rl.legacy_contiguous_format).is_contiguous()


def test_hermitian_transpose():
    assert rl.tensor([[1j, 2]]).H.tolist() == [[-1j], [2]]
    with pytest.raises(RuntimeError, match="use mH"):
        _ = rl.ones(2, 2, 2).H
