"""Tiles the work that is local to rows, so that it runs on a few rows at a time.

    h = x @ w; a = tanh(h); s = sum(a)   ->   for each tile of rows:
                                                  h = x[tile] @ w; a = tanh(h); s += sum(a)

A matrix product with many rows starts a region. A node joins it if each of its rows needs only the
same row of the region's values, so forward and every backward pass usually share one region and
its intermediates never leave the cache. Sums over rows, such as weight gradients, accumulate on
the way. Whatever else reads a region's value waits for the next stage.
"""

from __future__ import annotations

import bisect
import functools
import math
from collections import Counter, defaultdict
from collections.abc import Collection

from rushlight._compiler import ir, tuning
from rushlight._compiler.ir import COPY, Node, Ref
from rushlight._compiler.ir.builder import Builder
from rushlight._compiler.passes.regions import Body, Region, by_rows, picks_rows, stays_in_row
from rushlight._compiler.passes.tile_stages import Edge, assign_stages, choose_rematerialized
from rushlight._core import dtypes
from rushlight._core.geometry import Shape
from rushlight._core.symbolic import hint, is_symbolic, quotient
from rushlight._primitives import pointwise


def _terms_by_product(program: ir.Program) -> dict[Node, int]:
    """For each matrix product, how many are added up with it, itself included."""
    sums = {node: [node] for node in program.nodes if isinstance(node.op, ir.Product)}
    for node in program.nodes:
        if ir.formula_of(node) is pointwise.add.formula:
            sides = (sums.pop(ref.node, []) if ref.is_whole else [] for ref in node.inputs)
            fewer, sums[node] = sorted(sides, key=len)
            sums[node] += fewer
    return {product: len(terms) for terms in sums.values() for product in terms}


@functools.lru_cache(maxsize=1024)
def _stays_in_row(whole: Shape, rows: int, offset: int, shape: Shape, strides: Shape) -> bool:
    return stays_in_row(
        Builder.place(offset, shape, strides, dtypes.uint8), math.prod(whole) // rows
    )


class _Sources:
    """The values that follow from no region. Left alone, all would be made before the first."""

    def __init__(self) -> None:
        self._known: set[Node] = set()
        self.stages = [0]  # at which they are made
        self._nbytes = self._largest = 0

    def first_stage(self, node: Node, last_stage: int) -> int:
        if not self._known.issuperset(ref.node for ref in node.inputs):
            return 0
        self._known.add(node)
        if isinstance(node.op, (ir.Argument, ir.Data)):
            return 0
        if last_stage > self.stages[-1]:
            self._nbytes += (nbytes := hint(node.nbytes))
            self._largest = max(self._largest, nbytes)
            if self._nbytes > max(tuning.AHEAD_BYTES, tuning.AHEAD_VALUES * self._largest):
                self.stages.append(last_stage)
                self._nbytes = self._largest = 0
        return self.stages[-1]


