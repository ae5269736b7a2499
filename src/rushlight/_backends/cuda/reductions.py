"""Generates a GPU's reductions and matrix products, which are both sums along some dimensions.

    x @ w  ->  for (k = lane; k < depth; k += lanes) { a += x[m][k] * w[k][n]; b += x[m + 1]...; }

A few lanes of a warp share a result, and a thread of a product keeps several results in registers.
Where that leaves most of the GPU idle, chunks of the terms give partial results, for a second step.
The order of the additions follows from the sizes alone.
"""

from __future__ import annotations

import functools
import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

from rushlight._backends import tuning
from rushlight._backends.common import evaluate_fused, identity_of
from rushlight._backends.cuda.loops import GpuLoop
from rushlight._compiler import ir
from rushlight._compiler.ir import Node, Ref
from rushlight._compiler.ir.kernel import Hint
from rushlight._compiler.passes.fusion import Step
from rushlight._core import dtypes
from rushlight._core.geometry import Shape
from rushlight._core.scalars import INDEX, Expression, Operation, cast, minimum, select
from rushlight._core.symbolic import hint, is_same, is_symbolic

WARP = 32  # threads
_LINE = 128  # bytes that the first-level cache gives in a cycle
_UNROLLED, _MOST_FLATTENED, _TOTALS = 8, 32, 4
_FRAGMENTS = (1, 1), (2, 1), (4, 1), (4, 2), (4, 4)
_multiply_add, _shuffled = Operation("multiply_add"), Operation("shuffled")


class Division(NamedTuple):
    """How threads divide the work."""

    fragment: tuple[int, int]  # the rows and columns of results that one has
    lanes: int
    chunks: int


@dataclass(frozen=True, slots=True)
class Partial(ir.Op):
    """The results of `whole` for each chunk of its terms."""

    whole: Node
    division: Division


