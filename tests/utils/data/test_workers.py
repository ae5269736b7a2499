"""Worker processes give the same batches, and their failures are reported."""

import itertools
import os
import random
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import torch

import rushlight
from rushlight.utils.data import DataLoader, TensorDataset, get_worker_info

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


class Computed:
    def __init__(self, function, length=6):
        self.function, self.length = function, length

    def __getitem__(self, index):
        return self.function(index)

    def __len__(self):
        return self.length


@pytest.mark.parametrize("is_persistent", [False, True])
def test_order_and_seeds_are_pytorchs(is_persistent):
    def run(lib):
        def sample(index):
            info = lib.utils.data.get_worker_info()
            draws = lib.rand(()).item(), random.random(), np.random.rand()
            return index, info.id, info.num_workers, info.seed, len(info.dataset), *draws

        lib.manual_seed(0)
        options = {"num_workers": 2, "persistent_workers": is_persistent, "collate_fn": list}
        loader = lib.utils.data.DataLoader(Computed(sample, 11), 2, True, **options)
        return list(loader), list(loader), lib.rand(()).item()

    assert (run(rushlight), get_worker_info()) == (run(torch), None)


@pytest.mark.parametrize(
    ("workers", "batch_size", "drops"), [(0, 2, True), (2, 2, False), (2, None, False)]
)
def test_streams_of_unequal_lengths(workers, batch_size, drops):
    def run(data):
        class Stream(data.IterableDataset):
            def __iter__(self):
                info = data.get_worker_info()
                return iter(range(100, 109) if info and info.id else range(3))

        options = {"num_workers": workers, "persistent_workers": bool(workers), "drop_last": drops}
        loader = data.DataLoader(Stream() + Stream(), batch_size, **options)
        next(iter(loader))
        return repr(list(loader))

    assert run(rushlight.utils.data) == run(torch.utils.data)


def test_error_has_its_type_and_traceback_and_the_epoch_goes_on():
    batches = iter(DataLoader(Computed(lambda index: 6 // (index - 1), 3), None, num_workers=2))
    assert next(batches) == -6
    with pytest.raises(ZeroDivisionError, match=r"(?s)worker process 1.*test_workers\.py"):
        next(batches)
    assert (list(batches), list(batches)) == ([6], [])


def raising(error):
    def fail(_):
        raise error

    return fail


@pytest.mark.parametrize(
    ("sample", "options", "error", "words"),
    [
        (lambda _: os._exit(3), {}, RuntimeError, "exit code 3"),
        (lambda _: sys.exit(0), {}, RuntimeError, "exit code 0"),
        (lambda _: os.kill(os.getpid(), signal.SIGKILL), {}, RuntimeError, "SIGKILL"),
        (lambda _: time.sleep(60), {"timeout": 0.1}, RuntimeError, "timed out"),
        (lambda _: threading.Lock(), {}, TypeError, "pickle"),
        (raising(type("Local", (Exception,), {})("lost")), {}, RuntimeError, "Local: lost"),
        (raising(StopIteration()), {}, RuntimeError, "StopIteration"),
        (int, {"worker_init_fn": raising(KeyError("early"))}, KeyError, "early"),
    ],
)
def test_failures_never_hang(sample, options, error, words):
    batches = iter(DataLoader(Computed(sample), None, num_workers=1, **options))
    with pytest.raises(error, match=words):
        next(batches)
    batches._workers[0].kill()


def test_persistent_workers_are_replaced_after_a_death():
    loader = DataLoader(range(50), None, num_workers=1, persistent_workers=True)
    batches = iter(loader)
    batches._workers[0].kill()
    for _ in range(2):
        with pytest.raises(RuntimeError, match="worker"):
            list(batches)
    assert list(loader) == list(range(50))


def test_abandoned_epoch_stops_its_workers():
    batches = iter(DataLoader(range(100), num_workers=2))
    workers = list(batches._workers)
    del batches
    assert [worker.exitcode for worker in workers] == [0, 0]


def test_messages_larger_than_a_pipe():
    batches = DataLoader(range(600_000), 150_000, num_workers=1, collate_fn=np.array)
    assert [batch[-1] for batch in batches] == [149_999, 299_999, 449_999, 599_999]


def test_view_does_not_bring_the_dataset():
    rows = TensorDataset(rushlight.ones(1000, 2))
    ((row,),) = itertools.islice(DataLoader(rows, None, num_workers=1), 1)
    assert (row.untyped_storage().nbytes(), row.add_(1).tolist()) == (8, [2, 2])


def test_out_of_order():
    gate = rushlight.multiprocessing.Event()
    slow_first = Computed(lambda index: index or (gate.wait(30) and 0), 3)
    batches = iter(DataLoader(slow_first, None, num_workers=2, in_order=False))
    assert next(batches) == 1
    gate.set()
    assert list(batches) == [0, 2]


SPAWNED = """
import torch
import torch.multiprocessing as mp
from torch.utils.data import DataLoader, Dataset

class Marked(Dataset):
    def __init__(self):
        self.marks, self.lock = torch.zeros(4).share_memory_(), mp.get_context("spawn").Lock()
        self.ballast = torch.zeros(10**6)
    def __len__(self):
        return 4
    def __getitem__(self, index):
        with self.lock:
            self.marks[index] = 1
        return torch.tensor(index)

if GUARD:
    dataset = Marked()
    loader = DataLoader(dataset, 2, num_workers=1, multiprocessing_context="spawn")
    print([batch.tolist() for batch in loader], dataset.marks.tolist())
"""


@pytest.mark.parametrize(
    ("guard", "expected"),
    [("__name__ == '__main__'", "[[0, 1], [2, 3]] [1.0, 1.0, 1.0, 1.0]"), ("True", "exit code 1")],
)
def test_spawned_workers(tmp_path, guard, expected):
    (script := tmp_path / "train.py").write_text(SPAWNED.replace("GUARD", guard))
    command = [sys.executable, "-m", "rushlight", "run", script]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert expected in result.stdout + result.stderr
