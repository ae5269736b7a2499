"""Finds the chains of work that can run on a few rows at a time, and rewrites them as tiles.

A matrix product with many rows starts a region. A node joins it if each of its rows needs only the
same row of the region's values, so forward and every backward pass usually share one region and
its intermediates never leave the cache. Sums over rows, such as weight gradients, accumulate on
the way. Whatever else reads a region's value waits for the next stage.

Inside a tile a value is laid out as [feature][row], with the rows in the vector lanes: no width
wastes a lane, and a weight is a broadcast scalar whichever way it is transposed.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from rushlight.compiler.codegen import ir
from rushlight.compiler.codegen.builder import COPY
from rushlight.compiler.codegen.ir import Node, Ref
from rushlight.core import dtypes, geometry
from rushlight.primitives import pointwise

_MIN_ROWS = 16
_MAX_WEIGHT_BYTES = 2**20  # each tile streams the whole weight, so it must stay in the cache
_MAX_FEATURES = 4096
_MAX_ACCUMULATED = 4160  # elements of one row sum; each takes a whole vector until the end
_MIN_CHUNKS, _MAX_CHUNKS, _TILES_PER_CHUNK = 32, 256, 8


@dataclass(frozen=True, slots=True)
class Load:
    """Bring the tile's rows of the input in. Lanes beyond the last row become 0."""


@dataclass(frozen=True, slots=True)
class Export:
    """Write the tile's rows of the input out to a whole array."""

    whole: Node


@dataclass(frozen=True, slots=True)
class TileProduct:
    """A weight of shape (depth, columns) applied to a tile of shape (depth, lanes)."""


@dataclass(frozen=True, slots=True)
class Accumulate:
    """Add over lanes into the vectors of `total`: the product of two inputs, or one input."""

    total: Node
    strides: tuple[int, ...] = ()  # for one input: how each of its dimensions moves in `total`


