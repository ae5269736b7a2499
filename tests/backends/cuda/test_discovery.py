import importlib.util

import pytest

from rushlight._backends.cuda import discovery
from tests.compiler.processes import run

ASKING = """
    import sys, rushlight as rl
    print(rl.cuda.is_available(), "cupy" in sys.modules)
    try:
        rl.ones(1, device="cuda")
    except AssertionError as error:
        print(error)
"""


def test_without_a_gpu_the_error_says_how_to_simulate():
    available, message = run(ASKING, CUDA_VISIBLE_DEVICES="", RUSHLIGHT_GPUS=None)
    assert available.startswith("False") and "rushlight run --gpus 1" in message
    assert run(ASKING, RUSHLIGHT_GPUS=0)[0] == "False False"


def test_without_cupy_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert "rushlight[cuda12]" in discovery._obstacle()


@pytest.mark.usefixtures("emulation")
def test_a_driver_that_fails_is_the_reason(monkeypatch):
    def fail():
        raise RuntimeError("too old")

    monkeypatch.setattr("rushlight._backends.cuda.driver.count", fail)
    assert discovery.connect() == "CuPy fails (too old)"
