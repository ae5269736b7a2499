"""Generates copies that transpose, as loops around the library's `rl_pack`.

    y[b][j][i] = x[b][i][j]   ->   for b: for each few j: for each 16 i: rl_pack(...)

That turns whole squares in its registers, where a plain loop would move one element at a time.
"""

from __future__ import annotations

from typing import cast

from rushlight._backends import tuning
from rushlight._backends.cpu.loops import CpuKernel
from rushlight._backends.native.products import matrix_function
from rushlight._compiler import ir
from rushlight._compiler.ir import Ref
from rushlight._compiler.ir.kernel import Do
from rushlight._compiler.passes.regions import FLOATS
from rushlight._core.scalars import Operation, minimum
from rushlight._core.symbolic import at_least, hint, is_same

_pack_columns = Operation("pack_columns")
_COLUMNS = 16  # a whole number of any CPU's vectors


def as_transposition(source: Ref, target: Ref) -> tuple[Ref, Ref] | None:
    """The same copy, if in its last two dimensions the source runs down and the target across."""
    is_plain = source.dtype is target.dtype and source.dtype in FLOATS and not target.repeats
    if not is_plain or hint(source.distinct) < tuning.MIN_PACKED_COPY:
        return None
    (source, target), _ = ir.coalesce([source, target])
    downs, acrosses = ([is_same(step, 1) for step in ref.strides] for ref in (source, target))
    if True not in downs or True not in acrosses:
        return None
    pair = downs.index(True), acrosses.index(True)
    if pair[0] == pair[1] or not all(at_least(source.shape[dim], _COLUMNS) for dim in pair):
        return None
    order = [*(dim for dim in range(len(downs)) if dim not in pair), *pair]
    return source.permuted(order), target.permuted(order)


def transposed_copy(kernel: CpuKernel, source: Ref, target: Ref) -> None:
    """The last columns may overlap those before them."""
    (*batch, depth, columns), tall = source.shape, tuning.PACKED_COPY_DEPTH
    read, written = kernel.pointer(source), kernel.pointer(target)
    pack = kernel.parameter(cast(int, matrix_function("rl_pack", source.dtype.itemsize)))
    steps = kernel.stride(target.strides[-2]), kernel.stride(source.strides[-1])
    kernel.work = 3 * source.distinct
    with (
        kernel.loops([*batch, (depth + tall - 1) // tall], is_outer=True) as (*outer, block),
        kernel.loop(kernel.outer_size(columns), step=_COLUMNS) as column,
    ):
        corner = [*outer, block * tall, minimum(column, kernel.outer_size(columns) - _COLUMNS)]
        rows = kernel.let(minimum(kernel.outer_size(depth) - block * tall, tall))
        to, start = (
            x + kernel.offset(corner, y.strides) for x, y in ((written, target), (read, source))
        )
        kernel.add(Do(_pack_columns(pack, to, steps[0], start, steps[1], rows, _COLUMNS)))
