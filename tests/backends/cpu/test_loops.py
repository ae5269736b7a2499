"""Reductions take a different loop for each mix of kept and reduced axes, sizes and strides."""

import itertools
import math

import pytest

import rushlight as rl
from tests.compiler.replaying import assert_replay_agrees, replayed

AXES = [dims for count in (1, 2, 3) for dims in itertools.combinations(range(3), count)]


@pytest.mark.parametrize(
    ("dtype", "shape", "lay"),
    [
        (rl.float32, (3, 35, 101), lambda x: x),
        (rl.float64, (33, 2, 7), lambda x: x.permute(2, 0, 1)),
        (rl.int16, (4, 5, 70), lambda x: x[:, 1:, ::2]),
        (rl.bool, (3, 1, 40), lambda x: x.expand(3, 4, 40)),
    ],
)
def test_every_combination_of_axes(dtype, shape, lay):
    def reductions(x):
        return [(x.sum(dims), x.amax(dims), x.flip(2).amin(dims, True)) for dims in AXES]

    def make_args():
        x = rl.randint(-999, 999, shape)
        x = x > 0 if dtype is rl.bool else x.to(dtype)
        if dtype.is_floating_point:
            x[0, 0, 0], x[1, 1, -1], x[2, 0, 3] = math.inf, math.nan, -math.inf
        return [lay(x)]

    assert_replay_agrees(reductions, make_args, rtol=0, atol=0)


def test_long_float32_sums_lose_no_digits():
    def sums(x, w):
        return x.sum(), x.sum(0), x.t().contiguous().sum(1), (x @ w).sum(0)

    args = rl.full((500_000, 2), 0.1), rl.eye(2)
    total, *columns = replayed(sums, lambda: args)(*args)
    assert total.item() == pytest.approx(100_000, rel=1e-6)
    for each in columns:
        assert each.tolist() == pytest.approx([50_000] * 2, rel=2e-6)


def _messages(h, w, source, target):
    return h.new_zeros(h.shape).index_add(0, target, h[source] * w)


SCATTERS = {
    "messages": _messages,
    "onto the table": lambda h, w, s, t: h.index_add(0, t, (h[s] - h[t]) * w + 1),
    "by columns": lambda h, w, s, t: h.T.index_add(1, t, h.T[:, s] * w.T),
    "by elements": lambda h, w, s, t: h.scatter_add(0, t[:, None].expand(-1, 3), h[s, :3] * 2),
    "gathered elements": lambda h, w, s, t: h.index_add(
        0, t, h.gather(0, s[:, None].expand(-1, 6))
    ),
    "overwriting": lambda h, w, s, t: h.index_put((rl.arange(4),), h[s[:4]] * w[:4]),
    "in matrices": lambda h, w, s, t: _messages(h.view(9, 2, 3), w[..., None] * w[0], s, t),
    "of computed indices": lambda h, w, s, t: _messages(h * 2, w, (s + 1) % 9, t // 2),
    "in place": lambda h, w, s, t: h.detach().index_add_(0, t, h.detach()[s] * 0.01).clone(),
}


@pytest.mark.parametrize("program", SCATTERS.values(), ids=SCATTERS)
def test_a_scatter_with_what_makes_its_terms(program):
    def step(h, w, source, target):
        result = program(h, w, source, target)
        slopes = rl.autograd.grad(result.square().sum(), h) if result.requires_grad else ()
        return result.detach(), *slopes

    compiled = rl.compile(step, fullgraph=True)
    for edges in (20, 20, 20, 31, 17, 25, 40):
        h, w = rl.randn(9, 6, dtype=rl.float64), rl.randn(edges, 1, dtype=rl.float64)
        indices = rl.randint(9, (edges,)), rl.randint(9, (edges,))
        found = compiled(h.clone().requires_grad_(), w, *indices)
        rl.testing.assert_close(found, step(h.requires_grad_(), w, *indices))


def test_messages_are_one_loop_that_checks_its_indices():
    h, w, index = rl.randn(9, 64), rl.randn(500, 1), rl.randint(9, (500,))
    compiled, target = rl.compile(_messages, fullgraph=True), index.flip(0)
    for _ in range(4):
        compiled(h, w, index, target)
    assert "index, mul, index_put" in str(rl.explain(compiled))
    index[7] = 9
    with pytest.raises(IndexError):
        compiled(h, w, index, target)


def test_a_scatter_into_an_argument_writes_only_its_rows():
    def step(table, rows):
        table[rows] = table[rows] + 1

    compiled, table = rl.compile(step, fullgraph=True), rl.zeros(50, 8)
    for _ in range(4):
        compiled(table, rl.tensor([3, 5]))
    assert table.sum() == 64 and "copy" not in str(rl.explain(compiled))
