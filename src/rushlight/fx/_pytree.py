"""Structured inputs. A graph has one placeholder for each, which its first nodes take apart."""

from __future__ import annotations

import operator
from typing import Any

from rushlight._core.pytree import TreeSpec
from rushlight.fx.node import Node


def tree_flatten_spec(pytree: object, spec: TreeSpec) -> list[Any]:
    """The leaves of a tree that has the structure of `spec`."""
    return spec.flatten_up_to(pytree)


def leaf_nodes(whole: Node, spec: TreeSpec) -> list[Node]:
    """Add a node for each leaf of the value of `whole`."""
    if spec.is_leaf():
        return [whole]
    leaves = whole.graph.call_function(tree_flatten_spec, (whole, spec))
    return [
        whole.graph.call_function(operator.getitem, (leaves, at), name=whole.name)
        for at in range(spec.num_leaves)
    ]
