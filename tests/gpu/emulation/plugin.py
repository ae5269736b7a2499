"""For the acceptance tests: `pytest -p tests.gpu.emulation.plugin` gives them two emulated GPUs."""

import pytest

from rushlight.gpu import discovery
from tests.gpu import emulation


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session):
    with emulation.installed():
        assert not discovery.connect()
        result = yield
    emulation.compile_new_kernels_with_nvrtc()
    return result
