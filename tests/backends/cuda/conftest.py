"""These tests run on hardware under `make test-gpu`, and otherwise on the emulator."""

import contextlib
import os

import pytest

import rushlight as rl
from rushlight._backends.cuda import discovery
from rushlight._backends.simulated import only_simulated

ON_HARDWARE = bool(os.environ.get("RUSHLIGHT_TEST_GPU"))


@pytest.fixture
def emulation():
    if ON_HARDWARE:
        pytest.skip("it counts what the emulator is asked to do")
    pytest.importorskip("cupy")
    from tests.backends.cuda import emulation

    return emulation


@pytest.fixture(autouse=True)
def gpu(request):
    emulation = None if ON_HARDWARE else request.getfixturevalue("emulation")
    with only_simulated(0), emulation.installed() if emulation else contextlib.nullcontext():
        assert not discovery.connect()
        rl.compiler.reset()
        yield
        rl.compiler.reset()
    if emulation:
        emulation.compile_new_kernels_with_nvrtc()
        emulation.device.sweep()
        assert not emulation.device.damage


@pytest.fixture
def second_gpu():
    if rl.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")


@pytest.fixture
def eager_on_host(monkeypatch):
    """Eager calls take the CPU's kernels, so that only compiled steps are built and emulated."""
    from rushlight._backends.cuda.eager import EagerGpuKernel

    monkeypatch.setattr(EagerGpuKernel, "__call__", EagerGpuKernel.on_host)
    monkeypatch.setattr(EagerGpuKernel, "write", lambda *_: False)


@pytest.fixture
def capacity(monkeypatch):
    """Has steps scheduled for so many multiprocessors, and at most so much shared memory."""
    from rushlight._backends.cuda import program
    from rushlight._backends.cuda.stages import Capacity

    scheduler = program.GpuScheduler

    def choose(multiprocessors, shared_bytes=2**20):
        def make(real, is_replayed):
            chosen = Capacity(multiprocessors, min(shared_bytes, real.shared_bytes))
            return scheduler(chosen if is_replayed else real, is_replayed)

        monkeypatch.setattr(program, "GpuScheduler", make)

    return choose
