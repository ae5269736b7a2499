"""Nested containers, taken apart into their leaves and put together again."""

from typing import TYPE_CHECKING

from rushlight._core.missing import missing_name
from rushlight._core.pytree import (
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
    "PyTree",
    "TreeSpec",
    "register_pytree_node",
    "tree_flatten",
    "tree_leaves",
    "tree_map",
    "tree_map_only",
    "tree_structure",
    "tree_unflatten",
]

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
