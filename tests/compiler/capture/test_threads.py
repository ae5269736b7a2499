"""Compiled functions lose nothing that other threads write at the same time."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import rushlight as rl
from rushlight._compiler.capture.recorder import SymbolicRecorder

pytestmark = pytest.mark.filterwarnings("ignore::rushlight.compiler.CompileWarning")
WIDTH, ROUNDS = 50_000, 60


def side_by_side(*works):
    with ThreadPoolExecutor(len(works)) as pool:
        for each in [pool.submit(lambda work=x: [work() for _ in range(ROUNDS)]) for x in works]:
            each.result()


def set_item(table, k):
    table[k] = table[k] + 1


def checked_later(table, k):
    table.index_add_(0, k[None], rl.ones(1, WIDTH))
    return table[k[None]].sum()


WRITES = {
    "a view": lambda table, k: table[k].add_(1).sum(),
    "an item": set_item,
    "index_add": lambda table, k: table.index_add_(0, k[None], rl.ones(1, WIDTH)).ndim,
    "index_copy": lambda table, k: table.index_copy_(0, k[None], table[k[None]] + 1).ndim,
    "scatter": lambda table, k: table.scatter_add_(0, k.expand(1, WIDTH), rl.ones(1, WIDTH)).ndim,
    "masked": lambda table, k: (
        table.masked_scatter_((rl.arange(2) == k)[:, None], table[k] + 1).ndim
    ),
    "checked later": checked_later,
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_writes_to_different_rows(write):
    table, fast = rl.zeros(2, WIDTH), rl.compile(write)
    for _ in range(4):
        fast(rl.zeros(2, WIDTH), rl.tensor(0))
    side_by_side(lambda: fast(table, rl.tensor(0)), lambda: fast(table, rl.tensor(1)))
    assert table.amin(1).tolist() == [ROUNDS] * 2


def test_writes_to_different_columns():
    table, fast = rl.zeros(WIDTH, 2), rl.compile(lambda column: column.add_(1).ndim)
    side_by_side(lambda: fast(table[:, 0]), lambda: fast(table[:, 1]))
    assert table.amin(0).tolist() == [ROUNDS] * 2


@pytest.mark.parametrize("other", ["compiled", "eager", "deferred"])
def test_gradients_that_accumulate_into_one_leaf(other):
    weight = rl.zeros(WIDTH, requires_grad=True)
    step = lambda: (weight * 2).sum().backward()
    fast = rl.compile(step)
    for _ in range(4):
        weight.grad = None
        fast()
    weight.grad = None
    second = {"compiled": fast, "eager": step, "deferred": rl.deferred()(step)}[other]
    side_by_side(fast, second)
    assert weight.grad.min().item() == 4 * ROUNDS


def test_a_replay_loses_no_write_while_its_storage_moves():
    fast = rl.compile(lambda x: x.add_(1).ndim)
    with ThreadPoolExecutor(1) as pool:
        for _ in range(ROUNDS):
            table, count = rl.zeros(WIDTH), 0
            moved = pool.submit(table.share_memory_)
            while not moved.done():
                count += fast(table)
            assert table.aminmax() == (count, count)


def test_another_thread_finds_values_in_what_a_symbolic_recording_stores(monkeypatch):
    class Log:
        last = None

    def step(x):
        log.last = x.sum()
        return x * 2

    def look_then_finish(self, *arguments):
        seen.append(pool.submit(lambda: log.last.item()).result())
        return finish(self, *arguments)

    log, seen, finish = Log(), [], SymbolicRecorder.finish
    monkeypatch.setattr(SymbolicRecorder, "finish", look_then_finish)
    fast = rl.compile(step, dynamic=True)
    with ThreadPoolExecutor(1) as pool:
        for _ in range(4):
            fast(rl.full((7,), 3.0))
    assert set(seen) == {21}
