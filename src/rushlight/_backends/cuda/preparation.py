"""Rewrites a program's products and scatters into the forms that a GPU's loops run well.

x @ w.T             ->  t = copy(w.T); x @ t, so that neighbouring threads read neighbours
a large product     ->  Gemm(x, w), for cuBLAS
scatter(base, ...)  ->  b = copy(base); scatter(b, ...), in place and in a later launch
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rushlight._backends import tuning
from rushlight._compiler import ir
from rushlight._compiler.ir import Node, Ref
from rushlight._compiler.ir.builder import Builder
from rushlight._compiler.passes.row_blocks import keeps_to_rows
from rushlight._core.symbolic import at_least, hint, is_same

_MIN_REUSE = 8  # rows that must read a matrix for its transposed copy to pay


@dataclass(frozen=True, slots=True)
class Gemm(ir.Op):
    """A product by cuBLAS. Half precision is multiplied as it is, and summed in float32."""


def is_for_cublas(operands: Sequence[Ref], least: int) -> bool:
    left, right = operands
    sides = sorted(map(hint, (*left.shape[-2:], right.shape[-1])))
    batch = hint(math.prod(left.shape[:-2]))
    fits = left.dtype._differentiable and max(sides[2], batch) < 2**31
    return (
        fits and batch * math.prod(sides) >= least and sides[0] * sides[1] > tuning.MIN_CUBLAS_FACE
    )


def matrices_of(ref: Ref) -> tuple[bool, int, int] | None:
    """Whether cuBLAS must transpose them, and the strides between rows and between matrices."""
    (stack,), _ = ir.coalesce([ref.laid(ref.shape[:-2], ref.strides[:-2])])
    if len(stack.shape) > 1 or not all(at_least(each, 0) for each in ref.strides):
        return None
    for is_transposed, (outer, inner) in enumerate(((-2, -1), (-1, -2))):
        leading = ref.strides[outer]
        is_dense = is_same(ref.strides[inner], 1) and at_least(leading, ref.shape[inner])
        if is_dense and hint(leading) < 2**31:
            return bool(is_transposed), leading, sum(stack.strides)
    return None


def is_local(node: Node, rows: int) -> bool:
    """Whether each row of a scatter or of an assembly writes only to the same row of the result."""
    op = node.op
    assert isinstance(op, (ir.Scatter, ir.Assemble))
    targets, axes = ([op.target], op.axes) if isinstance(op, ir.Scatter) else (op.targets, ())
    return all(keeps_to_rows(x._replace(node=node), rows, axes) for x in targets)


def prepared(program: ir.Program, is_replayed: bool) -> list[Node]:
    """The nodes of the program, which are changed in place, and the new ones that they read.

    A CUDA graph holds the addresses that cuBLAS is given. So if the program `is_replayed`, what
    cuBLAS reads and writes never lies in a result's memory, which is new on each run.
    """
    builder, uses = Builder(), Counter(x.node for node in program.nodes for x in node.inputs)
    moving = set(program.results)
    for node in reversed(program.nodes):
        if node in moving and (base := ir.base_of(node)):
            moving.add(base.node)
    uses.update(program.results)
    patches = program.partial_writes
    least = tuning.MIN_CUBLAS if is_replayed else tuning.MIN_EAGER_CUBLAS
    for node in program.nodes:
        builder.label = node.label
        if isinstance(node.op, ir.Product) and is_for_cublas(node.inputs, least):
            node.op = Gemm()
        if isinstance(node.op, Gemm):
            _gemm(builder, node, moving if is_replayed else set())
        elif isinstance(node.op, ir.Product):
            _product(builder, node)
        elif isinstance(node.op, ir.Scatter) and node not in patches:
            base, shape = node.inputs[0], node.inputs[1].shape
            is_own = base.is_whole and uses[base.node] == 1 and bool(base.node.inputs)
            if not (is_own or (shape and is_local(node, shape[0]))):
                node.inputs[0] = builder.copy(base, shared=False).whole()
        builder.nodes.append(node)
    return builder.nodes


def _gemm(builder: Builder, node: Node, moving: set[Node]) -> None:
    for at, ref in enumerate(node.inputs):
        if matrices_of(ref) is None:
            node.inputs[at] = builder.copy(ref).whole(ref.shape)
        elif ref.node in moving and not isinstance(ref.node.op, ir.Argument):
            node.inputs[at] = ref._replace(node=builder.copy(ref.node.whole()))
    if node in moving:
        made = builder.append(node.op, node.inputs, node.shape, node.dtype)
        node.op, node.inputs = ir.Map(ir.COPY, node.dtype), [made.whole()]


def _product(builder: Builder, node: Node) -> None:
    left, right = node.inputs
    rows, depth, columns = map(hint, (*left.shape[-2:], right.shape[-1]))
    is_across = columns > 1 and abs(hint(right.strides[-1])) > 1
    is_long = depth > 8 * max(rows, columns)  # then the lanes of a warp run along the depth
    if is_across and rows >= _MIN_REUSE and not is_long:
        sizes = zip(right.shape, right.strides, strict=True)
        distinct = right.laid([n if stride else 1 for n, stride in sizes], right.strides)
        node.inputs[1] = builder.copy(distinct).whole(distinct.shape).expanded(right.shape)