class _Tiler:
    def __init__(self, program: ir.Program, vector_bytes: int, apart: Collection[Node]) -> None:
        self.program, self.vector_bytes, self._apart = program, vector_bytes, apart
        self.ready: dict[Node, int] = {}  # the first stage at which all of a value can be read
        self.region_of: dict[Node, Region] = {}  # for the nodes that have rows
        self.summed_in: dict[Node, Region] = {}  # for sums over rows
        self.row_inputs: dict[Node, list[Ref]] = {}  # a member's inputs, with rows first
        self.total_of: dict[Node, Node] = {}  # row sums that share another's accumulator
        self.rematerialized: set[Node] = set()  # computed in each region that reads them
        self.terms = _terms_by_product(program)
        self.regions: dict[tuple[int, int], Region] = {}
        self.sizes: set[int] = set()  # the rows of those
        self.flat: defaultdict[int, list[Node]] = defaultdict(list)
        self._sources, self._last_stage = _Sources(), 0

    def run(self) -> list[Node]:
        last_draw = last_check = 0
        for node in self.program.nodes:
            if node in self._apart or not self._join_region(node):
                stage = max((self.ready[ref.node] for ref in node.inputs), default=0)
                stage = max(stage, self._sources.first_stage(node, self._last_stage))
                if isinstance(node.op, ir.Check):
                    last_check = max(stage, last_check)
                elif isinstance(node.op, ir.Eager) and node.inputs:
                    stage = max(stage, last_check)  # its kernel may take checked values on trust
                if ir.keeps_order(node):
                    stage = last_draw = max(stage, last_draw)
                self.ready[node] = stage
                self.flat[stage].append(node)
        self._assign_regions()
        self._merge_row_sums()
        self._commit_last()
        exported = set(self.program.results)
        for node in self.program.nodes:
            refs = self.row_inputs.get(node, [])
            exported.update(ref.node for ref in node.inputs[len(refs) :])
            exported.update(ref.node for ref in refs if not self._is_aligned(ref, ref.shape[0]))
        by_stage: defaultdict[int, list[Node]] = defaultdict(list)
        tiles: dict[Node, tuple[Node, Region]] = {}
        for region in self._regions_in_order():
            by_stage[region.stage] += self._rewrite(region, Body(region, tiles), exported)
        stages = sorted({*self.flat, *by_stage})
        nodes = [node for stage in stages for node in (*self.flat[stage], *by_stage[stage])]
        arrays = {tile: array for r in self.regions.values() for array, tile in r.kept.items()}
        for node in nodes:
            if isinstance(node.op, Region):
                node.inputs = [
                    arrays[ref.node].whole() if ref.node in arrays else ref for ref in node.inputs
                ]
        # A gather that only tiles read is made, and checked, by them.
        read = {*self.program.results, *(ref.node for node in nodes for ref in node.inputs)}
        picked = {ref.node for refs in self.row_inputs.values() for ref in refs if picks_rows(ref)}
        return [node for node in nodes if node in read or node not in picked]

    def _regions_in_order(self) -> list[Region]:
        return sorted(self.regions.values(), key=lambda region: (region.stage, hint(region.rows)))

    # Which nodes go where

    def _is_aligned(self, ref: Ref, rows: int) -> bool:
        region = self.region_of.get(ref.node)
        if region is None or region.rows != rows or ref.dtype is not ref.node.dtype:
            return False
        return _stays_in_row(ref.node.shape, rows, *ref[1:4])

    def _join_region(self, node: Node) -> bool:
        op, inputs = node.op, node.inputs
        sources = [self.region_of[ref.node] for ref in inputs if ref.node in self.region_of]
        latest = max(sources, key=lambda region: region.stage).rows if sources else 0
        if not latest and isinstance(op, ir.Map):
            gathers = (ref.node for ref in inputs if isinstance(ref.node.op, ir.Gather))
            latest = next((n.shape[0] for n in gathers if n.shape and n.shape[0] in self.sizes), 0)
        if isinstance(op, ir.Product) and len(node.shape) == 2:
            return self._join_product(node)
        if latest and isinstance(op, ir.Product):
            return len(node.shape) == 3 and self._join(node, latest, inputs)
        if isinstance(op, ir.Map):
            rows = op.rows
            starts = hint(rows) >= tuning.TILE_MIN_ROWS and self._join(
                node, rows, inputs, starts=True
            )
            return starts or (bool(latest) and self._join(node, latest, inputs))
        if latest and isinstance(op, ir.Assemble):
            targets = [by_rows(target, latest) for target in op.targets]
            width = quotient(node.numel, latest)
            is_local = width and all(each and stays_in_row(each, width) for each in targets)
            return bool(is_local) and self._join(node, latest, inputs)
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
        # Under `vmap`, a row of a region may be a few rows of the product.
        if (samples := self._samples(left)) and self._join_with_weight(node, samples, False):
            return True
        samples = self._samples(across[0]) or self._samples(right)
        if samples and self._join(node, samples, across, sums=True):
            return True
        if any(self._is_aligned(ref, depth) for ref in across) and not self._is_aligned(left, rows):
            return self._join(node, depth, across, sums=True)
        # A transposed operand is the mark of a weight's gradient, whose rows are not samples.
        is_tall = hint(rows) > 16 * hint(depth + right.shape[1])
        starts = hint(rows) >= tuning.TILE_MIN_ROWS and (left.strides[0] != 1 or is_tall)
        return self._join_with_weight(node, rows, starts)

    def _join_with_weight(self, node: Node, rows: int, starts: bool) -> bool:
        left, right = node.inputs
        nbytes = math.prod(right.shape) * right.dtype.itemsize
        is_small = not is_symbolic(nbytes) and nbytes <= tuning.MAX_WEIGHT_BYTES
        return is_small and self._join(node, rows, [left], right, starts=starts)

    def _samples(self, ref: Ref) -> int:
        """The rows of the region that makes a matrix, if each is several of the matrix's own."""
        region = self.region_of.get(ref.node)
        if region is None or not tuning.MIN_SAMPLES <= hint(region.rows) < hint(ref.shape[0]):
            return 0
        split = by_rows(ref, region.rows)
        fits = split and math.prod(split.shape[1:]) <= tuning.MAX_SAMPLE_FEATURES
        return region.rows if split and fits and self._is_aligned(split, region.rows) else 0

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
        refs = [ref for each in inputs if (ref := by_rows(each, rows))]
        if len(refs) < len(inputs) or any(
            math.prod(ref.shape[1:]) > tuning.MAX_FEATURES for ref in refs
        ):
            return False
        size = node.numel if sums else quotient(node.numel, rows)
        if size is None or is_symbolic(size):
            return False
        most = tuning.MAX_SPREAD if sums else tuning.MAX_FEATURES
        if sums and not self._is_spread(node):  # the chunks' sums are then less than the operands
            operands = self.terms[node] * hint(rows) * sum(node.shape)
            most = max(most, operands // Region(hint(rows), 0, self._lanes(rows)).chunks)
        if size > most:
            return False
        aligned = [self._is_aligned(ref, rows) for ref in refs]
        stages = [self.ready[ref.node] - fits for ref, fits in zip(refs, aligned, strict=True)]
        stage = max(*stages, self.ready[weight.node] if weight else 0)
        if not (starts or any(aligned) or any(map(picks_rows, refs))):
            return False
        region = self.regions.setdefault((stage, rows), Region(rows, stage, self._lanes(rows)))
        (self.summed_in if sums else self.region_of)[node] = region
        self.row_inputs[node], self.ready[node] = refs, stage + 1
        self.sizes.add(rows)
        self._last_stage = max(self._last_stage, stage + 1)
        return True

    def _assign_regions(self) -> None:
        """Choose each member's region, among those that have its rows."""
        homes = self.region_of | self.summed_in
        stage = {node: ready - (node in homes) for node, ready in self.ready.items()}

        def group_of(region: Region) -> tuple[int, int]:
            """Work moves only within a group: past new sources it would keep earlier ones alive."""
            return region.rows, bisect.bisect(self._sources.stages, region.stage)

        stages: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
        for region in self._regions_in_order():
            stages[group_of(region)].append(region.stage)
        edges = {}
        for node in self.program.nodes:
            refs = self.row_inputs.get(node, [])
            edges[node] = [Edge(x.node, x.node in homes, 0) for x in node.inputs[len(refs) :]] + [
                Edge(
                    ref.node,
                    ref.node in homes and not self._is_aligned(ref, ref.shape[0]),
                    hint(ref.distinct) * ref.dtype.itemsize * bool(ref.strides[0]),
                )
                for ref in refs
            ]
        members = [node for node in self.program.nodes if node in homes]
        if len(self.regions) > len(stages):
            assign_stages(stage, edges, {node: stages[group_of(homes[node])] for node in members})
            self.rematerialized = choose_rematerialized(stage, edges, members)
        for node in members:
            first = self.row_inputs[node][0]
            sums_matrices = len(first.shape) > 2 and len(node.shape) == 2
            if isinstance(node.op, ir.Product) and sums_matrices:
                self._narrow(homes[node].rows, math.prod(first.shape[1:]) * node.dtype.itemsize)
            region = self.regions[stage[node], homes[node].rows]
            (self.summed_in if node in self.summed_in else self.region_of)[node] = region
            region.members.append(node)
        self.regions = {key: region for key, region in self.regions.items() if region.members}

    def _commit_last(self) -> None:
        early = {*self.row_inputs, *filter(ir.has_effects, self.program.nodes)}
        late = ir.late_nodes(self.program.nodes, self.program.commits, early)
        for nodes in self.flat.values():
            nodes[:] = (node for node in nodes if node not in late)
        last = max(self.ready.values(), default=0) + 1
        self.flat[last] = [node for node in self.program.nodes if node in late]

    def _narrow(self, rows: int, row_bytes: int) -> None:
        """Give regions of wide rows fewer lanes, which keeps their tiles in the cache."""
        vector = self.vector_bytes // 4
        lanes = max(tuning.WIDE_TILE_BYTES // row_bytes // vector, 1) * vector
        for region in self.regions.values():
            if region.rows == rows:
                region.lanes = min(region.lanes, lanes)

    def _lanes(self, rows: int) -> int:
        """The rows in a tile: as many as leave two tiles, unless fewer need much less padding."""
        vector = self.vector_bytes // 4
        choices = range(
            min(tuning.MAX_LANES, max(hint(rows) // 2 // vector, 1) * vector), 0, -vector
        )
        if is_symbolic(rows):
            return choices[0]
        return min(choices, key=lambda lanes: -(-rows // lanes) * (lanes + vector))

    def _is_spread(self, total: Node) -> bool:
        """Whether adding in the lanes beats moving the features into them, which may waste some."""
        if not isinstance(total.op, ir.Product):
            return True
        (rows, columns), vector = total.shape, self.vector_bytes // total.dtype.itemsize
        moved = (rows + 5) * -(-columns // vector) * vector
        return total.numel <= tuning.MAX_SPREAD and 1.4 * total.numel < moved

    def _merge_row_sums(self) -> None:
        """Let row sums that are only added together, as a weight's gradients are, share a total."""
        uses = Counter(ref.node for node in self.program.nodes for ref in node.inputs)
        uses.update(self.program.results)
        terms: dict[Node, dict[Region, Node]] = {n: {r: n} for n, r in self.summed_in.items()}
        for node in self.program.nodes:
            if ir.formula_of(node) is not pointwise.add.formula or node in self.region_of:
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
                if region is None or region not in first or region not in second:
                    continue
                if self._is_spread(addend) == self._is_spread(held[region]):
                    self.total_of[addend] = held[region]
                    node.op, node.inputs = ir.Map(COPY, node.dtype), [node.inputs[kept]]
                    terms[node] = held
                    break

    # What a region does on each tile

    def _rewrite(self, region: Region, body: Body, exported: set[Node]) -> list[Node]:
        """The region as one node, followed by the nodes that finish its row sums."""
        totals: dict[Node, bool] = {}

        def missing(node: Node) -> list[Node]:
            """The values that it reads, and that this region has yet to make again."""
            refs = (ref for ref in self.row_inputs[node] if ref.node in self.rematerialized)
            return [
                x.node for x in refs if not body.has(x.node) and self._is_aligned(x, region.rows)
            ]

        def write(node: Node) -> None:
            refs, sums = self.row_inputs[node], node in self.summed_in
            needs_lanes = sums or isinstance(node.op, ir.Product)
            inputs = [
                body.operand(ref, self._is_aligned(ref, region.rows), needs_lanes) for ref in refs
            ]
            if sums:
                total = self.total_of.get(node, node)
                totals[total] = self._is_spread(total)
                body.accumulate(node, refs[0], inputs, total, totals[total])
            else:
                is_exported = node in exported and self.region_of[node] is region
                body.compute(node, refs[0], inputs, is_exported)

        pending = region.members[::-1]
        while pending:
            if first := missing(pending[-1])[:1]:
                pending += first
            else:
                write(pending.pop())
        inside = set(region.body)
        outer = [ref for node in region.body for ref in node.inputs if ref.node not in inside]
        finishing = region.lay_out_sums(totals, self.vector_bytes)
        return [Node(region, outer, (0,), dtypes.uint8), *finishing]


def tile(program: ir.Program, vector_bytes: int, apart: Collection[Node] = ()) -> list[Node]:
    """The program's nodes in stages, with each region as a single node. Those `apart` join none."""
    return _Tiler(program, vector_bytes, apart).run()
