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
