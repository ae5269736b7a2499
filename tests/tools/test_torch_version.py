import operator
import pickle

import pytest
from packaging.version import Version

from rushlight._tools.torch_version import TORCH_VERSION

COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
VERSIONS = (
    "1.13.1 2 2.8 2.13 2.13.0 2.13.0a0 2.13.0.dev1 2.13.0.post1 2.13.0+cpu 2.13.1rc1 2.100 10"
)


@pytest.mark.parametrize("other", [*VERSIONS.split(), str(TORCH_VERSION)])
def test_compares_as_packaging_does(other):
    ours, theirs = Version(TORCH_VERSION), Version(other)
    for compare in COMPARISONS:
        assert compare(TORCH_VERSION, other) == compare(ours, theirs)
        assert compare(other, TORCH_VERSION) == compare(theirs, ours)
        assert compare(TORCH_VERSION, theirs) == compare(ours, theirs)


def test_compares_with_tuples():
    assert (2, 8) < TORCH_VERSION < (2, 13, 1)


def test_is_otherwise_a_string():
    assert TORCH_VERSION != "parrots"
    assert TORCH_VERSION != 2
    assert TORCH_VERSION in {str(TORCH_VERSION)}
    assert type(pickle.loads(pickle.dumps(TORCH_VERSION))) is str
