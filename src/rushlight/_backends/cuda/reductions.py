"""Splits reductions and small matrix products into stages, and leaves large products to cuBLAS.

sum(x[65536])  ->  a[2048] = partial sums of x; b[64] = partial sums of a; sum(b)
"""

from __future__ import annotations

import math

from rushlight._backends.cuda.kernels import PartialReduce
from rushlight._backends.tuning import GPU_MAX_TERMS, GPU_THREADS, GPU_UNSPLIT_TERMS, MIN_CUBLAS
from rushlight._compiler import ir
from rushlight._compiler.ir import Node, Ref
from rushlight._compiler.ir.builder import Builder
from rushlight._core import dtypes
from rushlight._core.devices import device
from rushlight._core.spec import make_spec
from rushlight._core.symbolic import hint
from rushlight._primitives import matmul

_WARP = 32  # threads


def is_for_cublas(multiplications: int, dtype: dtypes.dtype) -> bool:
    return hint(multiplications) >= MIN_CUBLAS and dtype._differentiable


def split_reductions(program: ir.Program, home: device) -> list[Node]:
    """The nodes of the program, which are changed in place, and the new ones that they read."""
    builder = Builder()
    for node in program.nodes:
        builder.label = node.label
        if isinstance(node.op, ir.Reduce):
            _reduction(builder, node, node.op)
        elif isinstance(node.op, ir.Product):
            _product(builder, node, home)
        builder.nodes.append(node)
    return builder.nodes


def _reduction(builder: Builder, node: Node, op: ir.Reduce) -> None:
    (ref,), marks = node.inputs, op.reduced
    kept = [dim for dim, is_reduced in enumerate(marks) if not is_reduced]
    reduced = [dim for dim, is_reduced in enumerate(marks) if is_reduced]
    reduced.sort(key=lambda dim: -abs(hint(ref.strides[dim])))
    _split(builder, node, op.kind, [ref.permuted([*kept, *reduced])], len(kept))


def _product(builder: Builder, node: Node, home: device) -> None:
    left, right = node.inputs
    *batch, rows, depth = left.shape
    if is_for_cublas(node.numel * depth, node.dtype) and left.runs_forward and right.runs_forward:
        specs = tuple(make_spec(ref.shape, ref.dtype, home, ref.strides) for ref in node.inputs)
        node.op = ir.Eager(matmul.matmul.plan(specs), (..., ...))
        return
    if abs(right.strides[-1]) > 1 and right.shape[-1] > 1 and hint(rows) >= 8 * _WARP:
        right = builder.copy(right).whole(right.shape)  # so that neighbours read neighbours
    shape = (*batch, rows, right.shape[-1], depth)
    factors = [
        left.laid(shape, (*left.strides[:-1], 0, left.strides[-1])),
        right.laid(shape, (*right.strides[:-2], 0, right.strides[-1], right.strides[-2])),
    ]
    _split(builder, node, "sum", factors, len(shape) - 1)


def _split(builder: Builder, node: Node, kind: str, refs: list[Ref], kept: int) -> None:
    """Make `node` the last of as many stages as it takes to fill the GPU."""
    while True:
        refs, is_kept = ir.coalesce(refs, [dim < kept for dim in range(len(refs[0].shape))])
        kept = sum(is_kept)
        count = math.prod(refs[0].shape[kept:])
        terms = hint(count)
        runs_along = terms > 1 and all(abs(ref.strides[-1]) == 1 for ref in refs)
        filling = min(GPU_THREADS // hint(node.numel), terms // _WARP)
        # Where the terms lie side by side, a warp shares them, and so reads whole lines.
        fewest = max(-(-terms // GPU_MAX_TERMS), _WARP * runs_along)
        chunks = 1 if terms <= GPU_UNSPLIT_TERMS else max(filling, fewest)
        # Every chunk of an extreme needs a term. The comparison guards a symbolic count.
        chunks = chunks if kind == "sum" or chunks <= count else 1
        op = PartialReduce(kind, kept, chunks, runs_along)
        if chunks == 1:
            node.op, node.inputs = op, refs
            return
        shape = (node.numel, chunks) if runs_along else (chunks, node.numel)
        partial = builder.append(op, refs, shape, dtypes.for_arithmetic(node.dtype)).whole()
        refs, kept = [partial if runs_along else partial.permuted((1, 0))], 1
