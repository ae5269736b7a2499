"""Finds the additions whose terms may be reordered.

They are those that differentiation makes, and the user's sums of derivatives of one function, such
as `u_xx + u_yy`. Any other `+` keeps its grouping: in `(a + -b) + small`, digits depend on it.
"""

from __future__ import annotations

from rushlight._compiler import ir
from rushlight._compiler.ir import Node
from rushlight._primitives import pointwise


def reorderable_sums(program: ir.Program) -> set[Node]:
    derivatives: set[Node] = set()  # what differentiation has added anything into
    # A function is known by the parts of arguments that went into its products, as bits.
    arguments: dict[Node, int] = {}
    functions: dict[Node, int] = {}
    found, bits = set(), dict[tuple[Node, int], int]()
    for node in program.nodes:
        op, sources = node.op, [ref.node for ref in node.inputs]
        arguments[node] = functions[node] = 0
        for ref in node.inputs:
            read = arguments[ref.node]
            if isinstance(ref.node.op, ir.Argument):
                read = bits.setdefault((ref.node, ref.offset), 1 << len(bits))
            arguments[node] |= read
            functions[node] |= read if isinstance(op, ir.Product) else functions[ref.node]
        is_accumulation = isinstance(op, ir.Map) and op.adds_derivatives
        if is_accumulation or not derivatives.isdisjoint(sources):
            derivatives.add(node)
        if ir.formula_of(node) is pointwise.add.formula:
            is_one_function = functions[sources[0]] == functions[sources[1]]
            if is_accumulation or (is_one_function and derivatives.issuperset(sources)):
                found.add(node)
    return found
