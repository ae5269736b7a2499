import gc

import pytest

from rushlight._core.state import state


@pytest.fixture(autouse=True)
def two_gpus_and_the_first_current(gpus):
    yield
    state.cuda_index = 0


@pytest.fixture
def no_collector():
    """Counts must come out right by reference counting alone."""
    gc.disable()
    yield
    gc.enable()
