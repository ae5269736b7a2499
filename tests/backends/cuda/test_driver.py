import copy
import io
import mmap
import pickle
import re
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import rushlight as rl
from rushlight._backends.cuda import driver
from rushlight._core.hardware import data_of
from rushlight.testing import assert_close


def test_a_gpu_describes_itself():
    properties, (free, total) = rl.cuda.get_device_properties(0), rl.cuda.mem_get_info()
    assert rl.cuda.is_available() and "simulated" not in rl.cuda.get_device_name()
    assert 0 < free <= total == properties.total_memory
    assert rl.cuda.get_device_capability() == (properties.major, properties.minor)
    with pytest.raises(RuntimeError, match=f"Real GPUs: {rl.cuda.device_count()} found"):
        rl.ones(1, device="cuda:100")


def test_memory_is_counted_and_runs_out():
    before, x = rl.cuda.memory_allocated(), rl.ones(1000, device="cuda")
    assert rl.cuda.memory_reserved() >= rl.cuda.memory_allocated() == before + 4096
    with pytest.raises(rl.OutOfMemoryError, match="cuda:0"):
        x.expand(2**30, 1000) + 1
    assert rl.cuda.memory_stats()["num_ooms"] == 1 and x.sum().item() == 1000
    del x
    rl.cuda.empty_cache()
    assert rl.cuda.memory_allocated() == before


def test_events_and_streams():
    start, end = rl.cuda.Event(enable_timing=True), rl.cuda.Event(enable_timing=True)
    start.record()
    with rl.cuda.stream(stream := rl.cuda.Stream()):
        x = rl.ones(100, device="cuda") * 2
    end.record()
    end.synchronize()
    rl.cuda.synchronize()
    assert end.query() and stream.query() and start.elapsed_time(end) > 0 and x.sum() == 200


def test_saving_copying_and_printing_read_the_gpu():
    x = rl.arange(6.0, device="cuda").view(2, 3)
    rl.save(pair := [x, x[1]], file := io.BytesIO())
    loaded = rl.load(io.BytesIO(file.getvalue()))
    for whole, row in (loaded, copy.deepcopy(pair), pickle.loads(pickle.dumps(pair))):
        row.mul_(2)
        assert whole.is_cuda and whole.tolist() == [[0, 1, 2], [6, 8, 10]]
    assert str(x[1]) == "tensor([3., 4., 5.], device='cuda:0')"
    assert x.untyped_storage()[4:8].tolist() == rl.ones(1).untyped_storage().tolist()
    assert x[1].data_ptr() == x.untyped_storage().data_ptr() + 12


def test_copies_between_devices_cast_and_broadcast(second_gpu):
    x = rl.arange(12.0).view(3, 4)
    for home in ("cpu", "cuda:0", "cuda:1"):
        for source in (x.T[1], x.cuda(0).T[1], x.cuda(1).T[1]):
            target = rl.zeros(4, 3, dtype=rl.int16, device=home)
            target[::2] = source
            assert target.tolist() == [[1, 5, 9], [0] * 3] * 2
    assert_close(x.cuda(1)[rl.tensor([2, 0])].mul(rl.tensor(2.0)).cuda(0).cpu(), x[[2, 0]] * 2)


def test_errors_on_values_are_the_hosts():
    with pytest.raises(rl.linalg.LinAlgError, match="positive-definite"):
        rl.linalg.cholesky(-rl.eye(2, device="cuda"))
    x = rl.ones(3, device="cuda")
    with pytest.raises(IndexError, match="index 3"):
        x[rl.tensor([0, 3]).cuda()] = 5
    assert x.tolist() == [1] * 3
    with pytest.raises(RuntimeError, match=r"NaN|nan"), rl.autograd.set_detect_anomaly(True):
        (x.requires_grad_() * 0).sqrt().sum().backward()


def test_check_examines_tensors_of_a_real_gpu():
    x = rl.rand(3, device="cuda", requires_grad=True)
    with pytest.raises(rl.testing.CheckError, match="gradient"):
        rl.testing.check(lambda x: x * x.detach(), x)
    assert (x * 0).tolist() == [0] * 3


def test_a_forked_process_is_told_to_spawn(monkeypatch):
    monkeypatch.setattr(driver, "_FIRST_PROCESS", -1)
    driver._thread.contexts.clear()  # as a fork does
    with pytest.raises(RuntimeError, match="spawn"):
        rl.ones(1, device="cuda")


def test_a_huge_tensor_needs_no_memory_on_the_host(monkeypatch):
    monkeypatch.setattr("rushlight._backends.tuning.MIN_UNRESERVED", 1)
    assert (rl.ones(3, 2, device="cuda").T[1] * 2).tolist() == [2] * 3


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_hosts_addresses_count_as_no_memory_so_that_fork_works():
    start = data_of(rl.empty(2**15, device="cuda")._array_)
    pattern = re.compile(r"^(\w+)-(\w+) .*?^VmFlags: (.*?)$", re.MULTILINE | re.DOTALL)
    mappings = pattern.findall(Path("/proc/self/smaps").read_text())
    (flags,) = (x.split() for low, high, x in mappings if int(low, 16) <= start < int(high, 16))
    assert "nr" in flags and "ac" not in flags


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere they come from malloc")
def test_a_limit_on_addresses_is_named(monkeypatch):
    def refuse(*_):
        raise OSError(12, "Cannot allocate memory")

    driver._unbacked.cache_clear()
    monkeypatch.setattr(mmap, "mmap", refuse)
    with pytest.raises(MemoryError, match="ulimit -v"):
        rl.empty(2**20, device="cuda")


def test_an_arrays_address_is_read_rightly():
    assert data_of(array := np.arange(9)[3:]) == array.ctypes.data


def test_new_threads_may_share_kernels():
    x, results = rl.arange(100.0, device="cuda"), {}

    def work(factor):
        results[factor] = {(x * factor)[rl.tensor([7], device="cuda")].item() for _ in range(20)}

    work(1.0)
    threads = [threading.Thread(target=work, args=(float(factor),)) for factor in range(2, 5)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert results == {factor: {7 * factor} for factor in range(1, 5)}
