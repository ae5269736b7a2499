"""Tensors between processes, and `spawn`."""

import gc
import os
import pickle
import subprocess
import sys
import time
from multiprocessing.reduction import ForkingPickler

import pytest

import rushlight
import rushlight.multiprocessing as mp

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


@pytest.fixture(params=["file_descriptor", "file_system"])
def strategy(request):
    mp.set_sharing_strategy(request.param)
    yield request.param
    mp.set_sharing_strategy("file_descriptor")


class Marked(rushlight.Tensor):
    pass


def increment(tensors):
    with rushlight.no_grad():
        for tensor in tensors:
            tensor.add_(1)


@pytest.mark.parametrize("way", ["Queue", "SimpleQueue", "Pipe", "Pool"])
def test_tensors_that_are_sent_alias_the_senders(way, strategy, gpus):
    context = mp.get_context("fork")
    if way == "Pool":
        worker = context.Pool(1)
        send = lambda tensors: (worker.apply(increment, (tensors,)), worker.close())
    else:
        made = getattr(context, way)()
        get, send = (made[0].recv, made[1].send) if way == "Pipe" else (made.get, made.put)
        (worker := context.Process(target=lambda: increment(get()))).start()
    base, large = rushlight.zeros(3), rushlight.zeros(10**5)
    whole = [
        rushlight.zeros(1).share_memory_(),
        rushlight.nn.Parameter(rushlight.zeros(1)),
        rushlight.zeros(1).as_subclass(Marked),
        rushlight.zeros(1, device="cuda:1"),
    ]
    alias = base.detach()
    send([base[1:], base[2], large, rushlight.empty(0), *whole])
    worker.join()
    assert (alias.tolist(), large.sum().item()) == ([0, 1, 2], 10**5)
    assert [each.item() for each in whole] == [1] * 4


@pytest.mark.parametrize("is_deferred", [False, True])
def test_no_write_is_lost_while_a_queue_moves_the_tensor(is_deferred):
    queue, rows = mp.Queue(), rushlight.arange(4)
    with rushlight.deferred(is_deferred):
        for _ in range(8):
            queue.put(x := rushlight.zeros(4, 25_000))
            for _ in range(20):
                x.add_(1)[1:].add_(1)
                x[rows] += 1
            assert queue.get().sum(1).tolist() == x.sum(1).tolist() == [1e6, 1.5e6, 1.5e6, 1.5e6]


def sent(value):
    return pickle.loads(ForkingPickler.dumps(value))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_small_tensors_share_descriptors_and_nothing_is_left(strategy):
    def held():
        folder = os.environ.get("RUSHLIGHT_SHARED_FOLDER")
        return len(os.listdir("/proc/self/fd")) + (len(os.listdir(folder)) if folder else 0)

    def falls_to(count):  # a thread hands descriptors over, and then closes them
        return any(held() <= count or time.sleep(0.01) for _ in range(500))

    sent(rushlight.ones(1))
    gc.collect()
    before = held()
    tensors = [rushlight.full((3,), n).share_memory_() for n in range(600)]
    tensors.append(rushlight.ones(10**5))
    received = sent(tensors)
    assert falls_to(before + 8)
    assert [x.data_ptr() for x in received] == [x.data_ptr() for x in tensors]
    assert [x[2].item() for x in received[:600]] == list(range(600))
    del tensors, received
    assert falls_to(before)


def test_a_forked_process_allocates_apart_from_its_parent():
    kept = rushlight.zeros(1).share_memory_()
    mp.start_processes(lambda _: rushlight.ones(1).share_memory_(), start_method="fork")
    assert kept.untyped_storage()._new_shared(4).tolist() == [0] * 4


def test_a_tensor_whose_sender_has_ended(strategy):
    queue = mp.get_context("fork").Queue()
    mp.start_processes(lambda _: queue.put(rushlight.ones(1)), start_method="fork")
    if strategy == "file_system":
        assert queue.get().tolist() == [1]
    else:
        with pytest.raises(RuntimeError, match="file_system"):
            queue.get()


def test_named_files_go_when_their_process_is_killed():
    program = """
import os, rushlight, rushlight.multiprocessing as mp
mp.set_sharing_strategy("file_system")
kept = rushlight.ones(1).share_memory_()
print(folder := os.environ["RUSHLIGHT_SHARED_FOLDER"], len(os.listdir(folder)), flush=True)
os.kill(os.getpid(), 9)
"""
    environment = os.environ | {"RUSHLIGHT_SHARED_FOLDER": ""}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    folder, count = done.stdout.split()
    assert (count, os.path.exists(folder)) == (b"1", False)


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
        "class Fresh:\n"
        "    __reduce__ = lambda self: (sum, (torch.ones(10**4).split(5000),))\n"
        "def mark(rank, marks, twos):\n"
        "    marks[rank] = rank + twos[0] / 2\n"
        "if __name__ == '__main__':\n"
        "    mp.set_start_method('spawn')\n"
        "    mp.spawn(mark, (marks := torch.zeros(2), Fresh()), nprocs=2)\n"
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
