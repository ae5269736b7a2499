"""A compiled function whose sizes change: when it replays, and that recording leaves no trace."""

import collections
import contextlib
import copy
import itertools
import math
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rushlight as rl
from rushlight import nn
from rushlight._compiler import cache
from rushlight._compiler.capture import variant
from rushlight._compiler.capture.dynamic import symbolic_len
from rushlight._compiler.capture.function import compiled_behind
from rushlight._core.symbolic import hint
from rushlight.testing import assert_close
from tests.compiler.replaying import assert_sizes_agree, body_runs

pytestmark = pytest.mark.filterwarnings("ignore::rushlight.compiler.CompileWarning")
SIZES = [20, 23, 29, 31, 50, 7, 2, 90]


def rows(size):
    return (rl.randn(size, 4, dtype=rl.float64),)


@pytest.fixture
def builds(monkeypatch):
    made, build = [], cache.executable_for
    monkeypatch.setattr(cache, "executable_for", lambda graph: made.append(graph) or build(graph))
    return made


def marked(size):
    rl._dynamo.mark_dynamic(x := rows(size)[0], 0)
    return (x,)


def marked_static(size):
    rl._dynamo.mark_static(x := rows(size)[0])
    return (x,)


@pytest.mark.parametrize(
    ("dynamic", "make_args", "replays"),
    [
        (None, rows, 3),
        (True, rows, 4),
        (None, marked, 4),
        (False, rows, 1),
        (True, marked_static, 1),
    ],
)
def test_sizes_are_dynamic_once_they_change_or_as_declared(dynamic, make_args, replays):
    weight = rl.randn(4, 4, dtype=rl.float64)
    function = lambda x: (x @ weight).tanh().mean(0)
    fast = rl.compile(function, dynamic=dynamic)
    assert assert_sizes_agree(function, make_args, [9, 9, 9, 11, 12, 13], fast) == replays


def test_bad_declarations_are_named():
    with pytest.raises(TypeError, match="dynamic"):
        rl.compile(rows, dynamic="yes")
    with pytest.raises(ValueError, match="min=5"):
        rl._dynamo.mark_dynamic(rl.ones(3), 0, min=5)
    with pytest.raises(IndexError):
        rl._dynamo.mark_dynamic(rl.ones(3), 1)


