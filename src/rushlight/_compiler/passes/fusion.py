"""Fuses pointwise nodes into loops, whose inner values never reach memory.

t = Map(mul, x, y); z = Map(tanh, t)   ->   for i: z[i] = tanh(x[i] * y[i])
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from rushlight._compiler import ir, tuning
from rushlight._compiler.ir import Node, Ref
from rushlight._compiler.passes.regions import Region
from rushlight._core.geometry import Shape
from rushlight._core.symbolic import written


@dataclass(eq=False)
class Step:
    """One kernel call: a single node, or several maps over one shape."""

    nodes: list[Node]
    shape: Shape
    position: int
    reads: list[Ref] = field(default_factory=list)
    writes: list[Node] = field(default_factory=list)

    @property
    def op(self) -> ir.Op:
        return self.nodes[-1].op

    @property
    def label(self) -> str:
        names = list(dict.fromkeys(node.label for node in self.nodes if node.label))
        shape = self.nodes[-1].inputs[0].shape if isinstance(self.op, ir.Reduce) else self.shape
        return f"{', '.join(names)} [{', '.join(map(written, shape))}]"


def fuse(nodes: list[Node], results: Collection[Node]) -> list[Step]:
    """The steps of a program. A map joins the loop of its first reader, if that reads it whole."""
    readers: defaultdict[Node, list[tuple[Step, Ref]]] = defaultdict(list)
    steps: list[Step] = []
    for position, node in reversed(list(enumerate(nodes))):
        if isinstance(node.op, (ir.Argument, ir.Data)):
            continue
        step = _loop_to_join(node, readers[node])
        if step is None:
            steps.append(step := Step([], node.shape, position))
        step.nodes.insert(0, node)
        if isinstance(node.op, Region):
            step.writes = [*node.op.exports, *node.op.kept, node.op.partials]
        elif node in results or not readers[node] or any(s is not step for s, _ in readers[node]):
            step.writes.insert(0, node)
        for ref in node.inputs:
            readers[ref.node].append((step, ref))
    for step in steps:
        step.reads = [
            ref for node in step.nodes for ref in node.inputs if ref.node not in step.nodes
        ]
    return steps[::-1]


def _loop_to_join(node: Node, readers: list[tuple[Step, Ref]]) -> Step | None:
    if not isinstance(node.op, ir.Map) or not readers:
        return None
    first = min((step for step, _ in readers), key=lambda step: step.position)
    if not isinstance(first.op, ir.Map) or len(first.nodes) >= tuning.MAX_FUSED:
        return None
    if not all(ref.is_whole for step, ref in readers if step is first):
        return None
    shape = ir.common_refinement(first.shape, node.shape)
    if shape is None:
        return None
    first.shape = shape
    return first
