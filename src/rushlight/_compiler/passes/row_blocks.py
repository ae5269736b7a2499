"""Runs neighbouring loops on one block of rows after another, so that they are one pass.

    m = max(x, 1); e = exp(x - m); s = sum(e, 1); y = e / s   ->   for each block of rows:
                                                                       those four, on the block

What only these loops read, as `e` here, is never a whole array. Unlike a tiled region, a block
keeps the layout, so it needs no matrix product to be worthwhile, though a lone one may join it. A
reduction over the rows gives a part for each block. Large ones elsewhere are split into parts too,
for threads.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from rushlight._compiler import ir, tuning
from rushlight._compiler.ir import Node, Ref
from rushlight._compiler.passes.fusion import Step
from rushlight._core import dtypes
from rushlight._core.symbolic import (
    at_least,
    computed,
    content,
    hint,
    is_same,
    is_symbolic,
    quotient,
)


@dataclass(eq=False)
class RowBlocks(ir.Op):
    """The first dimension of each step is a multiple of `rows`."""

    steps: list[Step]
    rows: int
    block: int  # rows

    @property
    def count(self) -> int:
        return computed(_blocks_in, self.rows, self.block, lowest=1)

    @property
    def can_fail(self) -> bool:
        return any(ir.can_fail(step.nodes[-1]) for step in self.steps)


def _blocks_in(rows: int, block: int) -> int:
    return -(-rows // block)


def _block_for(rows: int, elements: int) -> int:
    return max(min(tuning.BLOCK_ELEMENTS * rows // elements, rows // tuning.MIN_BLOCKS), 1)


def _block_with_product(rows: int, elements: int) -> int:
    """Each block streams the whole weight, so it takes more rows. But two threads need two."""
    least, most = tuning.PRODUCT_BLOCK_ROWS
    return min(max(least, _block_for(rows, 1)), most, -(-rows // 2))


def _elements(step: Step) -> int:
    return math.prod(step.shape)


def _sums_rows(step: Step) -> bool:
    return isinstance(step.op, ir.Reduce) and step.op.reduced[0]


def _in_two_stages(step: Step, parts: int) -> Step:
    """Have a reduction give results for each part of its first dimension. Returns the rest."""
    node, op = step.nodes[-1], step.op
    assert isinstance(op, ir.Reduce)
    first = ir.Reduce(op.kind, op.reduced, parts)
    made = Node(first, node.inputs, (parts, *node.shape), ir.accumulator(node), node.label)
    step.nodes[-1], step.writes = made, [made if x is node else x for x in step.writes]
    (ref,), reduced = ir.coalesce([made.whole((parts, node.numel))], [True, False])
    node.op, node.inputs = ir.Reduce(op.kind, tuple(reduced)), [ref]
    return Step([node], ref.shape, step.position, [ref], [node])


def _shared_out(step: Step) -> list[Step]:
    if _sums_rows(step):
        shape, parts = [*map(hint, step.nodes[-1].inputs[0].shape)], tuning.SUM_PARTS
        has_no_outer_loop = len(shape) < 3 or shape[1] < 4
        is_large = math.prod(shape) >= tuning.MIN_SPLIT_SUM and shape[0] >= 8 * parts
        if is_large and has_no_outer_loop:
            return [step, _in_two_stages(step, min(parts, max(hint(step.shape[0]), 2)))]
    return [step]


def keeps_to_rows(ref: Ref, rows: int, axes: ir.Axes) -> bool:
    """Whether each of the rows of `ref`, also when moved along `axes`, lies in its node's."""
    if not ref.shape or ref.dtype is not ref.node.dtype:
        return False
    inner, width = quotient(ref.shape[0], rows), quotient(ref.node.numel, rows)
    if inner is None or width is None or not is_same(inner * ref.strides[0], width):
        return False
    steps = [*zip(ref.shape[1:], ref.strides[1:], strict=True), *axes]
    reach = ref.offset + sum((size - 1) * stride for size, stride in steps)
    return all(at_least(stride, 0) for _, stride in steps) and at_least(ref.strides[0], reach + 1)


def common_rows(first: int, second: int) -> int | None:
    """A common divisor of two sizes."""
    if not is_symbolic(first, second):
        return math.gcd(first, second)
    pairs = (first, second), (second, first)
    if divisors := [x for x, y in pairs if quotient(y, x) is not None]:
        return divisors[0]
    unit = first // content(first)
    return None if quotient(second, unit) is None else unit * math.gcd(*map(content, pairs[0]))


