"""Copying and pickling."""

import copy
import pickle

import numpy as np
import pytest

import rushlight


class Tagged(rushlight.Tensor):
    pass


def pickled_by(protocol):
    return lambda value: pickle.loads(pickle.dumps(value, protocol))


every_duplicate = pytest.mark.parametrize("duplicate", [copy.deepcopy, *map(pickled_by, (0, 2, 5))])


@every_duplicate
@pytest.mark.parametrize(
    "dtype", [rushlight.bool, rushlight.bfloat16, rushlight.complex64], ids=str
)
def test_values_and_layout_survive(duplicate, dtype):
    base = rushlight.arange(12).view(3, 4).to(dtype)
    for x in (base, base.t(), base[1:, ::2], base[1, 1], base[:0], base[0].expand(2, 4)):
        y = duplicate(x)
        assert (y.dtype, y.stride(), y.tolist()) == (x.dtype, x.stride(), x.tolist())


@every_duplicate
def test_shared_memory_stays_shared_and_apart_from_the_original(duplicate):
    base = rushlight.arange(4.0)
    whole, odd = duplicate([base, base[1::2]])
    odd.neg_()
    assert (whole.tolist(), base.tolist()) == ([0, -1, 2, -3], [0, 1, 2, 3])


@every_duplicate
def test_copy_of_read_only_memory_is_writable(duplicate):
    array = np.ones(2)
    array.flags.writeable = False
    assert duplicate(rushlight.from_numpy(array)).add_(1).tolist() == [2, 2]


@every_duplicate
def test_class_attributes_and_requires_grad_survive(duplicate):
    x = Tagged([1.0, 2.0]).requires_grad_()
    x.notes = [x]
    y = duplicate(x)
    y.sum().backward()
    assert (type(y), y.is_leaf, y.grad.tolist(), x.grad) == (Tagged, True, [1, 1], None)
    assert y.notes[0] is y


def test_deepcopy_copies_the_grad():
    x = rushlight.ones(2, requires_grad=True)
    x.sum().backward()
    y = copy.deepcopy(x)
    x.grad.zero_()
    assert y.grad.tolist() == [1, 1]


def test_tensor_with_history_pickles_as_a_leaf_and_refuses_deepcopy():
    x = rushlight.ones(2, requires_grad=True) * 2
    y = pickled_by(4)(x)
    assert (y.is_leaf, y.requires_grad) == (True, True)
    with pytest.raises(RuntimeError, match="detach"):
        copy.deepcopy(x)


def test_shallow_copy_shares_memory():
    x = Tagged([1.0])
    x.note = "kept"
    y = copy.copy(x)
    y.add_(1)
    assert (type(y), y.note, x.item()) == (Tagged, "kept", 2)


def test_named_pair_and_tensor_type_pickle():
    pair, kind = pickled_by(4)([rushlight.eye(2).max(0), rushlight.FloatTensor])
    assert (type(pair), pair.indices.tolist()) == (rushlight.return_types.max, [0, 1])
    assert kind is rushlight.FloatTensor
