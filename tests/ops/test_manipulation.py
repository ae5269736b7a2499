"""Counts, edges and keywords that the table's few samples leave out."""

import itertools

import pytest
import torch

import rushlight as rl
from tests.ops.oracle import assert_same

CALLS = {
    "truncated arange": lambda lib, x: lib.arange(-0.9, 5.1, 2.5, dtype=lib.int64),
    "truncated linspace": lambda lib, x: lib.linspace(-4.3, 5.9, 7, dtype=lib.int64),
    "truncated logspace": lambda lib, x: lib.logspace(1.5, 2.5, 4, dtype=lib.int64),
    "linspace of tensors": lambda lib, x: lib.linspace(x[0, 1], x[1, 2].long(), 4),
    "empty gather": lambda lib, x: x.gather(0, lib.ones(2, 0, 1)),
    "empty scatter": lambda lib, x: x.scatter(0, lib.ones(0).byte(), x),
    "nothing to be in": lambda lib, x: lib.isin(x, lib.ones(0), invert=True),
    "a number is in": lambda lib, x: lib.isin(2, x),
    "wrapped diagonal": lambda lib, x: lib.zeros(7, 2).fill_diagonal_(1, wrap=True),
    "no blocks": lambda lib, x: lib.block_diag(),
    "padded channels": lambda lib, x: lib.constant_pad_nd(
        x.view(1, 1, 2, 3).permute(0, 3, 1, 2), (1, 0)
    ),
    "converted format": lambda lib, x: x.t().double(memory_format=lib.contiguous_format),
    "axis": lambda lib, x: (*x.unbind(axis=1), *x.chunk(2, axis=1), x.size(axis=1)),
    "axis of an index": lambda lib, x: x.gather(axis=1, index=lib.tensor([[2]])),
    "split_size": lambda lib, x: x.split(split_size=1),
}
REFUSED = {
    "step": (ValueError, lambda lib, x: lib.arange(0, 3, 0.5, dtype=lib.int64)),
    "ends": (RuntimeError, lambda lib, x: lib.linspace(x, 1, 2)),
    "crop": (RuntimeError, lambda lib, x: lib.constant_pad_nd(x, (-4, 3))),
    "uneven": (RuntimeError, lambda lib, x: x.hsplit(2)),
    "plane": (RuntimeError, lambda lib, x: x.rot90(1, (0, -2))),
    "members": (RuntimeError, lambda lib, x: lib.isin(x > 0, x)),
    "unravel": (TypeError, lambda lib, x: lib.unravel_index(x, 4)),
    "strides": (RuntimeError, lambda lib, x: lib.empty_strided((2, 3), (1,))),
    "cat over itself": (RuntimeError, lambda lib, x: lib.cat([x[:1], x[1:]], out=x)),
    "cat to integers": (TypeError, lambda lib, x: lib.cat([x], out=x.long())),
    "out's dtype": (RuntimeError, lambda lib, x: lib.gather(x, 1, x.long() * 0, out=x.double())),
}


def matrix(library):
    return library.arange(6.0).view(2, 3)


@pytest.mark.parametrize("name", CALLS)
def test_against_pytorch(name):
    assert_same(*(CALLS[name](library, matrix(library)) for library in (rl, torch)))


@pytest.mark.parametrize("library", [rl, torch])
@pytest.mark.parametrize("name", REFUSED)
def test_refusal(name, library):
    error, function = REFUSED[name]
    with pytest.raises(error):
        function(library, matrix(library))


@pytest.mark.parametrize("name", ["tril_indices", "triu_indices"])
def test_every_small_triangle(name):
    for sizes in itertools.product(range(4), range(4), range(-4, 5)):
        assert getattr(rl, name)(*sizes).tolist() == getattr(torch, name)(*sizes).tolist(), sizes


def test_combinations_are_those_of_itertools():
    for n, r in itertools.product(range(6), range(1, 5)):
        for repeats, listing in enumerate(
            [itertools.combinations, itertools.combinations_with_replacement]
        ):
            rows = rl.combinations(rl.arange(n), r, bool(repeats))
            assert list(map(tuple, rows.tolist())) == list(listing(range(n), r))
    assert rl.combinations(rl.arange(80), 79).shape == (80, 79)
