import pytest

from rushlight._core.primitive import PRIMITIVES


@pytest.fixture(autouse=True)
def forget_examples():
    """A primitive that a test defines has a name that starts with "example"."""
    yield
    for name in [name for name in PRIMITIVES if name.startswith("example")]:
        del PRIMITIVES[name]
