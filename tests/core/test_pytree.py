import collections
import subprocess
import sys

import pytest
import torch.utils._pytree as theirs

import rushlight
import rushlight.utils._pytree as ours
from rushlight._core.pytree import broadcast_prefix

Point = collections.namedtuple("Point", "x y")
TREES = [
    1,
    None,
    (),
    [1, (2, None), {"b": 3, "a": [4]}],
    collections.OrderedDict(b=1, a=(2,)),
    collections.defaultdict(list, b=1, a=[2, 3]),
    collections.deque([1, [2]], maxlen=3),
    Point(1, Point([2], "three")),
    [{1, 2}, range(3), type("Listed", (list,), {})([1])],
]


@pytest.mark.parametrize("tree", TREES, ids=repr)
def test_flatten_and_map_as_pytorch_does(tree):
    leaves, spec = ours.tree_flatten(tree)
    assert leaves == ours.tree_leaves(tree) == theirs.tree_leaves(tree)
    assert spec.num_leaves == len(leaves)
    assert repr(ours.tree_unflatten(leaves, spec)) == repr(tree)
    assert repr(ours.tree_map(str, tree)) == repr(theirs.tree_map(str, tree))


def test_specs_are_equal_only_for_the_same_containers():
    trees = [*TREES[2:], {"a": 1, "b": 2}, {"b": 1, "a": 2}, (1, 2), [1, 2], Point(1, 2)]
    for left in trees:
        for right in trees:
            assert (ours.tree_structure(left) == ours.tree_structure(right)) == (left is right)
    assert len({ours.tree_structure({"a": 1}), ours.tree_structure({"a": None})}) == 1


def test_repr_looks_like_the_tree():
    spec = ours.tree_structure([(1,), {"a": Point(1, 2)}])
    assert repr(spec) == "TreeSpec([(*,), {'a': Point(x=*, y=*)}])"


def test_return_types_are_nodes_and_sizes_are_leaves():
    x = rushlight.ones(2, 3)
    result = ours.tree_map(lambda each: each.shape, x.max(0))
    assert type(result) is rushlight.return_types.max
    assert ours.tree_leaves(result) == [(3,), (3,)]


@pytest.mark.parametrize("pytree", [ours, theirs])
def test_several_trees_filters_and_errors(pytree):
    pair = lambda *leaves: leaves
    assert pytree.tree_map(pair, {"a": 1, "b": 2}, {"b": [3], "a": 4}) == {
        "a": (1, 4),
        "b": (2, [3]),
    }
    assert pytree.tree_map(len, [(1, 2), (3,)], is_leaf=lambda x: type(x) is tuple) == [2, 1]
    for chosen in (int, (int, bytes), int | bytes, lambda leaf: leaf == 1):
        assert pytree.tree_map_only(chosen, str, [1, 2.0]) == ["1", 2.0]
    for other in ([1], (1, 2), 1, {"a": 1, "b": 2}):
        with pytest.raises(ValueError):
            pytree.tree_map(pair, [1, 2], other)
    with pytest.raises(ValueError):
        pytree.tree_unflatten([1], pytree.tree_structure([1, 2]))
    with pytest.raises(TypeError):
        pytree.tree_unflatten([1], [1])


def test_registered_class_is_a_node():
    class Box:
        def __init__(self, contents, label):
            self.contents, self.label = contents, label

    rules = lambda box: (box.contents, box.label), Box
    ours.register_pytree_node(Box, *rules)
    box = ours.tree_map(lambda a, b: a + b, Box([1, 2], "a"), Box([3, 4], "a"))
    assert (box.contents, box.label) == ([4, 6], "a")
    with pytest.raises(ValueError, match="context='b'"):
        ours.tree_map(max, box, Box([3, 4], "b"))
    with pytest.raises(ValueError, match="already"):
        ours.register_pytree_node(Box, *rules)


def test_broadcast_prefix():
    spec = ours.tree_structure((1, {"a": [2, 3], "b": 4}))
    assert broadcast_prefix(0, spec) == [0] * 4
    assert broadcast_prefix((None, {"b": 1, "a": 2}), spec) == [None, 2, 2, 1]
    for prefix in ((0,), [0, 0], ((0,), 0), (0, {"a": 0})):
        assert broadcast_prefix(prefix, spec) is None


def test_loads_at_first_use_and_once_under_the_alias():
    program = """
import sys, rushlight
rushlight.install_alias()
import torch
assert "rushlight.utils" not in sys.modules
module = torch.utils._pytree
import torch.utils._pytree as imported
assert module is imported is rushlight.utils._pytree
assert not hasattr(torch.utils, "absent")
"""
    subprocess.run([sys.executable, "-c", program], check=True)
