import itertools

import pytest

from tests.func.conftest import agrees_with_pytorch, lib  # noqa: F401

_numbers = itertools.count()


@pytest.fixture
def space():
    """A namespace that no other test uses."""
    return f"tests{next(_numbers)}"
