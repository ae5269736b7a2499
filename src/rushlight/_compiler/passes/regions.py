"""Rewrites the nodes of a tiled region as the body that runs on each tile.

    h = x @ w; s = sum(h)   ->   t = Load(x); h = TileProduct(w, t); Accumulate(s, h)

Inside a tile a value is laid out as [feature][row], with the rows in the vector lanes: no width
wastes a lane, and a weight is a broadcast scalar whichever way it is transposed. A value that a
later region needs keeps that layout, tile after tile.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from rushlight._backends.native.launch import ALIGNMENT, aligned
from rushlight._backends.native.products import AddParts
from rushlight._compiler import ir, tuning
from rushlight._compiler.ir import Node, Ref
from rushlight._core import dtypes, geometry
from rushlight._core.symbolic import computed, is_symbolic, quotient

FLOATS = dtypes.float64, dtypes.float32  # in the order in which c/tiles.c keeps their sums


@dataclass(frozen=True, slots=True)
class Load(ir.Op):
    """Bring the tile's rows of the input in: with `choices`, those that the second input names."""

    choices: int = 0
    wraps: bool = False
    can_fail: bool = False


@dataclass(frozen=True, slots=True)
class Export(ir.Op):
    """Write the tile's rows of the input out to a whole array."""

    whole: Node


@dataclass(frozen=True, slots=True)
class TileProduct(ir.Op):
    """A weight of shape (depth, columns) applied to a tile of shape (..., depth, lanes)."""


@dataclass(frozen=True, slots=True)
class LaneProduct(ir.Op):
    """The product of each row's own matrices, from tiles of shape (..., rows, columns, lanes)."""


@dataclass(frozen=True, slots=True)
class Accumulate(ir.Op):
    """Add over lanes into `total`: the product of two inputs, or one input."""

    total: Node
    is_first: bool  # whether nothing before it in the tile adds into that total
    is_spread: bool  # whether each element of the total is a vector until its chunk ends
    strides: tuple[int, ...] = ()  # for one input: how each of its dimensions moves in `total`


def _chunks_of(tiles: int) -> int:
    wanted = min(
        tuning.MAX_CHUNKS, tiles // tuning.TILES_PER_CHUNK // tuning.MIN_CHUNKS * tuning.MIN_CHUNKS
    )
    return min(tiles, max(tuning.MIN_CHUNKS, wanted))


