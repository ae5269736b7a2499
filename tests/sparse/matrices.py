"""Small sparse tensors in either library, and comparing them."""

from tests.ops import oracle
from tests.samples import leaves

INDICES = [[2, 0, 2, 0, 3, 0], [1, 2, 1, 0, 2, 1]]  # out of order, with a repeat and an empty row


def listed(text):
    return [each.strip() for line in text.strip().splitlines() for each in line.split(";")]


def numbers(lib, *shape, seed=0):
    count = lib.Size(shape).numel()
    return (lib.arange(count, dtype=lib.float64) * 1.7 + seed + 0.3).sin().reshape(shape)


def coo(lib, values):
    indices = lib.tensor(INDICES, device=values.device)
    return lib.sparse_coo_tensor(indices, values, (4, 3, *values.shape[1:]))


def assert_same(actual, expected):
    for ours, theirs in zip(leaves(actual), leaves(expected), strict=True):
        if oracle.is_tensor(theirs):
            assert repr(ours.layout) == repr(theirs.layout)
            assert ours.sparse_dim() == theirs.sparse_dim()
            ours, theirs = ours.detach().to_dense(), theirs.detach().to_dense()
        oracle.assert_same(ours, theirs, strides=False)


def assert_agree(run):
    expected, actual = map(run, oracle.LIBRARIES)
    assert_same(actual, expected)
