"""Finds the matrix products that tiles would not help, and the loops to run with each.

    y = tanh(x @ w + b), and no other product before or after   ->   all of it on blocks of rows

Tiles turn their rows into lanes and back, which pays only if several products share them. A lone
product keeps its layout instead. The step of a recurrent layer has one, forward and backward.
"""

from __future__ import annotations

import math
from collections import defaultdict

from rushlight._compiler import ir, tuning
from rushlight._compiler.ir import Node
from rushlight._core.symbolic import hint, is_symbolic, quotient

_LOOPS = ir.Map, ir.Assemble, ir.Reduce


def _has_a_wide_weight(node: Node) -> bool:
    (left, right), rows = node.inputs, hint(node.shape[0])
    if len(node.shape) != 2 or is_symbolic(*right.shape) or left.strides[1] != 1:
        return False
    is_small = math.prod(right.shape) * right.dtype.itemsize <= tuning.MAX_WEIGHT_BYTES
    least = tuning.MIN_LONE_ROWS if right.strides[1] == 1 else tuning.MIN_TRANSPOSING_ROWS
    return is_small and min(right.shape) >= tuning.MIN_LONE_WIDTH and rows >= least


def _loops_around(product: Node, readers: dict[Node, list[Node]]) -> list[Node] | None:
    """It and the loops over its rows that it is joined to, unless they meet another product."""
    found, rows = [product], product.shape[0]
    seen = {product}
    for node in found:  # which grows meanwhile
        inputs = node.inputs[:1] if node is product else node.inputs
        for other in (*(ref.node for ref in inputs), *readers[node]):
            if other in seen or quotient(other.numel, rows) is None:
                continue
            if isinstance(other.op, ir.Product):
                return None
            if isinstance(other.op, _LOOPS):
                seen.add(other)
                found.append(other)
    return found


def set_lone_products_apart(program: ir.Program) -> set[Node]:
    """They and their loops. A weight that is transposed gets a copy that is not."""
    readers: defaultdict[Node, list[Node]] = defaultdict(list)
    for node in program.nodes:
        for ref in node.inputs:
            readers[ref.node].append(node)
    apart, nodes = set[Node](), list[Node]()
    for node in program.nodes:
        is_candidate = isinstance(node.op, ir.Product) and _has_a_wide_weight(node)
        if is_candidate and (own := _loops_around(node, readers)):
            apart.update(own)
            if (weight := node.inputs[1]).strides[1] != 1:
                copy = Node(ir.Map(ir.COPY, node.dtype), [weight], weight.shape, node.dtype, "copy")
                nodes.append(copy)
                node.inputs[1] = copy.whole()
        nodes.append(node)
    program.nodes = nodes
    return apart
