"""Nested containers, taken apart into their leaves and put together again.

A node is an instance of exactly a registered class, or any named tuple. Everything else is a leaf,
`None` and `Size` included.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from rushlight._core import marks

__calls__ = marks.Calls.FOR_THE_USER  # the function that it is given may be a public one

__all__ = [
    "PyTree",
    "TreeSpec",
    "broadcast_prefix",
    "register_pytree_node",
    "tree_flatten",
    "tree_leaves",
    "tree_map",
    "tree_map_only",
    "tree_structure",
    "tree_unflatten",
]

PyTree = Any
IsLeaf = Callable[[PyTree], bool] | None
Flatten = Callable[[PyTree], tuple[Iterable[PyTree], object]]  # gives the children and a context
Unflatten = Callable[[list[PyTree], Any], PyTree]


class _Rules(NamedTuple):
    """How one class of container is taken apart and made again."""

    flatten_fn: Flatten
    unflatten_fn: Unflatten
    flatten_with_keys_fn: Flatten | None = None  # whose children are pairs of a key and a child


SUPPORTED_NODES: dict[object, _Rules] = {
    tuple: _Rules(lambda node: (node, None), lambda children, _: tuple(children)),
    list: _Rules(lambda node: (node, None), lambda children, _: children),
    dict: _Rules(
        lambda node: (node.values(), list(node)),
        lambda children, keys: dict(zip(keys, children, strict=True)),
    ),
    collections.OrderedDict: _Rules(
        lambda node: (node.values(), list(node)),
        lambda children, keys: collections.OrderedDict(zip(keys, children, strict=True)),
    ),
    collections.defaultdict: _Rules(
        lambda node: (node.values(), [node.default_factory, list(node)]),
        lambda children, context: collections.defaultdict(
            context[0], zip(context[1], children, strict=True)
        ),
    ),
    collections.deque: _Rules(lambda node: (node, node.maxlen), collections.deque),
}
_NAMED_TUPLE = _Rules(lambda node: (node, type(node)), lambda children, cls: cls(*children))
SUPPORTED_NODES[collections.namedtuple] = _NAMED_TUPLE  # which stands for all their classes
_MAPPINGS = (dict, collections.OrderedDict, collections.defaultdict)


def register_pytree_node(
    cls: type,
    flatten_fn: Flatten,
    unflatten_fn: Unflatten,
    *,
    serialized_type_name: str | None = None,
    to_dumpable_context: Callable[[Any], object] | None = None,
    from_dumpable_context: Callable[[Any], object] | None = None,
    flatten_with_keys_fn: Flatten | None = None,
) -> None:
    """Make `cls` a container: `flatten_fn(node)` gives `(children, context)`, and
    `unflatten_fn(children, context)` makes the node again.

    `flatten_with_keys_fn` pairs each child with a key, for the functions that give paths. The
    other options are for saved specs, which nothing here writes.
    """
    if not isinstance(cls, type):
        raise TypeError(f"only a class can be registered as a pytree node, not {cls!r}")
    if not callable(flatten_fn) or not callable(unflatten_fn):
        raise TypeError("flatten_fn and unflatten_fn must be callable")
    if cls in SUPPORTED_NODES:
        raise ValueError(f"{cls.__qualname__} is already registered as a pytree node")
    SUPPORTED_NODES[cls] = _Rules(flatten_fn, unflatten_fn, flatten_with_keys_fn)


def _rules_of(cls: type) -> _Rules | None:
    rules = SUPPORTED_NODES.get(cls)
    if rules is None and issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return _NAMED_TUPLE
    return rules


class TreeSpec:
    """The containers of a tree without its leaves. Its repr shows a leaf as `*`."""

    __slots__ = ("_children", "context", "num_leaves", "type")

    def __init__(self, type: Any, context: Any, children: Iterable[TreeSpec]) -> None:
        self.type, self.context, self._children = type, context, tuple(children)
        self.num_leaves: int = 1 if type is None else sum(c.num_leaves for c in self._children)

    @property
    def num_children(self) -> int:
        """How many subtrees the outermost container holds."""
        return len(self._children)

    def children(self) -> list[TreeSpec]:
        """The specs of those subtrees."""
        return list(self._children)

    children_specs = property(children)

    def child(self, index: int) -> TreeSpec:
        """The spec of one subtree."""
        return self._children[index]

    @property
    def num_nodes(self) -> int:
        """How many containers and leaves there are in all."""
        return 1 + sum(child.num_nodes for child in self._children)

    def is_leaf(self) -> bool:
        """Whether the whole tree is one leaf."""
        return self.type is None

    def unflatten(self, leaves: Iterable[object]) -> PyTree:
        """The tree of this structure that holds `leaves`."""
        leaves = list(leaves)
        if len(leaves) != self.num_leaves:
            raise ValueError(f"{self} holds {self.num_leaves} leaves, but got {len(leaves)}")
        return self._build(iter(leaves))

    def flatten_up_to(self, tree: PyTree) -> list[PyTree]:
        """The subtrees of `tree` that lie where this spec has leaves."""
        if self.type is None:
            return [tree]
        children = self._matching_children(tree)
        if children is None:
            raise ValueError(f"expected a tree like {self}, but got {tree_structure(tree)}")
        pairs = zip(self._children, children, strict=True)
        return [subtree for spec, child in pairs for subtree in spec.flatten_up_to(child)]

    def _build(self, leaves: Iterator[object]) -> PyTree:
        if self.type is None:
            return next(leaves)
        children = [child._build(leaves) for child in self._children]
        return SUPPORTED_NODES.get(self.type, _NAMED_TUPLE).unflatten_fn(children, self.context)

    def _keys(self) -> list[object]:
        return list(self.context[1] if self.type is collections.defaultdict else self.context)

    def _matching_children(self, node: PyTree) -> list[PyTree] | None:
        """The children of `node` in this spec's order, or None if it is another container."""
        if self.type in _MAPPINGS and type(node) in _MAPPINGS:
            keys = self._keys()
            return [node[key] for key in keys] if node.keys() == set(keys) else None
        if type(node) is not self.type:
            return None
        children, context = SUPPORTED_NODES.get(self.type, _NAMED_TUPLE).flatten_fn(node)
        children = list(children)
        is_alike = self.type is collections.deque or context == self.context
        return children if is_alike and len(children) == len(self._children) else None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TreeSpec):
            return NotImplemented
        return (
            self.type is other.type
            and self._children == other._children
            and self.context == other.context
        )

    def __hash__(self) -> int:
        return hash((self.type, self._children))  # a context need not be hashable

    def __repr__(self) -> str:
        return f"TreeSpec({self._outline()})"

    def _outline(self) -> str:
        if self.type is None:
            return "*"
        parts = [child._outline() for child in self._children]
        if self.type in _MAPPINGS:
            pairs = zip(self._keys(), parts, strict=True)
            items = "{" + ", ".join(f"{key!r}: {part}" for key, part in pairs) + "}"
            return items if self.type is dict else f"{self.type.__name__}({items})"
        if self.type is list:
            return f"[{', '.join(parts)}]"
        if self.type is tuple:
            return f"({', '.join(parts)}{',' * (len(parts) == 1)})"
        if self.type not in SUPPORTED_NODES:
            parts = [f"{name}={part}" for name, part in zip(self.type._fields, parts, strict=True)]
        elif self.context is not None:
            parts.append(f"context={self.context!r}")
        return f"{self.type.__name__}({', '.join(parts)})"


