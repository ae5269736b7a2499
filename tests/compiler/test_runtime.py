"""The fixed C: the pool of threads, the elementary functions and the matrix product."""

import math
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rushlight as rl
from rushlight import nn
from rushlight.compiler.codegen import tiling
from rushlight.testing import assert_close
from tests.compiler.processes import run
from tests.compiler.replaying import assert_replay_agrees, replayed


@pytest.fixture
def set_threads():
    before = rl.get_num_threads()
    yield rl.set_num_threads
    rl.set_num_threads(before)


def shared_out(x, w, big):
    """Tiles, sums over rows, a blocked product, a loop, a gather and reductions."""
    hidden = (x @ w).tanh()
    batch = big.view(2, 150, 700)
    sums = big.sum(0), big.sum(1), big.sum()
    return (
        x.t() @ hidden,
        hidden.sum(0),
        batch @ batch.mT,
        big.exp(),
        big[big[:, 0].argmax()],
        *sums,
    )


def shared_out_args(seed=0):
    generator = rl.Generator().manual_seed(seed)
    return [rl.randn(shape, generator=generator) for shape in [(9001, 8), (8, 8), (300, 700)]]


def bits(tensors):
    return [each.numpy().tobytes() for each in tensors]


def test_the_number_of_threads_changes_no_bit(set_threads):
    fast = assert_replay_agrees(shared_out, shared_out_args, rtol=1e-4, atol=1e-2)
    args = shared_out_args()
    set_threads(1)
    expected = bits(fast(*args))
    for count in (2, 7, 1) * 5:
        set_threads(count)
        assert bits(fast(*args)) == expected


def test_python_threads_may_replay_at_once(set_threads):
    set_threads(3)
    fast, inputs = replayed(shared_out, shared_out_args), [shared_out_args(n) for n in range(4)]
    expected = [bits(fast(*args)) for args in inputs]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda args: bits(fast(*args)), inputs * 5)) == expected * 5


def test_a_failure_on_any_thread_is_noticed(set_threads):
    set_threads(4)
    table, good = rl.randn(10), rl.zeros(400_000, dtype=rl.int64)
    fast = replayed(lambda table, index: table[index], lambda: (table, good))
    for position in (0, 200_000, -1):
        bad = good.clone()
        bad[position] = 10
        with pytest.raises(IndexError):
            fast(table, bad)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_children_replay_and_get_the_same_bits(tmp_path):
    (tmp_path / "work.py").write_text(
        """
import rushlight as rl
from tests.compiler.replaying import body_runs, replayed

def function(x, w):
    return x.t() @ (x @ w).tanh()

rl.set_num_threads(3)
rl.manual_seed(0)
args = rl.randn(9001, 8), rl.randn(8, 8)
fast = replayed(function, lambda: args)

def outcome():
    with body_runs(function) as runs:
        return [fast(*args).tolist() for _ in range(20)], runs
"""
    )
    source = """
        import multiprocessing, work

        expected = work.outcome()
        for method in ("fork", "spawn"):
            with multiprocessing.get_context(method).Pool(1) as pool:
                print(pool.apply_async(work.outcome).get(120) == expected == work.outcome())
        print(expected[1])
    """
    assert run(source, cwd=tmp_path) == ["True", "True", "[]"]


# Each function in extended precision, and the most that ours may differ from it, in ulps.
ELEMENTARY = {
    "exp": (np.exp, 1.5),
    "expm1": (np.expm1, 2.5),
    "log": (np.log, 1.5),
    "log1p": (np.log1p, 3),
    "tanh": (np.tanh, 3),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 3),
}