REPLAYED = {
    "a size and a shape returned": lambda x: (len(x) * 2, x.shape, x.shape[0] / 4, [x.numel()]),
    "a view returned": lambda x: (x[1:, 1:], x[-1], (2 * x)[len(x) // 2]),
    "a write to part of the argument": lambda x: x[-1].mul_(len(x)),
    "a rounded size": lambda x: x.new_ones(math.ceil(len(x) / 3) + 1).cumsum(0),
    "rows by columns": lambda x: (x @ x.T).softmax(1) @ x,
    "a mask of a mask": lambda x: (y := x[x[:, 0] > -9])[y[:, 1] > -9].sum(0) / len(y),
    "an assertion": lambda x: x if rl.allclose(x, x) and not x.isnan().any() else None,
    "a draw before a mask": lambda x: (x + rl.rand_like(x))[x > -9] * rl.rand(()),
    "a write before a mask": lambda x: x[0].add_(1).sum() + x[x > -9].sum() + x[0].mul_(2).sum(),
    "long arithmetic on a size": lambda x: x * [*itertools.accumulate([1 / len(x)] * 700)][-1],
    "bits of a size": lambda x: x * (len(x) & 3) + (len(x) ^ 1) + ~len(x),
    "unique": lambda x: (x[:, 0] * 0 + rl.arange(len(x)) // 2 + (rl.arange(len(x)) > 0)).unique(),
}


@pytest.mark.parametrize("function", REPLAYED.values(), ids=REPLAYED)
def test_one_recording_serves_all_sizes(function, builds):
    assert assert_sizes_agree(function, rows, SIZES) >= len(SIZES) - 3
    assert len(builds) == 1


def with_its_size(x):
    return x * {np.int64(20): 2, 29: 3}.get(x.shape[0], 4)


def by_exact_type(x):
    if type(x.shape[0]) is int:
        return x + 1
    print("never")
    return x


def dividing(x):
    x += 1
    try:
        return x * (1 / (len(x) - 31))
    except ZeroDivisionError:
        return x


def overflowing(x):
    try:
        return x * 1e10 ** len(x)
    except OverflowError:
        return x


NEVER_STALE = {
    "a key": with_its_size,
    "a set": lambda x: x * len({len(x), 29, 31}),
    "a tuple key": lambda x: x * {(31, 4): 2}.get(x.shape, 3),
    "text": lambda x: x * len(f"{len(x)}{x.shape}" + str(x.numel()) + "%d" % len(x)),  # noqa: UP031
    "NumPy": lambda x: (
        x * float(np.sqrt(x.shape[0]) + np.prod(x.shape) + np.ones(3).sum() * len(x))
    ),
    "a list": lambda x: x * len([0] * len(x)),
    "a method": lambda x: x * x.shape[0].bit_length(),
    "a division that may fail": dividing,
    "a root that may be complex": lambda x: x * abs((len(x) - 8) ** 0.5),
    "a power that may overflow": overflowing,
    "a NaN": lambda x: x * math.isnan((len(x) - 29) * math.inf),
    "a tensor of it": lambda x: x * rl.tensor([len(x)]),
    "exact type": by_exact_type,
    "exact type, on one line": lambda x: x * (1 + (type(len(x)) is int)),
    "a copy": lambda x: x * copy.deepcopy(x.shape)[0],
    "a count that is read": lambda x: sum(range(len(x[x > 0]))) * x,
    "a count of zero or one": lambda x: x[x[:, 0] > 1.7].squeeze().sum(-1),
    "a loop on values": lambda x: next(k * x for k in range(9) if (x.abs() < k).all()),
}


@pytest.mark.parametrize("function", NEVER_STALE.values(), ids=NEVER_STALE)
def test_other_uses_of_a_size_are_never_stale(function, capsys):
    assert_sizes_agree(function, rows, 3 * SIZES)
    assert not capsys.readouterr().out


def test_integers_among_the_arguments_are_symbols_too(builds):
    def function(batch, step):
        pooled = batch.x.new_zeros(batch.count, 4).index_add(0, batch.owner, batch.x)
        return pooled * (0.5 if step % 100 == 0 else 1 / step)

    fast = rl.compile(function, fullgraph=True)
    for step, size in enumerate(SIZES, 2):
        batch = types.SimpleNamespace(
            x=rows(size)[0], count=step * step, owner=rl.randint(4, (size,))
        )
        assert_close(fast(batch, step), function(batch, step))
        assert type(batch.count) is int and type(batch.x.shape[0]) is int
    assert len(builds) == 1
    assert_close(fast(batch, 100), function(batch, 100))


def test_nothing_happens_twice_and_no_symbol_is_left_behind():
    def story(wrap):
        rl.manual_seed(0)
        net = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3), nn.Dropout()).double()
        kept = types.SimpleNamespace(last=None, stack=[], size=0)

        @wrap
        def step(x):
            kept.stack.append(x)
            kept.last, kept.size = net(x).detach(), len(x)
            net(x.requires_grad_()).square().mean().backward()
            kept.stack.pop()

        for size in SIZES:
            kept.size = size
            step(x := rows(size)[0])
            assert {type(each) for each in (*x.grad.shape, *kept.last.shape, kept.size)} == {int}
            yield x.grad, kept.last, len(kept.stack), [p.grad.clone() for p in net.parameters()]
            yield copy.deepcopy(net.state_dict()), [p.grad._version for p in net.parameters()]

    assert_close(list(story(rl.compile)), list(story(lambda step: step)))


def test_a_second_run_that_is_cut_short_is_undone():
    state = types.SimpleNamespace(depth=0, stack=[], recent=collections.deque(maxlen=1000))

    def function(x):
        state.depth += 1
        state.stack.append(1)
        state.recent.append(1)
        rl.set_grad_enabled(False)
        y = x * int.__neg__(len(x))  # which takes no symbol
        rl.set_grad_enabled(True)
        state.depth -= state.stack.pop() * state.recent.pop()
        return y

    assert_sizes_agree(function, rows, SIZES)
    assert (state.depth, state.stack, rl.is_grad_enabled()) == (0, [], True) and not state.recent


def test_a_second_run_is_hidden_from_other_threads(monkeypatch):
    weight = rl.ones(4, dtype=rl.float64, requires_grad=True)
    shared, seen, given = types.SimpleNamespace(scale=rl.ones(())), [], []

    def meanwhile():
        seen.append((type(given[-1].shape[0]), weight.grad.tolist(), given[-1].sum(0).tolist()))
        shared.scale = given[0] = rl.ones(())

    @contextlib.contextmanager
    def interrupted():
        with symbolic_len():
            yield
        with ThreadPoolExecutor(1) as pool:
            pool.submit(meanwhile).result()

    monkeypatch.setattr(variant, "symbolic_len", interrupted)
    step = rl.compile(lambda x: (shared.scale * x * weight).sum().backward())
    given.append(shared.scale)
    for size in SIZES[:4]:
        weight.grad = None
        given.append(rl.ones(size, 4, dtype=rl.float64))
        step(given[-1])
        assert shared.scale is given[0]
    assert seen and all(kind is int and gradient == total for kind, gradient, total in seen)


def test_strided_convolution_and_upsampling_of_images_that_change(builds):
    net = nn.Sequential(nn.Conv2d(1, 2, 3, stride=2, padding=1), nn.Upsample(scale_factor=2))
    images = lambda size: (rl.randn(2, 1, size, size),)
    assert_sizes_agree(lambda x: net(x).detach(), images, [12, 12, 16, 16, 17, 20, 23, 30])


def test_a_tensor_that_grows_at_every_step_reuses_its_memory():
    def function(x):
        grown = x
        for _ in range(60):
            grown = rl.cat([grown.cumsum(0).tanh(), x[:1]])
        return grown

    fast, sizes = rl.compile(function), [2000, 2000, 2100, 2200, 2300]
    assert assert_sizes_agree(function, rows, sizes, fast)
    (part,) = compiled_behind(fast).cache.entries[0].executable.parts
    assert hint(part.plan.arena_bytes) < 8 * rows(2300)[0].nbytes


def test_overlapping_arguments_of_changing_size():
    def function(source, target):
        return target.add_(source.flip(0)).sum()

    fast = rl.compile(function)
    for size in SIZES:
        for gap in (size, size + 5, size - 1):  # adjacent, apart and overlapping
            ours, theirs = (rl.arange(3.0 * size + 5) for _ in range(2))
            assert fast(ours[:size], ours[gap : gap + size]) == function(
                theirs[:size], theirs[gap : gap + size]
            )
            assert rl.equal(ours, theirs)


def test_both_sides_of_a_branch_replay_and_write_only_their_own():
    total = rl.zeros(2)

    def function(x):
        total[0] += 1
        if x.sum() > 0:
            total[1] += 1
            return x.exp()
        return -x

    fast = rl.compile(function, fullgraph=True)
    for call in range(40):
        x = rl.full((5 + call,), 1.0 if call % 3 else -1.0)
        with body_runs(function) as runs:
            assert_close(fast(x), x.exp() if call % 3 else -x)
        assert call < 8 or not runs
    assert total.tolist() == [40, 26]


def test_a_failed_assertion_is_raised_after_eagers_effects():
    def function(x):
        x += 1
        assert (x < 5).all(), "too large"
        x += 1

    fast = rl.compile(function)
    for size in SIZES:
        fast(rl.zeros(size))
    with pytest.raises(AssertionError, match="too large"):
        fast(x := rl.full((9,), 7.0))
    assert x.tolist() == [8] * 9


def test_a_model_that_masks_is_differentiated_outside():
    net = nn.Linear(4, 4).double()
    function = lambda x: net(x[x[:, 0] > -1]).tanh()[1:].mean(0)
    fast = rl.compile(function, fullgraph=True)
    for size in range(20, 36):
        x = rows(size)[0].requires_grad_()
        assert_close(
            *(rl.autograd.grad(each(x).sum(), [x, net.weight]) for each in (fast, function))
        )
    assert "Recording, backward has sizes that change" in rl.explain(fast)


def test_threads_replay_different_sizes_at_once():
    weight = rl.randn(4, 4, dtype=rl.float64)
    function = lambda x: (y := (x @ weight).tanh()).T @ y
    fast = rl.compile(function)

    def work(first):
        for size in range(first, first + 300, 3):
            assert_close(fast(x := rows(size)[0]), function(x))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, [20, 200, 400]))


def test_a_loop_of_changing_length_is_not_built_for_each(builds):
    function = lambda x: sum(row.sin() for row in x)
    assert_sizes_agree(
        function, rows, [int(n) for n in np.random.default_rng(0).integers(5, 40, 150)]
    )
    assert len(builds) <= 1


def test_a_write_through_a_strided_view_is_differentiated_twice_outside():
    function = lambda x: ((h := x.clone()).t()[1::2].sin_(), h)[1]
    fast = rl.compile(function, fullgraph=True)

    def curvature(model, x):
        (slope,) = rl.autograd.grad(model(x).sin().sum(), x, create_graph=True)
        return rl.autograd.grad(slope.square().sum(), x)

    for size in (6, 7, 11, 7, 11, 9):
        x = rows(size)[0].requires_grad_()
        assert_close(curvature(fast, x), curvature(function, x))
