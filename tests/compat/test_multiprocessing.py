"""Tensors between processes, and `spawn`."""

import os
import pickle
import subprocess
import sys
import time

import pytest

import rushlight
import rushlight.multiprocessing as mp

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def test_queue_shares_only_shared_tensors():
    def increment(queue):
        for tensor in queue.get():
            tensor.add_(1)

    queue = mp.Queue()
    process = mp.Process(target=increment, args=(queue,))
    process.start()
    shared, private = rushlight.zeros(3).share_memory_(), rushlight.zeros(3)
    queue.put([shared[1:], private])
    process.join(30)
    assert (shared.tolist(), private.tolist()) == ([0, 1, 1], [0, 0, 0])


def test_pool_and_manager():
    with mp.Pool(min(mp.cpu_count(), 2)) as pool, mp.Manager() as manager:
        results = manager.list(pool.map(rushlight.neg, [rushlight.ones(1)]))
        assert results[0].tolist() == [-1]


def test_sharing_strategy():
    for name in sorted(mp.get_all_sharing_strategies(), reverse=True):
        mp.set_sharing_strategy(name)
        assert mp.get_sharing_strategy() == name
    with pytest.raises(ValueError, match="file_system"):
        mp.set_sharing_strategy("post")


def test_spawn_under_the_alias(tmp_path):
    (script := tmp_path / "ranks.py").write_text(
        "import torch, torch.multiprocessing as mp\n"
        "def mark(rank, marks):\n"
        "    marks[rank] = rank + 1\n"
        "if __name__ == '__main__':\n"
        "    mp.set_start_method('spawn')\n"
        "    mp.spawn(mark, (marks := torch.zeros(2).share_memory_(),), nprocs=2)\n"
        "    print(marks.tolist())\n"
    )
    output = subprocess.check_output(
        [sys.executable, "-m", "rushlight", "run", script], timeout=120
    )
    assert output == b"[1.0, 2.0]\n"


@pytest.mark.parametrize(
    ("fail", "error", "words"),
    [
        (lambda: {}["x" * 10**5], mp.ProcessRaisedException, "KeyError"),
        (lambda: os._exit(4), mp.ProcessExitedException, "exit code 4"),
    ],
)
def test_one_failure_stops_the_others(fail, error, words):
    run = lambda rank: fail() if rank else time.sleep(60)
    context = mp.start_processes(run, nprocs=2, join=False, start_method="fork")
    with pytest.raises(error, match=words) as caught:
        context.join()
    twin = pickle.loads(pickle.dumps(caught.value))
    assert (twin.error_index, twin.error_pid) == (1, context.pids()[1])
    assert not any(process.is_alive() for process in context.processes)