@dataclass(eq=False)
class Region:
    rows: int
    stage: int
    lanes: int = 0  # rows in a tile
    members: list[Node] = field(default_factory=list)  # nodes of the whole graph
    body: list[Node] = field(default_factory=list)  # what runs on each tile
    exports: list[Node] = field(default_factory=list)
    totals: dict[Node, int] = field(default_factory=dict)  # row sums, and where they start
    partials: Node | None = None  # every row sum of every chunk, in float64

    @property
    def chunks(self) -> int:
        """Threads share out chunks. Their number follows from the rows alone, as the sums do."""
        tiles = -(-self.rows // self.lanes)
        return min(tiles, max(_MIN_CHUNKS, min(_MAX_CHUNKS, tiles // _TILES_PER_CHUNK)))

    def accumulated(self, dtype: dtypes.dtype) -> int:
        return sum(total.numel for total in self.totals if total.dtype is dtype)


def _by_rows(ref: Ref, rows: int) -> Ref | None:
    """The same elements with `rows` as the first dimension."""
    if not ref.shape or ref.shape[0] % rows:
        return None
    if ref.shape[0] == rows:
        return ref
    inner = ref.shape[0] // rows
    return ref.laid((rows, inner, *ref.shape[1:]), (ref.strides[0] * inner, *ref.strides))


def _stays_in_row(ref: Ref, width: int) -> bool:
    reach = [
        (size - 1) * stride for size, stride in zip(ref.shape[1:], ref.strides[1:], strict=True)
    ]
    low, high = (ref.offset + sum(bound(step, 0) for step in reach) for bound in (min, max))
    return ref.strides[0] == width and low >= 0 and high < width


class _Tiler:
    def __init__(self, program: ir.Program, vector_bytes: int) -> None:
        self.program, self.vector_lanes = program, vector_bytes // 4
        self.ready: dict[Node, int] = {}  # the first stage at which all of a value can be read
        self.region_of: dict[Node, Region] = {}  # for the nodes that have rows
        self.summed_in: dict[Node, Region] = {}  # for sums over rows
        self.row_inputs: dict[Node, list[Ref]] = {}  # a member's inputs, with rows first
        self.total_of: dict[Node, Node] = {}  # row sums that share another's accumulator
        self.regions: dict[tuple[int, int], Region] = {}
        self.flat: defaultdict[int, list[Node]] = defaultdict(list)

    def run(self) -> list[Node]:
        last_draw = 0
        for node in self.program.nodes:
            if not self._join_region(node):
                stage = max((self.ready[ref.node] for ref in node.inputs), default=0)
                if ir.is_random(node):
                    stage = last_draw = max(stage, last_draw)
                self.ready[node] = stage
                self.flat[stage].append(node)
        self._merge_row_sums()
        read_outside = set(self.program.results)
        for node in self.program.nodes:
            region = self.region_of.get(node) or self.summed_in.get(node)
            read_outside.update(
                ref.node for ref in node.inputs if self.region_of.get(ref.node) is not region
            )
        by_stage: defaultdict[int, list[Node]] = defaultdict(list)
        for region in self.regions.values():
            by_stage[region.stage] += self._rewrite(region, read_outside)
        stages = sorted({*self.flat, *by_stage})
        return [node for stage in stages for node in (*self.flat[stage], *by_stage[stage])]

    # Which nodes go where

    def _is_aligned(self, ref: Ref, rows: int) -> bool:
        region = self.region_of.get(ref.node)
        if region is None or region.rows != rows or ref.dtype is not ref.node.dtype:
            return False
        return _stays_in_row(ref, ref.node.numel // rows)

    def _join_region(self, node: Node) -> bool:
        op, inputs = node.op, node.inputs
        sources = [self.region_of[ref.node] for ref in inputs if ref.node in self.region_of]
        latest = max(sources, key=lambda region: region.stage).rows if sources else 0
        if isinstance(op, ir.Product) and len(node.shape) == 2:
            return self._join_product(node)
        if isinstance(op, ir.Map):
            starts = op.rows >= _MIN_ROWS and self._join(node, op.rows, inputs, starts=True)
            return starts or (bool(latest) and self._join(node, latest, inputs))
        if latest and isinstance(op, ir.Assemble):
            targets = [_by_rows(target, latest) for target in op.targets]
            width, rest = divmod(node.numel, latest)
            is_local = not rest and all(each and _stays_in_row(each, width) for each in targets)
            return is_local and self._join(node, latest, inputs)
        if latest and isinstance(op, ir.Reduce):
            if not op.reduced[0]:
                return self._join(node, latest, inputs)
            is_float_sum = (
                op.kind == "sum" and node.dtype is inputs[0].dtype and node.dtype.is_floating_point
            )
            return is_float_sum and self._join(node, latest, inputs, sums=True)
        return False

    def _join_product(self, node: Node) -> bool:
        left, right = node.inputs
        rows, depth = left.shape
        across = [left.permuted((1, 0)), right]
        if any(self._is_aligned(ref, depth) for ref in across) and not self._is_aligned(left, rows):
            return self._join(node, depth, across, sums=True)
        is_small = math.prod(right.shape) * right.dtype.itemsize <= _MAX_WEIGHT_BYTES
        return rows >= _MIN_ROWS and is_small and self._join(node, rows, [left], right, starts=True)

    def _join(
        self,
        node: Node,
        rows: int,
        inputs: list[Ref],
        weight: Ref | None = None,
        *,
        starts: bool = False,
        sums: bool = False,
    ) -> bool:
        refs = [ref for each in inputs if (ref := _by_rows(each, rows))]
        if len(refs) < len(inputs) or any(math.prod(ref.shape[1:]) > _MAX_FEATURES for ref in refs):
            return False
        if node.numel > (_MAX_ACCUMULATED if sums else _MAX_FEATURES * rows):
            return False
        aligned = [self._is_aligned(ref, rows) for ref in refs]
        stages = [self.ready[ref.node] - fits for ref, fits in zip(refs, aligned, strict=True)]
        stage = max(*stages, self.ready[weight.node] if weight else 0)
        if not starts and (stage, True) not in zip(stages, aligned, strict=True):
            return False
        region = self.regions.setdefault((stage, rows), Region(rows, stage))
        region.members.append(node)
        (self.summed_in if sums else self.region_of)[node] = region
        self.row_inputs[node], self.ready[node] = refs, stage + 1
        return True

    def _merge_row_sums(self) -> None:
        """Let row sums that are only added together, as a weight's gradients are, share a total."""
        uses = Counter(ref.node for node in self.program.nodes for ref in node.inputs)
        uses.update(self.program.results)
        terms: dict[Node, dict[Region, Node]] = {n: {r: n} for n, r in self.summed_in.items()}
        for node in self.program.nodes:
            is_add = isinstance(node.op, ir.Map) and node.op.expression == pointwise.add.c
            if not is_add or node in self.region_of:
                continue
            first, second = (
                terms.get(ref.node, {})
                if ref.is_whole and uses[ref.node] == 1 and ref.dtype is node.dtype
                else {}
                for ref in node.inputs
            )
            terms[node] = second | first
            for kept, merged, held in ((0, 1, first), (1, 0, second)):
                addend = node.inputs[merged].node
                region = self.summed_in.get(addend)
                if region in first and region in second:
                    self.total_of[addend] = held[region]
                    node.op, node.inputs = ir.Map(COPY, node.dtype), [node.inputs[kept]]
                    terms[node] = held
                    break

    # What a region does on each tile

    def _rewrite(self, region: Region, read_outside: set[Node]) -> list[Node]:
        """The region as one node, followed by the nodes that finish its row sums."""
        vector = self.vector_lanes
        vectors = 6 if region.rows >= 96 * vector else 4 if region.rows > 2 * vector else 2
        region.lanes = vectors * vector
        totals = [n for n in region.members if n in self.summed_in and n not in self.total_of]
        count = 0
        for total in sorted(totals, key=lambda node: node.dtype.itemsize):
            region.totals[total], count = count, count + total.numel
        body = _Body(region)
        for node in region.members:
            refs = self.row_inputs[node]
            if node in self.summed_in:
                body.accumulate(node, refs, self.total_of.get(node, node))
            else:
                body.compute(node, refs, is_exported=node in read_outside)
        partials = region.partials = Node(None, [], (region.chunks, count), dtypes.float64)
        for total, start in region.totals.items():
            shape = (region.chunks, total.numel)
            total.op = ir.Reduce("sum", (True, False))
            total.inputs = [Ref(partials, start, shape, (count, 1), partials.dtype)]
        inside = set(region.body)
        outer = [ref for node in region.body for ref in node.inputs if ref.node not in inside]
        return [Node(region, outer, (0,), dtypes.uint8), *totals]


class _Body:
    """Writes a region's nodes again, for one tile."""

    def __init__(self, region: Region) -> None:
        self.region, self.lanes = region, region.lanes
        self.tiles: dict[Node, Node] = {}
        self.loads: dict[Ref, Node] = {}

    def _add(
        self, op: object, inputs: list[Ref], shape: geometry.Shape, dtype: dtypes.dtype
    ) -> Node:
        self.region.body.append(node := Node(op, inputs, shape, dtype))
        return node

    def _across_lanes(self, ref: Ref, node: Node) -> Ref:
        strides = (*(stride * self.lanes for stride in ref.strides[1:]), 1)
        return Ref(node, ref.offset * self.lanes, (*ref.shape[1:], self.lanes), strides, ref.dtype)

    def _operand(self, ref: Ref, needs_lanes: bool = False) -> Ref:
        """A reference with rows first, as one with lanes last."""
        if ref.node in self.tiles:
            return self._across_lanes(ref, self.tiles[ref.node])
        shape = (*ref.shape[1:], self.lanes)
        if not ref.strides[0] and not needs_lanes:
            return ref.laid(shape, (*ref.strides[1:], 0))
        sizes = [
            size if stride else 1
            for size, stride in zip(ref.shape[1:], ref.strides[1:], strict=True)
        ]
        tags = range(len(ref.shape))
        (source,), _ = ir.coalesce(
            [ref.laid((ref.shape[0], *sizes), ref.strides)], [not at for at in tags]
        )
        if source not in self.loads:
            self.loads[source] = self._add(
                Load(), [source], (*source.shape[1:], self.lanes), ref.dtype
            )
        return self.loads[source].whole((*sizes, self.lanes)).expanded(shape)

    def compute(self, node: Node, refs: list[Ref], is_exported: bool) -> None:
        op, rows = node.op, self.region.rows
        shape: geometry.Shape = (node.numel // rows, self.lanes)
        inputs = [self._operand(ref, isinstance(op, ir.Product)) for ref in refs]
        if isinstance(op, ir.Product):
            op, inputs = TileProduct(), [node.inputs[1], *inputs]
        elif isinstance(op, ir.Map):
            inputs, _ = ir.coalesce(inputs)
            shape = inputs[0].shape
        elif isinstance(op, ir.Reduce):
            op = ir.Reduce(op.kind, (*_without_rows(op.reduced, refs[0]), False))
        else:
            targets = [self._across_lanes(_by_rows(each, rows), each.node) for each in op.targets]  # type: ignore[arg-type]
            op = ir.Assemble(tuple(targets), op.has_base)
        tile = self.tiles[node] = self._add(op, inputs, shape, node.dtype)
        if is_exported:
            self._add(
                Export(node), [tile.whole((node.numel // rows, self.lanes))], (0,), node.dtype
            )
            self.region.exports.append(node)

    def accumulate(self, node: Node, refs: list[Ref], total: Node) -> None:
        strides: tuple[int, ...] = ()
        if isinstance(node.op, ir.Reduce):
            reduced = _without_rows(node.op.reduced, refs[0])
            kept = [1 if gone else n for n, gone in zip(refs[0].shape[1:], reduced, strict=True)]
            strides = geometry.broadcast_strides(
                kept, geometry.dense_strides(kept), refs[0].shape[1:]
            )
        inputs = [self._operand(ref, needs_lanes=True) for ref in refs]
        self._add(Accumulate(total, strides), inputs, (0,), node.dtype)


def _without_rows(reduced: tuple[bool, ...], by_rows: Ref) -> tuple[bool, ...]:
    """A reduction's marks without the rows, which may be only part of its first dimension."""
    return reduced if len(by_rows.shape) > len(reduced) else reduced[1:]


def tile(program: ir.Program, vector_bytes: int) -> list[Node]:
    """The program's nodes in stages, with each region as a single node."""
    return _Tiler(program, vector_bytes).run()
