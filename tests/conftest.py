import os
import tempfile

import pytest


@pytest.fixture(autouse=True, scope="session")
def private_compile_cache():
    """Tests build their own code, and leave the user's cache alone."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("RUSHLIGHT_CACHE_DIR", os.environ.get("RUSHLIGHT_CACHE_DIR", folder))
        yield