class _Run:
    """Steps that will share blocks, and those among them that must wait for all the rows."""

    def __init__(self, apart: Collection[Node]) -> None:
        self._apart = apart
        self.members: list[Step] = []
        self.late: list[Step] = []
        self.rows = self._elements = 0
        self._by_rows: set[Node] = set()  # what the members write
        self._unfinished: set[Node] = set()  # their sums over rows, and what the late steps write

    def is_large(self, step: Step) -> bool:
        return hint(_elements(step)) >= tuning.MIN_BLOCKED or step.nodes[-1] in self._apart

    def needs(self, step: Step) -> bool:
        return any(x.node in self._by_rows or x.node in self._unfinished for x in step.reads)

    def postpone(self, step: Step) -> None:
        self.late.append(step)
        self._unfinished.update(step.writes)

    def admit(self, step: Step) -> bool:
        op, sources = step.op, {ref.node for ref in step.reads}
        is_joined = step.nodes[-1] in self._apart or not sources.isdisjoint(self._by_rows)
        is_alike = is_joined or is_same(_elements(step), self._elements)
        if not (is_alike if self.members else self.is_large(step)) or not step.shape:
            return False
        rows = common_rows(self.rows, step.shape[0]) if self.members else step.shape[0]
        for target in op.targets if isinstance(op, ir.Assemble) else ():
            rows = (rows and target.shape and common_rows(rows, target.shape[0])) or None
            if not (rows and keeps_to_rows(target._replace(node=step.nodes[-1]), rows, ())):
                return False
        if isinstance(op, ir.Product) and step.reads[1].node in self._by_rows:
            return False
        elements = max(self._elements, _elements(step), key=hint)
        if rows is None or hint(rows) < tuning.MIN_BLOCKS or sources & self._unfinished:
            return False
        if hint(elements) > hint(rows) * tuning.MAX_BLOCK_ELEMENTS:
            return False
        if _sums_rows(step):
            blocks = _blocks_in(hint(rows), _block_for(hint(rows), hint(elements)))
            if hint(step.nodes[-1].numel) * blocks * tuning.MIN_PART_TERMS > hint(_elements(step)):
                return False
        elif isinstance(op, ir.Reduce) and abs(hint(step.nodes[-1].inputs[0].strides[0])) == 1:
            return False  # the rows are its vectors
        for at, ref in enumerate(step.reads):
            axes = op.axes if isinstance(op, ir.Gather) and not at else ()
            if ref.node in self._by_rows and not keeps_to_rows(ref, rows, axes):
                return False
        self.members.append(step)
        self.rows, self._elements = rows, elements
        self._by_rows.update(step.writes)
        self._unfinished.update(step.nodes[-1:] if _sums_rows(step) else ())
        return True

    def steps(self, uses: Counter[Node]) -> Iterator[Step]:
        members, rest = self.members, self.late
        if sum(map(self.is_large, members)) < 2:
            rest = members + rest
        else:
            has_product = any(isinstance(step.op, ir.Product) for step in members)
            choose = _block_with_product if has_product else _block_for
            block = computed(choose, self.rows, self._elements, lowest=1)
            op = RowBlocks(members, self.rows, block)
            yield from self._together(op, uses)
        for step in rest:
            yield from _shared_out(step)

    def _together(self, op: RowBlocks, uses: Counter[Node]) -> Iterator[Step]:
        totals = [_in_two_stages(step, op.count) for step in op.steps if _sums_rows(step)]
        inside = Counter(ref.node for step in op.steps for ref in step.reads)
        reads = [x for step in op.steps for x in step.reads if x.node not in self._by_rows]
        made = (node for step in op.steps for node in step.writes)
        writes = [node for node in made if not inside[node] or inside[node] < uses[node]]
        op.steps = [x for step in op.steps for x in _on_blocks(step, self._by_rows - {*writes})]
        yield Step([Node(op, reads, (0,), dtypes.uint8)], (0,), 0, reads, writes)
        for step in totals:
            yield from _shared_out(step)


def _on_blocks(step: Step, local: set[Node]) -> list[Step]:
    """A product takes and gives only a block's own memory, so it may need copies."""
    if not isinstance(step.op, ir.Product):
        return [step]

    def copying(node: Node, source: Ref) -> Step:
        node.op, node.inputs = ir.Map(ir.COPY, node.dtype), [source]
        return Step([node], node.shape, step.position, [source], [node])

    (node,), (left, right), steps = step.nodes, step.reads, [step]
    if left.node not in local:
        steps.insert(0, copying(rows := Node(ir.Op(), [], left.shape, left.dtype, "copy"), left))
        node.inputs = step.reads = [rows.whole(), right]
    if node not in local:
        step.nodes = step.writes = [Node(node.op, node.inputs, node.shape, node.dtype, node.label)]
        steps.append(copying(node, step.nodes[0].whole()))
    return steps


def in_row_blocks(
    steps: list[Step],
    results: Collection[Node],
    commits: Collection[Node],
    apart: Collection[Node] = (),
) -> list[Step]:
    """The steps, with runs of them as one each. Those that make `commits` stay, to be in place.

    `apart` has the lone products and their loops, which are worth blocks however small they are.
    """
    uses = Counter([*results, *(ref.node for step in steps for ref in step.reads)])
    ordered, run = list[Step](), _Run(apart)
    for step in steps:
        is_loop = isinstance(step.op, (ir.Map, ir.Reduce, ir.Gather)) or step.nodes[-1] in apart
        is_free = is_loop and not any(node in commits for node in step.writes)
        if is_free and run.admit(step):
            continue
        if is_free and not run.is_large(step) and not run.needs(step):
            ordered.append(step)
        elif is_free and not run.is_large(step):
            run.postpone(step)
        else:
            ordered += run.steps(uses)
            run = _Run(apart)
            if not (is_free and run.admit(step)):
                ordered += _shared_out(step)
    return [*ordered, *run.steps(uses)]
