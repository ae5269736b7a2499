"""A pytest plugin that gives the acceptance tests two emulated GPUs."""

import pytest

from rushlight._backends.cuda import discovery
from tests.backends.cuda import emulation


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session):
    with emulation.installed():
        assert not discovery.connect()
        result = yield
    emulation.compile_new_kernels_with_nvrtc()
    return result
