"""Fuses pointwise nodes into loops, whose inner values never reach memory.

t = Map(mul, x, y); z = Map(tanh, t)   ->   for i: z[i] = tanh(x[i] * y[i])
t = Map(mul, x, y); s = Reduce(sum, t)  ->   for i: s += x[i] * y[i]
g = Gather(h, i); t = Map(mul, g, w); z = Scatter(t, j)  ->  for e: z[j[e]] += h[i[e]] * w[e]
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from rushlight._compiler import ir, tuning
from rushlight._compiler.ir import Node, Ref
from rushlight._compiler.passes.regions import Region
from rushlight._core.geometry import Shape
from rushlight._core.symbolic import hint, written


@dataclass(eq=False)
class Step:
    """One kernel call: a single node, or maps over one shape and what reduces or scatters them."""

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
        return f"{', '.join(names)} [{', '.join(map(written, self.shape))}]"


def fuse(
    nodes: list[Node],
    results: Collection[Node],
    scatters: Collection[Node] = (),
    most_sums: float = math.inf,
) -> list[Step]:
    """The steps of a program. A map joins the loop of its first reader, if that reads it whole.

    That reader may be one of the `scatters`, which take gathers too, or a reduction with no more
    results than `most_sums`.
    """
    readers: defaultdict[Node, list[tuple[Step, Ref]]] = defaultdict(list)
    steps: list[Step] = []
    for position, node in reversed(list(enumerate(nodes))):
        if isinstance(node.op, (ir.Argument, ir.Data)):
            continue
        step = _loop_to_join(node, readers[node], most_sums)
        is_scattered = readers[node] and readers[node][0][0].nodes[-1] in scatters
        if step is None and is_scattered and node not in results:
            step = _scatter_to_join(node, readers[node])
        if step is None:
            shape = node.inputs[0].shape if isinstance(node.op, ir.Reduce) else node.shape
            shape = node.inputs[1].shape if isinstance(node.op, ir.Scatter) else shape
            steps.append(step := Step([], shape, position))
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


def _loop_to_join(node: Node, readers: list[tuple[Step, Ref]], most_sums: float) -> Step | None:
    if not isinstance(node.op, ir.Map) or not readers:
        return None
    first = min((step for step, _ in readers), key=lambda step: step.position)
    is_reduction = isinstance(first.op, ir.Reduce) and hint(first.nodes[-1].numel) <= most_sums
    if not (is_reduction or isinstance(first.op, ir.Map)) or len(first.nodes) >= tuning.MAX_FUSED:
        return None
    if not all(ref.is_whole for step, ref in readers if step is first):
        return None
    shape = ir.common_refinement(first.shape, node.shape)
    if shape is None or (is_reduction and not _keeps_vectors(shape, node)):
        return None
    first.shape = shape
    return first


def _scatter_to_join(node: Node, readers: list[tuple[Step, Ref]]) -> Step | None:
    """A scatter runs on one thread, so it takes only cheap work that nothing else reads."""
    is_cheap = isinstance(node.op, ir.Map) and not node.op.formula.is_costly
    if not (is_cheap or isinstance(node.op, ir.Gather)):
        return None
    step = readers[0][0]
    scatter = step.nodes[-1]
    others = [scatter.inputs[0], *scatter.inputs[2:]]
    others += (ref for x in step.nodes if isinstance(x.op, ir.Gather) for ref in x.inputs)
    is_only_a_term = all(ref.node is not node for ref in others)
    if not is_only_a_term or not all(s is step and ref.is_whole for s, ref in readers):
        return None
    shape = ir.common_refinement(step.shape, node.shape)
    if not shape or len(step.nodes) > tuning.MAX_FUSED_IN_SCATTER:
        return None
    # The loop over a row's elements must stay free of indices, if it was.
    indices = node.inputs[1:] if isinstance(node.op, ir.Gather) else []
    is_by_rows = not any(ref.strides[-1] for ref in scatter.inputs[2:])
    if is_by_rows and any(ref.strides[-1] for ref in indices):
        return None
    step.shape = shape
    return step


def _keeps_vectors(shape: Shape, node: Node) -> bool:
    """Whether a map's elements are made about as fast within a reduction over this shape."""
    return hint(shape[-1]) >= min(tuning.MIN_FUSED_ROW, hint(node.shape[-1]))
