import warnings

import pytest
import torch

import rushlight
from rushlight.testing import assert_close


def described(value):
    if isinstance(value, dict):
        return {key: described(item) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        return {type(value).__name__: list(map(described, value))}
    if hasattr(value, "requires_grad"):
        return [value.numpy(force=True), value.requires_grad]
    return value


@pytest.fixture
def agrees_with_pytorch():
    """Run a function of a library on both, from one seed, and require the same nest of results."""

    def outcome(lib, story):
        lib.manual_seed(0)
        with warnings.catch_warnings(action="ignore"):
            return described(story(lib))

    return lambda story: assert_close(outcome(rushlight, story), outcome(torch, story))


@pytest.fixture(params=[rushlight, torch], ids=["rushlight", "torch"])
def lib(request):
    """Each library in turn, so that PyTorch vouches for what a test expects."""
    return request.param