class LeafSpec(TreeSpec):
    """The spec of a tree that is one leaf."""

    __slots__ = ()

    def __init__(self) -> None:
        super().__init__(None, None, ())


_LEAF = LeafSpec()


def _flatten(tree: PyTree, leaves: list[object], is_leaf: IsLeaf) -> TreeSpec:
    rules = _rules_of(type(tree))
    if rules is None or (is_leaf is not None and is_leaf(tree)):
        leaves.append(tree)
        return _LEAF
    children, context = rules.flatten_fn(tree)
    return TreeSpec(type(tree), context, [_flatten(child, leaves, is_leaf) for child in children])


def tree_flatten(tree: PyTree, is_leaf: IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    """The leaves from left to right, and the structure. `is_leaf` can keep a container whole."""
    leaves: list[object] = []
    return leaves, _flatten(tree, leaves, is_leaf)


def tree_unflatten(leaves: Iterable[object], treespec: TreeSpec) -> PyTree:
    """The inverse of `tree_flatten`."""
    if not isinstance(treespec, TreeSpec):
        raise TypeError(
            f"tree_unflatten takes the leaves and then a TreeSpec, not {type(treespec).__name__}"
        )
    return treespec.unflatten(leaves)


def tree_leaves(tree: PyTree, is_leaf: IsLeaf = None) -> list[Any]:
    """The leaves from left to right."""
    return tree_flatten(tree, is_leaf)[0]


def tree_structure(tree: PyTree, is_leaf: IsLeaf = None) -> TreeSpec:
    """The containers without the leaves."""
    return tree_flatten(tree, is_leaf)[1]


def tree_map(
    func: Callable[..., object], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None
) -> PyTree:
    """`tree` with `func` applied to each leaf, and to what each of `rests` has in its place."""
    if rests:
        leaves, spec = tree_flatten(tree, is_leaf)
        columns = zip(leaves, *[spec.flatten_up_to(rest) for rest in rests], strict=True)
        return spec.unflatten([func(*column) for column in columns])
    rules = _rules_of(type(tree))
    if rules is None or (is_leaf is not None and is_leaf(tree)):
        return func(tree)
    children, context = rules.flatten_fn(tree)
    return rules.unflatten_fn([tree_map(func, each, is_leaf=is_leaf) for each in children], context)


def tree_map_only(
    type_or_types_or_pred: Any,
    /,
    func: Callable[[Any], object],
    tree: PyTree,
    is_leaf: IsLeaf = None,
) -> PyTree:
    """As `tree_map`, for only the leaves of some types, or those that a predicate accepts."""
    chosen = type_or_types_or_pred
    is_predicate = callable(chosen) and not isinstance(chosen, type)

    def apply(leaf: object) -> object:
        return func(leaf) if (chosen(leaf) if is_predicate else isinstance(leaf, chosen)) else leaf

    return tree_map(apply, tree, is_leaf=is_leaf)


def broadcast_prefix(prefix: PyTree, spec: TreeSpec, is_leaf: IsLeaf = None) -> list[Any] | None:
    """A value for each leaf of `spec`, where a leaf of `prefix` stands for a whole subtree.

    The result is None if the containers of `prefix` are not the outer ones of `spec`.
    """
    if _rules_of(type(prefix)) is None or (is_leaf is not None and is_leaf(prefix)):
        return [prefix] * spec.num_leaves
    children = spec._matching_children(prefix)
    if children is None:
        return None
    values: list[object] = []
    for child, child_spec in zip(children, spec._children, strict=True):
        part = broadcast_prefix(child, child_spec, is_leaf)
        if part is None:
            return None
        values += part
    return values
