import warnings

import pytest
import torch

import rushlight


def plain(value):
    if isinstance(value, (tuple, list)):
        return [plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def outcome(lib, story):
    """What a generator yields, ending with the type of the exception that stops it, if any."""
    seen = []
    with warnings.catch_warnings(action="ignore"), lib.enable_grad():
        try:
            for value in story(lib):
                seen.append(plain(value))
        except (RuntimeError, TypeError, ValueError, KeyError) as error:
            seen.append(type(error))
    return seen


@pytest.fixture
def same_as_pytorch():
    """Run a generator function on each library, and require the same values and error type."""

    def check(story):
        expected = outcome(torch, story)
        assert expected
        assert outcome(rushlight, story) == expected

    return check


@pytest.fixture(params=[rushlight, torch], ids=["rushlight", "torch"])
def lib(request):
    """Each library in turn, so that PyTorch vouches for what a test expects."""
    return request.param
