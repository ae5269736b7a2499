import os
import tempfile

import pytest

from rushlight._backends.simulated import only_simulated


@pytest.fixture(autouse=True, scope="session")
def private_compile_cache():
    """Tests build their own code, and leave the user's cache alone."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("RUSHLIGHT_CACHE_DIR", os.environ.get("RUSHLIGHT_CACHE_DIR", folder))
        yield


@pytest.fixture
def gpus():
    """Two simulated GPUs, for one test."""
    with only_simulated(2):
        yield