def whole_range(dtype, count=50_000):
    """Any bits, the ranges where the functions vary, and the numbers next to their edges."""
    random, info = np.random.default_rng(0), np.finfo(dtype)
    limits = [info.max, info.smallest_normal, info.smallest_subnormal, info.eps]
    edges = [0, 1, 0.5**0.5, 2**0.5, math.log(2) / 2, 20, 40, *limits, *map(math.log, limits)]
    near = np.array(edges, dtype).view(f"i{info.bits // 8}")[:, None]
    near = (near + np.arange(-8, 9, dtype=near.dtype)).view(dtype).ravel()
    spread = [random.uniform(-1, 1, count) * scale for scale in (1, 4, 50, 1.2 * info.maxexp)]
    anything = np.frombuffer(random.bytes(count * info.bits // 8), dtype)
    return np.concatenate([near, -near, anything, *spread, [np.inf, -np.inf, np.nan]], dtype=dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_elementary_functions_are_accurate_over_the_whole_range(dtype):
    if np.finfo(np.longdouble).eps == np.finfo(dtype).eps:
        pytest.skip("this machine has no wider type to compare with")

    def everything(x):
        return x.exp(), x.expm1(), x.log(), x.log1p(), x.tanh(), x.sigmoid()

    with np.errstate(all="ignore"):
        x = whole_range(dtype)
        tensor = rl.from_numpy(x)
        results = replayed(everything, lambda: [tensor])(tensor)
        for (name, (function, bound)), result in zip(ELEMENTARY.items(), results, strict=True):
            actual, exact = result.numpy(), function(x.astype(np.longdouble))
            if name == "sigmoid":  # as in eager, it is 0 once exp(-x) overflows
                exact[np.isinf(np.exp(-x))] = 0
            rounded = exact.astype(dtype)
            is_finite, is_number = np.isfinite(rounded), ~np.isnan(rounded)
            assert np.array_equal(actual[~is_finite], rounded[~is_finite], equal_nan=True), name
            assert (np.signbit(actual) == np.signbit(rounded))[is_number].all(), name
            ulps = abs(actual - exact) / np.spacing(abs(rounded))
            assert ulps[is_finite].max() <= bound, name


@pytest.mark.parametrize("dtype", [rl.float32, rl.float64])
def test_activations_and_their_gradients_at_special_values(dtype):
    info, layers = rl.finfo(dtype), [nn.GELU("tanh"), nn.Softplus(-2.0, 3.0), nn.ELU(0.7)]
    arguments = {"Softmax": [1], "LogSoftmax": [1], "Softmin": [1], "Threshold": [0.5, 2.0]}
    for name in sorted(set(nn.modules.activation.__all__) - {"MultiheadAttention", "Softmax2d"}):
        layers.append(getattr(nn, name)(*arguments.get(name, [])).to(dtype).eval())
    sizes = [0, info.tiny / 4, info.tiny, 1e-10, 0.5, 1, 3, 6, 20, 21, 88, 104, 710, 750, 1e19]
    sizes = rl.tensor([*sizes, info.max, math.inf, math.nan], dtype=dtype)
    x = rl.cat([sizes, -sizes])
    x = rl.stack([x, x.roll(1)], 1)

    def everything(x):
        x, results = x.detach().requires_grad_(), []
        for layer in layers:
            y = layer(x)
            results.append((y.detach(), *rl.autograd.grad(y, x, rl.ones_like(y))))
        return results

    actual, expected = replayed(everything, lambda: [x])(x), everything(x)
    for layer, ours, theirs in zip(layers, actual, expected, strict=True):
        named = {"equal_nan": True, "msg": lambda message, layer=layer: f"{layer}: {message}"}
        assert_close(ours[0], theirs[0], rtol=64 * info.eps, atol=1000 * info.tiny, **named)
        assert_close(ours[1], theirs[1], rtol=64 * info.eps, atol=8 * info.eps, **named)


def whole_numbers(*shape, dtype):
    """Their products and sums are exact, in any order."""
    return rl.randint(-4, 5, shape).to(dtype)


LAYOUTS = [
    lambda x: x,
    lambda x: x.mT.contiguous().mT,
    lambda x: rl.stack([x, x + 1], -1)[..., 0],
    lambda x: x[..., :1, :].expand_as(x),
    lambda x: x[..., :1].expand_as(x),
]
PRODUCTS = [
    ((1, 2), (2, 1)),
    ((5, 7), (7, 3)),
    ((12, 256), (256, 32)),
    ((133, 257), (257, 259)),
    ((3, 20_001), (20_001, 2)),
    ((3, 7, 5), (3, 5, 17)),
    ((2, 1, 7, 5), (3, 5, 33)),
    ((2, 1, 2, 1, 2, 3, 4), (2, 1, 2, 1, 4, 3)),
    ((4, 0), (0, 3)),
    ((4, 1), (1, 3)),
]


@pytest.mark.parametrize("dtype", [rl.float32, rl.float64])
@pytest.mark.parametrize(("left", "right"), PRODUCTS, ids=str)
def test_products_outside_tiles_are_exact_for_any_strides(monkeypatch, left, right, dtype):
    monkeypatch.setattr(tiling, "_MIN_ROWS", math.inf)

    def make_args():
        return [
            [lay(whole_numbers(*shape, dtype=dtype)) for lay in LAYOUTS] for shape in (left, right)
        ]

    def products(lefts, rights):
        return [x @ y for x in lefts for y in rights], lefts[0].flip(-2, -1) @ rights[0].flip(-1)

    assert_replay_agrees(products, make_args, rtol=0, atol=0)
