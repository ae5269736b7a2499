"""Lays out a region: its phases, how many rows a block takes at once, and its shared memory.

    h = x @ w; g = x @ v; a = h * g   ->   for each tile of rows: h, g; barrier; a; barrier

The steps of a phase are independent, and different warps run them side by side. What the region
reads again stays in shared memory, as do the sums over rows until the block has done its tiles.
Weights come through the first-level cache, which is the rest of the same memory.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Set

from rushlight._backends import tuning
from rushlight._backends.cuda.loops import Tile
from rushlight._backends.cuda.printer import VECTOR
from rushlight._backends.cuda.stages import Capacity, Part, add_up, postponed
from rushlight._backends.native.launch import LOCAL, Location, aligned
from rushlight._compiler import ir
from rushlight._compiler.ir import Node, Ref
from rushlight._compiler.passes import memory
from rushlight._compiler.passes.fusion import Step
from rushlight._core import dtypes
from rushlight._core.symbolic import hint, is_symbolic


class GpuRegion(ir.Op):
    def __init__(self, part: Part, blocks: int, needed: Set[Node], capacity: Capacity) -> None:
        """It may have so many `blocks`. What is `needed` is read outside it."""
        assert part.rows is not None
        self.rows, self.phases = part.rows, _in_phases(part.steps, needed)
        steps = [step for phase in self.phases for step in phase]
        self.sums: dict[Node, int] = {}  # their places in shared memory, which they begin
        self.sum_bytes = 0
        for node in part.sums:
            self.sums[node] = self.sum_bytes
            self.sum_bytes += -(-node.nbytes // VECTOR) * VECTOR
        made = [x for step in steps for x in step.writes if x not in self.sums]
        read = {ref.node for step in steps for ref in step.reads}
        # Atomic additions are quicker in the GPU's memory, and pieces are written only once.
        inner = [
            node
            for node in made
            if node in read
            and not isinstance(node.op, ir.Scatter)
            and not (isinstance(node.op, ir.Assemble) and node in needed)
        ]
        height = self._fit(inner, part, blocks, capacity.shared_bytes)
        self.blocks = blocks if is_symbolic(self.rows) else min(blocks, -(-self.rows // height))
        self.partials = Node(ir.Op(), [], (self.blocks, self.sum_bytes), dtypes.uint8)
        for node, finish in part.sums.items():
            size = node.dtype.itemsize
            shape, strides = (self.blocks, node.numel), (self.sum_bytes // size, 1)
            add_up(finish, Ref(self.partials, self.sums[node] // size, shape, strides, node.dtype))
        exported = [node for node in made if node in needed or node not in self._places]
        self.tile = Tile(self.rows, height, self._places | self.sums, set(exported))
        inside = {node for step in part.steps for node in step.nodes}
        reads = [ref for step in part.steps for ref in step.reads if ref.node not in inside]
        nodes = [*(step.nodes[-1] for step in part.steps), Node(self, reads, (0,), dtypes.uint8)]
        self.step = Step(nodes, (0,), part.stage, reads, [*exported, self.partials])

    def _fit(self, inner: list[Node], part: Part, blocks: int, room: int) -> int:
        """The rows of a tile. If too few fit, the longest-lived values go to the GPU's memory."""
        rows = hint(self.rows)
        products = [x.nodes[-1] for x in part.steps if isinstance(x.op, ir.Product)]
        # Each block reads a whole weight, so a large one is better used for several rows.
        is_heavy = any(hint(x.inputs[1].distinct) * 8 > tuning.GPU_MAX_WEIGHT for x in products)
        wanted = max(tuning.GPU_TILE_ITEMS * tuning.GPU_REGION_BLOCK * rows // part.widest, 1)
        least = min(tuning.GPU_HEAVY_TILE if is_heavy else 1, rows)
        height = max(min(-(-rows // blocks), wanted), least)
        last = {x.node: at for at, phase in enumerate(self.phases) for s in phase for x in s.reads}
        first = {x: at for at, phase in enumerate(self.phases) for s in phase for x in s.writes}
        inner.sort(key=lambda node: (last[node] - first[node]) * hint(node.nbytes))
        while True:
            if not is_symbolic(self.rows):  # so that every block has about as many rows
                height = max(-(-rows // (blocks * -(-rows // (blocks * height)))), least)
            if self._place(inner, height) <= room:
                return height
            if height > max(tuning.GPU_MIN_TILE, least):
                height = max(height * room // self.shared_bytes, tuning.GPU_MIN_TILE)
            else:
                del inner[-1 - len(inner) // 16 :]

    def _place(self, inner: list[Node], height: int) -> int:
        tiles = {x: Node(ir.Op(), [], (height, x.numel // self.rows), x.dtype) for x in inner}
        phases = [
            Step(
                [],
                (),
                0,
                [tiles[x.node].whole() for step in phase for x in step.reads if x.node in tiles],
                [tiles[node] for step in phase for node in step.writes if node in tiles],
            )
            for phase in self.phases
        ]
        places, owner = dict[Node, Location](), {tile: tile for tile in tiles.values()}
        self.shared_bytes = memory.allocate(phases, owner, places, LOCAL, aligned(self.sum_bytes))
        self._places = {node: places[tile].offset for node, tile in tiles.items()}
        return self.shared_bytes


def _in_phases(steps: list[Step], needed: Set[Node]) -> list[list[Step]]:
    """Maps that would wait a phase for a product become the end of that product's step."""
    readers = Counter(node for step in steps for node in {ref.node for ref in step.reads})
    time_of, maker = dict[Step, int](), dict[Node, Step]()

    def earliest(reads: list[Ref]) -> int:
        return max((time_of[maker[x.node]] + 1 for x in reads if x.node in maker), default=0)

    for step in steps:
        sources = (maker[ref.node] for ref in step.reads if ref.node in maker)
        last = max(sources, key=time_of.__getitem__, default=step)
        if isinstance(last.op, ir.Product) and isinstance(step.op, ir.Map):
            (product,), shape = last.nodes, ir.common_refinement(step.shape, last.shape)
            rest = [ref for ref in step.reads if ref.node is not product]
            is_whole = all(ref.is_whole for ref in step.reads if ref.node is product)
            if shape and is_whole and earliest(rest) <= time_of[last]:
                writes = [product] * (product in needed or readers[product] > 1) + step.writes
                step = Step([product, *step.nodes], shape, 0, [*last.reads, *rest], writes)
                del time_of[last], maker[product]
        time_of[step] = earliest(step.reads)
        maker.update(dict.fromkeys(step.writes, step))
    ordered = sorted(time_of, key=time_of.__getitem__)
    times = postponed([[step] for step in ordered], sorted(time_of.values()))
    time_of = dict(zip(ordered, times, strict=True))
    ordered = sorted(time_of, key=time_of.__getitem__)
    return [list(phase) for _, phase in itertools.groupby(ordered, time_of.__getitem__)]