@dataclass(eq=False)
class Region(ir.Op):
    rows: int
    stage: int
    lanes: int  # rows in a tile
    members: list[Node] = field(default_factory=list)  # nodes of the whole graph
    body: list[Node] = field(default_factory=list)  # what runs on each tile
    exports: list[Node] = field(default_factory=list)
    kept: dict[Node, Node] = field(default_factory=dict)  # arrays of tiles, and those tiles
    spread: list[int] = field(default_factory=list)  # for each type, how many sums and from where
    # Where each row sum is: in a thread's memory if it is spread, or else in a chunk's partials.
    totals: dict[Node, int] = field(default_factory=dict)
    local_bytes: int = ALIGNMENT  # up to the end of those
    partials: Node = field(default_factory=lambda: Node(ir.Op(), [], (0, 0), dtypes.uint8))

    @property
    def tiles(self) -> int:
        return (self.rows + self.lanes - 1) // self.lanes

    @property
    def chunks(self) -> int:
        """Threads share out chunks. Their number follows from the rows alone, as the sums do."""
        return computed(_chunks_of, self.tiles, lowest=1)

    @property
    def can_fail(self) -> bool:
        return any(isinstance(node.op, Load) and node.op.can_fail for node in self.body)

    def needed(self) -> list[Node]:
        """The body without what only later regions read, where they make it again."""
        live = set(self.kept.values())
        for node in reversed(self.body):
            if node in live or isinstance(node.op, (Export, Accumulate, Load)):
                live.update((node, *(ref.node for ref in node.inputs)))
        return [node for node in self.body if node in live]

    def lay_out_sums(self, is_spread: dict[Node, bool], vector_bytes: int) -> list[Node]:
        """Give each row sum its places, and return the nodes that add up the chunks."""
        by_dtype, partial_bytes = {}, 0
        for dtype in FLOATS:
            totals = [total for total in is_spread if total.dtype is dtype]
            finished, count = Node(ir.Op(), [], (), dtype, "sum over chunks"), 0
            for total in sorted(totals, key=lambda total: not is_spread[total]):
                if is_spread[total]:
                    self.totals[total] = self.local_bytes
                    self.local_bytes += total.numel * vector_bytes
                else:
                    count = aligned(count * dtype.itemsize) // dtype.itemsize
                    self.totals[total] = partial_bytes + count * dtype.itemsize
                total.op = ir.Map(ir.COPY, dtype)
                total.inputs = [finished.whole(total.shape)._replace(offset=count)]
                count += total.numel
            self.spread += [sum(t.numel for t in totals if is_spread[t]), partial_bytes]
            finished.shape, first = (count,), partial_bytes // dtype.itemsize
            finished.inputs = [Ref(self.partials, first, (count,), (1,), dtype)]
            partial_bytes += aligned(finished.nbytes)
            by_dtype[finished] = totals
        self.partials.shape = (self.chunks, partial_bytes)
        for node in by_dtype:
            size = node.dtype.itemsize
            node.op = ir.LibraryCall(AddParts(size, self.chunks, partial_bytes // size, node.numel))
        return [node for first, rest in by_dtype.items() if rest for node in (first, *rest)]


def by_rows(ref: Ref, rows: int) -> Ref | None:
    """The same elements with `rows` as the first dimension, and no other that is symbolic."""
    inner = quotient(ref.shape[0], rows) if ref.shape else None
    if inner is None or is_symbolic(inner, *ref.shape[1:]):
        return None
    if inner == 1:
        return ref
    return ref.laid((rows, inner, *ref.shape[1:]), (ref.strides[0] * inner, *ref.strides))


def stays_in_row(ref: Ref, width: int) -> bool:
    if is_symbolic(width, ref.offset, *ref.shape[1:], *ref.strides):
        return False
    reach = [
        (size - 1) * stride for size, stride in zip(ref.shape[1:], ref.strides[1:], strict=True)
    ]
    low, high = (ref.offset + sum(bound(step, 0) for step in reach) for bound in (min, max))
    return ref.strides[0] == width and low >= 0 and high < width


def picks_rows(ref: Ref) -> bool:
    """Whether `ref` reads a gather of whole rows, which a tile can as well make for itself."""
    node = ref.node
    if not isinstance(node.op, ir.Gather) or len(node.inputs) != 2 or len(node.shape) != 2:
        return False
    table, index = node.inputs
    is_plain = table.strides == (0, 1) and not index.strides[1] and index.dtype is dtypes.int64
    fits = ref.shape[0] == node.shape[0] and stays_in_row(ref, node.shape[1])
    return is_plain and fits and ref.dtype is node.dtype and node.dtype in FLOATS


class Body:
    """Writes a region's nodes again, for one tile. `tiles` has those of earlier regions too."""

    def __init__(self, region: Region, tiles: dict[Node, tuple[Node, Region]]) -> None:
        self.region, self.lanes, self._tiles = region, region.lanes, tiles
        self._loads: dict[Ref | Node, Node] = {}
        self._totals: set[Node] = set()

    def _add(
        self, op: ir.Op, inputs: list[Ref], shape: geometry.Shape, dtype: dtypes.dtype, label: str
    ) -> Node:
        self.region.body.append(node := Node(op, inputs, shape, dtype, label))
        return node

    def has(self, node: Node) -> bool:
        return self._tiles[node][1] is self.region

    def _across_lanes(self, ref: Ref, node: Node) -> Ref:
        strides = (*(stride * self.lanes for stride in ref.strides[1:]), 1)
        return Ref(node, ref.offset * self.lanes, (*ref.shape[1:], self.lanes), strides, ref.dtype)

    def operand(self, ref: Ref, is_aligned: bool, needs_lanes: bool) -> Ref:
        """A reference with rows first, as one with lanes last."""
        node = ref.node
        if is_aligned:
            tile, home = self._tiles[node]
            if home is not self.region and tile not in home.kept.values():
                home.kept[Node(ir.Op(), [], (home.tiles, tile.numel), tile.dtype)] = tile
            return self._across_lanes(ref, tile)
        if picks_rows(ref):
            if node not in self._loads:
                assert isinstance(node.op, ir.Gather)
                ((choices, stride),), (table, index) = node.op.axes, node.inputs
                inputs = [table.laid(node.shape, (stride, 1)), index]
                load, room = (
                    Load(choices, node.op.wraps, ir.can_fail(node)),
                    (node.shape[1], self.lanes),
                )
                self._loads[node] = self._add(load, inputs, room, node.dtype, node.label)
            return self._across_lanes(ref, self._loads[node])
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
        if source not in self._loads:
            tile_shape = (*source.shape[1:], self.lanes)
            self._loads[source] = self._add(Load(), [source], tile_shape, ref.dtype, "load")
        return self._loads[source].whole((*sizes, self.lanes)).expanded(shape)

    def compute(self, node: Node, first: Ref, inputs: list[Ref], is_exported: bool) -> None:
        """`first` is the node's first input with rows first, and `inputs` are tiles."""
        op, rows = node.op, self.region.rows
        shape: geometry.Shape = (node.numel // rows, self.lanes)
        if isinstance(op, ir.Product) and len(inputs) == 2:
            op = LaneProduct()
        elif isinstance(op, ir.Product):
            op, inputs = TileProduct(), [node.inputs[1], *inputs]
        elif isinstance(op, ir.Map):
            inputs, _ = ir.coalesce(inputs)
            shape = inputs[0].shape
        elif isinstance(op, ir.Reduce):
            op = ir.Reduce(op.kind, (*_without_rows(op.reduced, first), False))
        else:
            assert isinstance(op, ir.Assemble)
            targets = [self._across_lanes(by_rows(each, rows), each.node) for each in op.targets]  # type: ignore[arg-type]
            op = ir.Assemble(tuple(targets), op.has_base, op.adds_zero)
        tile = self._add(op, inputs, shape, node.dtype, node.label)
        self._tiles[node] = tile, self.region
        if is_exported:
            by_features = tile.whole((node.numel // rows, self.lanes))
            self._add(Export(node), [by_features], by_features.shape, node.dtype, "store")
            self.region.exports.append(node)

    def accumulate(
        self, node: Node, first: Ref, inputs: list[Ref], total: Node, is_spread: bool
    ) -> None:
        strides: tuple[int, ...] = ()
        if isinstance(node.op, ir.Reduce):
            reduced = _without_rows(node.op.reduced, first)
            kept = [1 if gone else n for n, gone in zip(first.shape[1:], reduced, strict=True)]
            strides = geometry.broadcast_strides(
                kept, geometry.dense_strides(kept), first.shape[1:]
            )
        terms = [inputs]
        if len(inputs) == 2 and len(first.shape) > 2:  # each row holds a matrix
            terms = [[_slice(ref, at) for ref in inputs] for at in range(first.shape[1])]
        for term in terms:
            op = Accumulate(total, total not in self._totals, is_spread, strides)
            self._totals.add(total)
            self._add(op, term, node.shape, node.dtype, f"{node.label} over rows")


def _slice(ref: Ref, at: int) -> Ref:
    rest = ref.laid(ref.shape[1:], ref.strides[1:])
    return rest._replace(offset=ref.offset + at * ref.strides[0])


def _without_rows(reduced: tuple[bool, ...], rows_first: Ref) -> tuple[bool, ...]:
    """A reduction's marks without the rows, which may be only part of its first dimension."""
    return reduced if len(rows_first.shape) > len(reduced) else reduced[1:]
