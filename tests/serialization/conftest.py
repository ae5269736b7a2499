import io

import pytest
import torch

import rushlight


@pytest.fixture(
    params=[(rushlight, rushlight), (rushlight, torch), (torch, rushlight)],
    ids=["own", "to PyTorch", "from PyTorch"],
)
def libraries(request):
    """The library that saves, and the one that loads."""
    return request.param


@pytest.fixture(params=[True, False], ids=["zip", "legacy"])
def is_zip(request):
    return request.param


@pytest.fixture
def saved(is_zip):
    """A file that holds a value, in each of the formats."""

    def save(value, library=rushlight, **options):
        file = io.BytesIO()
        library.save(value, file, _use_new_zipfile_serialization=is_zip, **options)
        return io.BytesIO(file.getvalue())

    return save
