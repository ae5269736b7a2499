"""Nested containers, taken apart into their leaves and put together again."""

import collections
import dataclasses
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

from rushlight import return_types
from rushlight._core import pytree
from rushlight._core.missing import missing_name
from rushlight._core.pytree import (
    SUPPORTED_NODES,
    IsLeaf,
    LeafSpec,
    PyTree,
    TreeSpec,
    register_pytree_node,
    tree_flatten,
    tree_leaves,
    tree_map,
    tree_map_only,
    tree_structure,
    tree_unflatten,
)

__all__ = [
    "SUPPORTED_NODES", "Context", "GetAttrKey", "KeyEntry", "KeyPath", "LeafSpec", "MappingKey",
    "PyTree", "SequenceKey", "TreeSpec", "key_get", "keystr", "register_pytree_node", "tree_all",
    "tree_any", "tree_flatten", "tree_flatten_with_path", "tree_is_leaf", "tree_iter",
    "tree_leaves", "tree_leaves_with_path", "tree_map", "tree_map_", "tree_map_only",
    "tree_map_with_path", "tree_structure", "tree_unflatten", "treespec_leaf",
]  # fmt: skip

Context: TypeAlias = Any
FlattenFunc, UnflattenFunc = pytree.Flatten, pytree.Unflatten
_register_pytree_node, treespec_leaf = register_pytree_node, LeafSpec


@dataclasses.dataclass(frozen=True)
class SequenceKey:
    """A child's position in a sequence."""

    idx: int

    def __str__(self) -> str:
        return f"[{self.idx!r}]"

    def get(self, sequence: PyTree) -> PyTree:
        return sequence[self.idx]


@dataclasses.dataclass(frozen=True)
class MappingKey:
    """A child's key in a mapping."""

    key: Hashable

    def __str__(self) -> str:
        return f"[{self.key!r}]"

    def get(self, mapping: PyTree) -> PyTree:
        return mapping[self.key]


@dataclasses.dataclass(frozen=True)
class GetAttrKey:
    """A child's name as an attribute."""

    name: str

    def __str__(self) -> str:
        return f".{self.name}"

    def get(self, obj: PyTree) -> PyTree:
        return getattr(obj, self.name)


KeyEntry: TypeAlias = SequenceKey | MappingKey | GetAttrKey
KeyPath: TypeAlias = tuple[KeyEntry, ...]


def _get_node_type(tree: PyTree) -> object:
    """What `SUPPORTED_NODES` would list a tree under."""
    is_unlisted = is_namedtuple_instance(tree) and type(tree) not in SUPPORTED_NODES
    return collections.namedtuple if is_unlisted else type(tree)


def _list_flatten(node: list[PyTree]) -> tuple[list[PyTree], None]:
    return node, None


def _list_flatten_with_keys(node: Iterable[PyTree]) -> tuple[list[tuple[KeyEntry, PyTree]], None]:
    return [(SequenceKey(at), child) for at, child in enumerate(node)], None


def _list_unflatten(values: Iterable[PyTree], context: Context) -> list[PyTree]:
    return list(values)


def _dict_flatten(node: dict[Hashable, PyTree]) -> tuple[list[PyTree], Context]:
    return list(node.values()), list(node)


def _dict_flatten_with_keys(
    node: dict[Hashable, PyTree],
) -> tuple[list[tuple[KeyEntry, PyTree]], Context]:
    return [(MappingKey(key), child) for key, child in node.items()], list(node)


_dict_unflatten = SUPPORTED_NODES[dict].unflatten_fn


def _keyed_children(node: PyTree) -> Iterable[tuple[KeyEntry, PyTree]]:
    kind = _get_node_type(node)
    if flatten := SUPPORTED_NODES[kind].flatten_with_keys_fn:
        return flatten(node)[0]
    if kind in pytree._MAPPINGS:
        return _dict_flatten_with_keys(node)[0]
    if kind is collections.namedtuple:
        return zip(map(GetAttrKey, node._fields), node, strict=True)
    if isinstance(node, (tuple, list, collections.deque)):
        return _list_flatten_with_keys(node)[0]
    raise ValueError(f"{type(node).__qualname__} was registered without a flatten_with_keys_fn")


def is_namedtuple_instance(obj: object) -> bool:
    """Whether it is a named tuple."""
    return isinstance(obj, tuple) and hasattr(obj, "_fields")


def is_structseq_instance(obj: object) -> bool:
    """Whether it is one of `return_types`, or a named tuple that is written in C."""
    is_result = type(obj) is getattr(return_types, type(obj).__name__, None)
    return isinstance(obj, tuple) and (is_result or hasattr(obj, "n_sequence_fields"))


def tree_is_leaf(tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether the tree is one leaf, and no container."""
    return pytree._rules_of(type(tree)) is None or (is_leaf is not None and is_leaf(tree))


def tree_iter(tree: PyTree, is_leaf: IsLeaf = None) -> Iterator[PyTree]:
    """The leaves from left to right."""
    return iter(tree_leaves(tree, is_leaf))


def tree_all(pred: Callable[[PyTree], bool], tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether every leaf meets a condition."""
    return all(map(pred, tree_leaves(tree, is_leaf)))


def tree_any(pred: Callable[[PyTree], bool], tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether some leaf meets a condition."""
    return any(map(pred, tree_leaves(tree, is_leaf)))


def tree_map_(
    func: Callable[..., object], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None
) -> PyTree:
    """As `tree_map`, for the function's effects. The result is `tree` itself."""
    tree_map(func, tree, *rests, is_leaf=is_leaf)
    return tree


def tree_leaves_with_path(tree: PyTree, is_leaf: IsLeaf = None) -> list[tuple[KeyPath, PyTree]]:
    """Each leaf, after the keys that lead to it."""
    if tree_is_leaf(tree, is_leaf):
        return [((), tree)]
    return [
        ((key, *path), leaf)
        for key, child in _keyed_children(tree)
        for path, leaf in tree_leaves_with_path(child, is_leaf)
    ]


def tree_flatten_with_path(
    tree: PyTree, is_leaf: IsLeaf = None
) -> tuple[list[tuple[KeyPath, PyTree]], TreeSpec]:
    """As `tree_flatten`, with each leaf after its path."""
    return tree_leaves_with_path(tree, is_leaf), tree_structure(tree, is_leaf)


def tree_map_with_path(
    func: Callable[..., object], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None
) -> PyTree:
    """As `tree_map`, with each leaf's path as the function's first argument."""
    paths = (path for path, _ in tree_leaves_with_path(tree, is_leaf))
    return tree_map(lambda *leaves: func(next(paths), *leaves), tree, *rests, is_leaf=is_leaf)


def keystr(kp: KeyPath) -> str:
    """A path as Python would spell it."""
    return "".join(map(str, kp))


def key_get(obj: PyTree, kp: KeyPath) -> PyTree:
    """What a path leads to."""
    for key in kp:
        obj = key.get(obj)
    return obj


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
