"""Memory and build time follow the work."""

import sys
import threading
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rushlight as rl
from rushlight._compiler.capture.function import compiled_behind
from rushlight._compiler.passes.memory import _Heap
from tests.compiler.replaying import assert_replay_agrees, replayed


def arena_bytes(fast):
    return compiled_behind(fast).cache.entries[0].executable.plan.arena_bytes


@settings(max_examples=100, derandomize=True, database=None)
@given(st.lists(st.tuples(st.integers(1, 9), st.integers(0, 9))))
def test_blocks_never_overlap_and_freed_ones_merge(requests):
    heap, held = _Heap(), []
    for size, freed in requests:
        held.append((heap.take(size), size))
        cells = [cell for offset, size in held for cell in range(offset, offset + size)]
        assert len(set(cells)) == len(cells) and max(cells) < heap.end
        if freed < len(held):
            heap.give_back(*held.pop(freed))
    for block in held:
        heap.give_back(*block)
    assert heap.take(heap.end + 1) == 0


@pytest.mark.parametrize("has_net", [False, True])
@pytest.mark.parametrize("source", ["draw", "gather"])
def test_draws_and_gathers_stay_inside_an_unrolled_loop(source, has_net):
    weight, table = rl.randn(16, 16) / 8, rl.randn(50, 4, 4)

    def solve(y, picks):
        for step in range(100):
            noise = rl.randn_like(y) if source == "draw" else table[picks[step]].flatten(1)
            y = 0.9 * (y @ weight if has_net else y).tanh() + 0.1 * noise
        return y

    make_args = lambda: (rl.randn(4096, 16), rl.randint(50, (100, 4096)))
    assert arena_bytes(assert_replay_agrees(solve, make_args)) < 20 * 4096 * 16 * 4


def test_recordings_share_one_arena():
    function = lambda x: (y := x.exp()).flip(0).sum() + y.amax()
    fast, sizes = rl.compile(function, dynamic=False), range(2**20, 2**20 + 6)
    tracemalloc.start()
    try:
        for size in sizes:
            replayed(function, lambda size=size: [rl.ones(size)], fast)
        assert tracemalloc.get_traced_memory()[0] < 3 * arena_bytes(fast)
    finally:
        tracemalloc.stop()


def by_slice(buffer, rows, x):
    buffer[5:7] = x
    buffer[9] = buffer[5] + 1
    buffer[10] = buffer[11]


def by_index(buffer, rows, x):
    buffer[rows] = x
    buffer.index_add_(0, rows + 20, x)


def by_index_in_a_view(buffer, rows, x):
    buffer[:, 1:3][rows] = x[:, :2]


def then_read(buffer, rows, x):
    buffer[rows] = x
    return buffer[rows + 1].sum() + x[rows % 2].sum()


def then_a_branch(buffer, rows, x):
    buffer[3:5] = x
    return 1 if buffer[:8].sum() < 1e9 else 0


WRITES = [by_slice, by_index, by_index_in_a_view, then_read, then_a_branch]


def write_args():
    return rl.randn(20_000, 8), rl.randperm(16)[:2], rl.randn(2, 8)


@pytest.mark.parametrize("write", WRITES[:-1])  # a check that reads the result needs a copy
def test_a_write_of_a_few_rows_does_not_copy_its_buffer(write):
    assert arena_bytes(assert_replay_agrees(write, write_args)) < 4096


@pytest.mark.parametrize("write", WRITES)
def test_a_write_of_a_few_rows_loses_no_other_threads_writes(write):
    fast, (buffer, *rest), is_done = rl.compile(write), write_args(), threading.Event()
    cell, counts = buffer.numpy()[10_000], [0]

    def count():
        while not is_done.is_set():
            cell[1] += 1
            counts[0] += 1

    cell[1] = 0
    (thread := threading.Thread(target=count)).start()
    try:
        for _ in range(30):
            fast(buffer, *rest)
    finally:
        is_done.set()
        thread.join()
    assert cell[1] == counts[0]


def test_a_bad_index_stops_a_partial_write_where_eager_does():
    fast, (buffer, rows, x) = replayed(by_index, write_args), write_args()
    rows[0], expected = 19_990, buffer.clone()
    for each, target in ((fast, buffer), (by_index, expected)):
        with pytest.raises(IndexError):
            each(target, rows, x)
    assert rl.equal(buffer, expected)


def test_no_pass_recurses_along_the_graph():
    lstm = rl.nn.LSTM(4, 8).double()

    def step(x):
        return rl.autograd.grad(lstm(x)[0].square().mean(), list(lstm.parameters()))

    depth, frame = 0, sys._getframe()
    while frame := frame.f_back:
        depth += 1
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(depth + 120)
    try:
        assert_replay_agrees(step, lambda: [rl.randn(150, 32, 4, dtype=rl.float64)])
    finally:
        sys.setrecursionlimit(limit)
