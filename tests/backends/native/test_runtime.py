"""The pool of threads."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import rushlight as rl
from rushlight._core.threads import threads
from tests.compiler.processes import run
from tests.compiler.replaying import assert_replay_agrees, replayed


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


def test_the_number_of_threads_changes_no_bit(set_threads, monkeypatch):
    monkeypatch.setattr(threads, "is_in_a_recording", False)  # as it may be in an earlier test's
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
