"""Generates the kernels that only tiles have: products, sums over rows, loads and exports.

    Load(x), of x[rows, 3]  ->  tile[j][row - start] = x[row][j], for each j and row

A tile has its rows in the vector lanes. `start` and `stop` are its rows, which may not fill them.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

from rushlight._backends.cpu.loops import START, STOP, CpuKernel, KernelCache
from rushlight._backends.native.launch import LOCAL, Launch, Location
from rushlight._backends.native.products import even_block, matrix_function
from rushlight._backends.tuning import TILE_ACCUMULATORS
from rushlight._compiler.ir import Node, Ref
from rushlight._compiler.ir.kernel import Do, Hint, place_of
from rushlight._compiler.passes.regions import (
    FLOATS,
    Accumulate,
    Export,
    LaneProduct,
    Load,
    Region,
    TileProduct,
)
from rushlight._core.scalars import Expression, Operation, Pointer, Vector, cast

_clear = Operation("clear")  # of a pointer and a number of bytes
_hold = Operation("hold")  # keeps a vector in a register


def _blocks(kernel: CpuKernel, size: int, block: int) -> Iterator[tuple[Expression, int]]:
    """Cover `size` with whole blocks in a loop, and the rest with one smaller block."""
    whole = size - size % block
    for first, end, step in ((0, whole, block), (whole, size, size - whole)):
        if first < end:
            with kernel.loop(end, first, step, Hint.ROLLED) as position:
                yield position, step


def _clear_spare_lanes(kernel: CpuKernel, ref: Ref, pointer: Expression) -> None:
    """Zero the padding of a short tile, since what was computed from it must not reach a sum."""
    lanes, rows = ref.shape[-1], STOP - START
    with kernel.when(rows < lanes), kernel.loops(ref.shape[:-1], hint=Hint.ROLLED) as positions:
        first = cast(pointer, Pointer(ref.dtype)) + kernel.offset(positions, ref.strides) + rows
        kernel.add(Do(_clear(first, (lanes - rows) * ref.dtype.itemsize)))


def _accumulate(
    kernel: CpuKernel, node: Node, strides: Sequence[int], total: Location, vector_bytes: int
) -> None:
    first = node.inputs[0]
    vector, per_vector = Vector(first.dtype), vector_bytes // first.dtype.itemsize
    vectors = first.shape[-1] // per_vector
    pointers = [kernel.pointer(ref, vector) for ref in node.inputs]
    sums = kernel.pointer(total, vector)
    for ref, pointer in zip(node.inputs, pointers, strict=True):
        _clear_spare_lanes(kernel, ref, pointer)
    kernel.fuses_multiply_add = True
    if len(node.inputs) == 1:
        with kernel.loops(first.shape[:-1], hint=Hint.ROLLED) as positions:
            at = kernel.offset(positions, [stride // per_vector for stride in first.strides])
            terms = [pointers[0][at + each] for each in range(vectors)]
            held = sums[kernel.offset(positions, strides)]
            kernel.assign(held, held + sum(terms[1:], terms[0]))
        return

    def held_vector(side: int, row: Expression, at: Expression) -> Expression:
        value = kernel.let(pointers[side][row * (node.inputs[side].strides[0] // per_vector) + at])
        kernel.add(Do(_hold(value)))
        return value

    rows, columns = (ref.shape[0] for ref in node.inputs)
    widest = even_block(columns, 3)
    for row, tall in _blocks(kernel, rows, even_block(rows, min(TILE_ACCUMULATORS // widest, 6))):
        for column, wide in _blocks(kernel, columns, widest):
            corner = kernel.let(sums + row * columns + column)
            cells = list(itertools.product(range(tall), range(wide)))
            block = {(i, j): kernel.let(corner[i * columns + j]) for i, j in cells}
            with kernel.loop(vectors, hint=Hint.ROLLED) as at:
                right = [held_vector(1, column + j, at) for j in range(wide)]
                for i in range(tall):
                    left = held_vector(0, row + i, at)
                    for j in range(wide):
                        kernel.assign(block[i, j], block[i, j] + left * right[j])
            for i, j in cells:
                kernel.assign(corner[i * columns + j], block[i, j])


def _lane_product(kernel: CpuKernel, node: Node, vector_bytes: int) -> None:
    """All sizes are parameters, so that one kernel serves every such product of a tile."""
    vector, per_vector = Vector(node.dtype), vector_bytes // node.dtype.itemsize
    (*batch, rows, depth, lanes), columns = node.inputs[0].shape, node.inputs[1].shape[-2]
    refs = *node.inputs, node.whole((*batch, rows, columns, lanes))
    pointers = [kernel.pointer(ref, vector) for ref in refs]
    steps = [[kernel.parameter(x // per_vector) for x in (0, *ref.strides)[-4:-1]] for ref in refs]
    count, rows_, columns_, depth_ = map(kernel.parameter, (math.prod(batch), rows, columns, depth))
    kernel.fuses_multiply_add, vectors = True, range(lanes // per_vector)

    def start(side: int, *positions: Expression) -> Expression:
        terms = (at * step for at, step in zip(positions, steps[side], strict=True))
        return kernel.let(sum(terms, pointers[side]))

    with kernel.loop(count) as matrix, kernel.loop(rows_) as row, kernel.loop(columns_) as column:
        left, right = (
            start(0, matrix, row, kernel.size(0)),
            start(1, matrix, kernel.size(0), column),
        )
        totals = [kernel.let(left[at] * right[at]) for at in vectors]
        with kernel.loop(depth_, 1, hint=Hint.ROLLED) as term:
            left, right = start(0, matrix, row, term), start(1, matrix, term, column)
            for at in vectors:
                kernel.assign(totals[at], totals[at] + left[at] * right[at])
        result = start(2, matrix, row, column)
        for at in vectors:
            kernel.assign(result[at], totals[at])


def _load(kernel: CpuKernel, node: Node) -> None:
    (ref,) = node.inputs
    source, tile = kernel.pointer(ref), kernel.pointer(node.whole())
    rows = STOP - START
    with kernel.when(rows < node.shape[-1]):
        kernel.add(Do(_clear(tile, node.nbytes)))
    with kernel.loops(ref.shape[1:]) as at, kernel.loop(STOP, START, 1, Hint.INDEPENDENT) as row:
        there = tile[kernel.offset([*at, row - START], node.whole().strides)]
        kernel.assign(there, source[kernel.offset([row, *at], ref.strides)])


def _export(kernel: CpuKernel, ref: Ref, array: Node) -> None:
    tile, whole = kernel.pointer(ref), kernel.pointer(array.whole())
    width, lanes = ref.shape
    with kernel.loop(STOP, START) as row, kernel.loop(width, hint=Hint.ROLLED) as at:
        kernel.assign(whole[row * width + at], tile[at * lanes + row - START])


def tile_launch(node: Node, region: Region, cache: KernelCache, vector_bytes: int) -> Launch:
    """The call for a node that only tiles have: of a library kernel, wherever one fits."""
    op, inputs, lanes = node.op, node.inputs, region.lanes
    first, locations = inputs[0], cache.locations

    def library(name: str, operands: Sequence[Ref | Location], *sizes: int) -> Launch:
        places = [place_of(x, locations) if isinstance(x, Ref) else x for x in operands]
        words = [word for place in places for word in place]
        return Launch(matrix_function(name, node.dtype.itemsize), [*words, *sizes])

    match op:
        case TileProduct():
            (depth, columns), (down, across) = first.shape, first.strides
            sizes: Sequence[int] = columns, lanes, depth, across, down, inputs[1].strides[-2]
            matrices = node.shape[0] // columns, inputs[1].strides[0]
            return library("rl_tile_product", [*inputs, node.whole()], *sizes, *matrices)
        case LaneProduct():
            multiply = lambda kernel: _lane_product(kernel, node, vector_bytes)
            return cache.launch(op, [*inputs, node.whole()], False, multiply)
        case Accumulate(total, is_first, is_spread, strides):
            place = Location(LOCAL, region.totals[total])
            if not is_spread:
                sizes = *node.shape, not is_first, first.strides[0], 1, inputs[1].strides[0]
                return library("rl_tile_accumulate", [*inputs, place], *sizes)
            write = lambda kernel: _accumulate(kernel, node, strides, place, vector_bytes)
            return cache.launch((Accumulate, strides), [*inputs, place], False, write)
        case Load(choices, wraps):
            if node.dtype in FLOATS and first.strides[1:] in ((1,), ()):
                picks, layout = inputs[-1], (node.numel // lanes, lanes, first.strides[0])
                picking = choices, picks.strides[0], wraps
                return library("rl_load_rows", [first, node.whole(), picks], *layout, *picking)
            return cache.launch(op, [first, node.whole()], False, lambda x: _load(x, node))
        case Export(whole):
            if node.dtype in FLOATS:
                return library("rl_store_rows", [whole.whole(), first, first], *first.shape)
            write = lambda kernel: _export(kernel, first, whole)
            return cache.launch(Export, [first, whole.whole()], False, write)
    raise AssertionError(op)