class Contraction:
    """A step's operands and result in one shape. With `is_across`, a product's depth is first.

    The step's maps come before a reduction, or after a product. `refs` has the operands of the
    terms, then what else the maps load, then what they store.
    """

    def __init__(self, step: Step, is_across: bool = False) -> None:
        self.maps = [node for node in step.nodes if isinstance(node.op, ir.Map)]
        (own,) = (node for node in step.nodes if node not in self.maps)
        self._own = own
        self.node = node = own.op.whole if isinstance(own.op, Partial) else own
        self.is_product, self.is_written = isinstance(node.op, ir.Product), own in step.writes
        self.stored = [each for each in step.writes if each is not own]
        used = dict.fromkeys(itertools.chain(*(x.inputs for x in self.maps)))
        self.loads = [ref for ref in used if ref.node not in step.nodes]
        others = [x.refined(step.shape) for x in (*self.loads, *map(Node.whole, self.stored))]
        if isinstance(node.op, ir.Reduce):
            (source,), self.kind, marks = node.inputs, node.op.kind, node.op.reduced
            sizes = tuple(1 if gone else n for n, gone in zip(source.shape, marks, strict=True))
            result = node.whole(sizes).expanded(source.shape)
            refs = [result.refined(step.shape), *others] if self.maps else [result, source]
            self.operands = len(self.loads) if self.maps else 1
        else:
            self.kind, self.operands, depth = "sum", 2, node.inputs[0].shape[-1]
            shape = *step.shape, depth
            factors = [x.refined(shape) if self.maps else x for x in ir.factors_of(node)]
            result, *others = (
                x.laid(shape, (*x.strides, 0)) for x in (node.whole(step.shape), *others)
            )
            refs = [result, *factors, *others]
            if is_across:
                refs = [ref.permuted(range(-1, len(node.shape))) for ref in refs]
        (self.result, *self.refs), _ = ir.coalesce(refs)
        self.shape, strides = self.result.shape, self.result.strides
        self.kept = [dim for dim, stride in enumerate(strides) if stride]
        self.reduced = [dim for dim, stride in enumerate(strides) if not stride]

    def division(
        self, multiprocessors: int, threads: int, rows: int | None = None, splits: bool = True
    ) -> Division:
        """The quickest by a rough model. A tile has so many `rows` of the first dimension."""
        shape = [*map(hint, self.shape)] if rows is None else [rows, *self.shape[1:]]
        dims = *[None, None, *self.kept][-2:], [None, *self._outer_first()][-1]
        strides = tuple(
            tuple(
                0 if dim is None else abs(hint(x.strides[dim])) * x.dtype.itemsize for dim in dims
            )
            for x in self._in_the_sum
        )
        kept, terms = (tuple(shape[dim] for dim in each) for each in (self.kept, self.reduced))
        after = sum(_cost(node) for node in self.maps) * self.is_product
        room = multiprocessors, threads, rows is not None, splits and rows is None
        return _quickest((1, 1, *kept), math.prod(terms), strides, self.is_product, after, *room)

    @property
    def _in_the_sum(self) -> list[Ref]:
        return self.refs[:2] if self.is_product else self.refs

    def _outer_first(self) -> list[int]:
        return sorted(self.reduced, key=lambda dim: -abs(hint(self.refs[0].strides[dim])))

    def write(self, loop: GpuLoop, division: Division, adds: bool = False) -> None:
        """Have the loop store the results, or add them to those that are there."""
        (height, width), lanes, chunks = division
        loop.is_in_place = False
        shape, kept = self.shape, self.kept
        # In a tile the rows stay outermost, since their number changes.
        reduced = sorted(self._outer_first(), key=lambda dim: bool(dim or not loop.tile))
        steps = dict(zip(kept[::-1], (width, height), strict=False))
        extents = {d: loop.size(shape[d]) if d else loop.extent(shape[d]) for d in kept}
        sizes = [-(-(shape[d] if d else loop.most(shape[d])) // steps.get(d, 1)) for d in kept]
        count: Expression = loop.size(math.prod(sizes[1:])) if sizes[1:] else cast(1, INDEX)
        if kept:
            step = steps.get(kept[0], 1)
            count = loop.let(count * ((extents[kept[0]] + (step - 1)) / step))
        items = count * lanes * loop.size(chunks) if chunks > 1 else count * lanes
        most = math.prod(sizes) * lanes * chunks
        if lanes > 1:  # whole warps take part in a shuffle
            items, most = (items + (WARP - 1)) / WARP * WARP, most + -most % WARP
        with loop.shared_out(loop.let(items), most) as item:
            result, lane = loop.let(item / lanes), loop.let(item % lanes)
            chunk: Expression = cast(0, INDEX)
            is_wanted: Expression = cast(True, dtypes.bool_)
            if chunks > 1:
                chunk = loop.let(result / count)
                is_wanted = chunk < loop.size(chunks)
                loop.assign(result, result - chunk * count)
            elif lanes > 1:
                is_wanted = loop.let(result < count)
                loop.assign(result, minimum(result, count - 1))
            digits = dict(zip(kept, loop.digits(result, sizes), strict=True))
            places = []  # of each result: its positions, and whether it exists
            for row, column in itertools.product(range(height), range(width)):
                spot, exists = digits.copy(), is_wanted & (lane == 0)
                if height > 1:
                    spot[kept[-2]] = digits[kept[-2]] * height + row
                if column:  # neighbouring threads have neighbouring columns
                    spot[kept[-1]] = digits[kept[-1]] + loop.size(sizes[-1]) * column
                for dim in kept[-2:-1] * (row > 0) + kept[-1:] * (column > 0):
                    exists &= spot[dim] < extents[dim]
                    spot[dim] = loop.let(minimum(spot[dim], extents[dim] - 1))
                places.append(([spot[dim] for dim in kept], exists))
            totals = self._sums(loop, division, reduced, places, (chunk, lane, is_wanted))
            written = self.result._replace(node=self._own, dtype=self._own.dtype)
            targets: list[Expression] = [*loop.targets_of(written)] if self.is_written else []
            if chunks > 1:
                targets = [targets[0] + chunk * loop.parameter(self.node.numel)]
            after = self.refs[2:] if self.is_product else []
            loads = [(ref, loop.start_of(ref)) for ref in after[: len(self.loads)]]
            stores = [(ref, loop.targets_of(ref)) for ref in after[len(self.loads) :]]
            for (positions, exists), value in zip(places, totals, strict=True):
                at = functools.partial(self._offset, loop, positions)
                with loop.when(exists):
                    for element in (each[at(written)] for each in targets):
                        loop.assign(element, element + value if adds else value)
                    loaded: list[Expression] = [loop.let(start[at(x)]) for x, start in loads]
                    made = self._mapped(loop, loaded, product=value) if after else []
                    for (ref, starts), each in zip(stores, made, strict=True):
                        for start in starts:
                            loop.assign(start[at(ref)], each)

    def _offset(self, loop: GpuLoop, positions: list[Expression], ref: Ref) -> Expression:
        return loop.offset(positions, [ref.strides[dim] for dim in self.kept])

    def _sums(
        self,
        loop: GpuLoop,
        division: Division,
        reduced: list[int],
        places: list[tuple[list[Expression], Expression]],
        thread: tuple[Expression, Expression, Expression],
    ) -> list[Expression]:
        """The loop over a thread's terms, and the exchange with the other lanes."""
        ((_, width), lanes, chunks), (chunk, lane, is_wanted) = division, thread
        wide, count = dtypes.for_arithmetic(self.node.dtype), self.operands
        starts = []  # of each operand, for each result
        for number, ref in enumerate(self._in_the_sum):
            strides = [ref.strides[dim] for dim in self.kept]
            bases = [loop.start_of(ref)] if number < count else loop.targets_of(ref)
            by_row, by_column = (bool(hint(x)) for x in [1, 1, *strides][-2:])
            keys = [(at // width * by_row, at % width * by_column) for at in range(len(places))]
            made = {
                key: [loop.let(base + loop.offset(positions, strides)) for base in bases]
                for key, (positions, _) in dict(zip(keys[::-1], places[::-1], strict=True)).items()
            }
            starts.append([made[key] for key in keys])
        totals = [loop.let(identity_of(self.kind, wide), wide) for _ in places]
        # A long sum takes turns among several totals, which rounds less.
        is_long = self.kind == "sum" and not self.is_product and wide._differentiable
        others = [loop.let(0, wide) for _ in range((_TOTALS - 1) * is_long)]
        sizes = [self.shape[dim] for dim in reduced]
        terms, first = math.prod(sizes), lane if chunks == 1 else chunk * lanes + lane
        is_by_rows = loop.tile is not None and reduced[:1] == [0] and not is_same(loop.tile.rows, 1)
        is_even = not (is_by_rows or loop.is_generic or is_symbolic(terms) or terms % lanes)
        if is_even and chunks == 1 and (self.is_product or not self.stored):
            is_short = terms // lanes * max(len(places) // 4, 1) <= _MOST_FLATTENED
            turns = loop.loop(terms // lanes, hint=Hint.FLATTENED if is_short else Hint.UNROLLED)
        else:
            is_even, stop = False, loop.extent(terms) if is_by_rows else loop.size(terms)
            stride = loop.size(chunks) * lanes if chunks > 1 else cast(lanes, INDEX)
            turns = loop.loop(loop.let(select(is_wanted, stop, 0)), first, stride, Hint.UNROLLED)
        with turns as turn:
            digits = loop.digits(turn * lanes + lane if is_even else turn, sizes)
            steps = ([x.strides[dim] for dim in reduced] for x in self._in_the_sum)
            offsets = [loop.offset(digits, each) for each in steps]
            loaded = {
                pointer.name: loop.let(pointer[at])
                for each, at in zip(starts[:count], offsets, strict=False)
                for pointer in {x.name: x for (x,) in each}.values()
            }
            for number, total in enumerate(totals):
                values: list[Expression] = [loaded[x[number][0].name] for x in starts[:count]]
                if self.maps and not self.is_product:
                    *stored, term = self._mapped(loop, values, self.node.inputs[0].node)
                    for value, each, at in zip(
                        stored, starts[count:], offsets[count:], strict=True
                    ):
                        for pointer in each[number]:
                            loop.assign(pointer[at], value)
                    values = [term]
                factors = [cast(each, wide) for each in values]
                latest = loop.let(_combined(self.kind, total, *factors))
                for variable, value in itertools.pairwise([total, *others, latest]):
                    loop.assign(variable, value)
        for other in others:
            loop.assign(totals[0], totals[0] + other)
        for distance, total in itertools.product(range(lanes.bit_length() - 1), totals):
            other = loop.let(_shuffled(total, cast(1 << distance, INDEX)))
            loop.assign(total, _combined(self.kind, total, other))
        return [*totals]

    def _mapped(
        self,
        loop: GpuLoop,
        loaded: list[Expression],
        *wanted: Node,
        product: Expression | None = None,
    ) -> list[Expression]:
        """What the fused maps store, and then the `wanted` values."""
        values = dict[Ref | Node, Expression](zip(self.loads, loaded, strict=True))
        if product is not None:
            values[self.node] = cast(product, self.node.dtype)
        step = Step(self.maps, (), 0, [], [*self.stored, *wanted])
        return evaluate_fused(loop, step, [each.inputs for each in self.maps], values)


def _combined(kind: str, total: Expression, *factors: Expression) -> Expression:
    if len(factors) == 1:
        return ir.COMBINE[kind](total, *factors)
    is_integer = isinstance(total.type, dtypes.dtype) and total.type._kind == "i"
    return total + factors[0] * factors[1] if is_integer else _multiply_add(*factors, total)


def _cost(node: Node) -> int:
    formula = ir.formula_of(node)
    return 25 if formula and formula.is_costly else 3


def _lines(threads: int, stride: int) -> int:
    return min(threads, -(-threads * stride // _LINE)) if stride else 1


@functools.lru_cache(4096)
def _quickest(
    kept: Shape,
    terms: int,
    strides: tuple[Shape, ...],
    is_product: bool,
    after: int,
    multiprocessors: int,
    threads: int,
    is_tile: bool,
    splits: bool,
) -> Division:
    """`strides` has each operand's in bytes: by row, by column and by term. Two ones precede
    the `kept` sizes. Each result takes so many instructions `after` its sum.
    """

    def cycles(division: Division) -> float:
        (height, width), lanes, chunks = division
        across = -(-kept[-1] // width)
        items = math.prod(kept[:-2]) * -(-kept[-2] // height) * across * lanes * chunks
        turns, results = -(-terms // (lanes * chunks)), height * width
        if not is_tile and turns > (tuning.GPU_MAX_DEPTH if is_product else tuning.GPU_MAX_TERMS):
            return turns * 2.0**60  # which loses to all that round less
        loads = lines = 0.0
        columns = min(across, WARP // lanes)
        for by_row, by_column, by_term in strides:
            count: float = (height if by_row else 1) * (width if by_column else 1)
            count /= 3 if is_tile and lanes == 1 and by_term == 4 and not by_column else 1
            spread = _lines(columns, by_column) * _lines(WARP // lanes // columns, by_row * height)
            loads, lines = loads + count, lines + count * spread * _lines(lanes, by_term)
        shuffles = results * (lanes.bit_length() - 1)
        instructions = turns * (results + loads) + 2 * shuffles + (12 + after) * results + 30
        warps = -(-items // (WARP * multiprocessors))
        latency = tuning.GPU_NEAR * 3 if is_tile else tuning.GPU_FAR
        alone = 2 * instructions + latency * -(-turns // _UNROLLED) + 25 * shuffles / results
        busy = warps * max(instructions / 4, turns * lines + shuffles)
        second = tuning.GPU_LAUNCH + chunks * math.prod(kept) / multiprocessors / 4
        return math.hypot(busy, alone * -(-warps * WARP // threads)) + second * (chunks > 1)

    options = itertools.product(
        _FRAGMENTS if is_product and len(kept) > 3 else _FRAGMENTS[:1],
        [2**power for power in range(WARP.bit_length())],
        [2**power for power in range(max(terms.bit_length() - 3, 1) if splits else 1)],
    )
    return min(itertools.starmap(Division, options), key=cycles)
