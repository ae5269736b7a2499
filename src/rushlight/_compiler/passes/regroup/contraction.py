"""Sums an outer product without making it, as the norms of per-sample gradients allow.

n = sum((a[:, None] * b[None, :]) ** 2)   ->   n = sum(a ** 2) * sum(b ** 2)
"""

from __future__ import annotations

import functools
import itertools
import math

import numpy as np

from rushlight._compiler import ir, tuning
from rushlight._compiler.ir import Node, Ref
from rushlight._compiler.passes.regroup.rewriting import Rewriter
from rushlight._core import dtypes, geometry
from rushlight._core.geometry import Shape
from rushlight._core.symbolic import hint, quotient
from rushlight._primitives import pointwise

_MAX_BATCH_DIMS = 4  # that the product kernels take


def contracted(program: ir.Program) -> ir.Program:
    outers: dict[Node, list[Ref]] = {}
    sums = {}
    for node in program.nodes:
        if factors := _as_outer_product(node, outers):
            outers[node] = factors
        elif any(ref.node in outers for ref in node.inputs) and (found := _as_sum(node, outers)):
            sums[node] = found
    if not sums:
        return program
    builder, values = _Contraction(), dict[Node, Ref]()
    for node in program.nodes:
        if node in sums:
            factors, reduced = sums[node]
            refs = [builder.cast(builder.window(values[x.node], x), node.dtype) for x in factors]
            values[node] = builder.contract(refs, reduced)
        else:
            values[node] = builder.repeat(node, values)
    return builder.program_like(program, values.__getitem__)


def _varying(ref: Ref) -> frozenset[int]:
    return frozenset(dim for dim, n in enumerate(ref.shape) if n > 1 and ref.strides[dim])


def _split(shape: Shape, ref: Ref) -> list[Shape]:
    """For each dimension, its parts, so that none runs over the end of one of the node's."""
    edges = geometry.dense_strides(ref.node.shape)
    parts = []
    for size, stride in zip(shape, ref.strides, strict=True):
        inside = [e for e in edges if 0 < hint(stride) < hint(e) < hint(stride * size)]
        cuts = [size]
        for cut in (quotient(edge, stride) for edge in inside):
            cuts += [cut] if cut and quotient(cuts[-1], cut) else []
        parts.append(tuple(a // b for a, b in itertools.pairwise([*cuts, 1])))
    return parts


def _factors(refs: list[Ref], outers: dict[Node, list[Ref]]) -> tuple[list[Ref], list[Shape]]:
    """The factors of a product of references, in a shape that splits each dimension into parts."""
    shape = refs[0].shape
    parts: list[Shape] = [(size,) for size in shape]
    for ref in refs:
        if ref.node in outers and all(len(part) == 1 for part in parts):
            parts = _split(
                shape, ref._replace(node=Node(ir.Op(), [], outers[ref.node][0].shape, ref.dtype))
            )
    fine, factors = sum(parts, ()), []
    for ref in (each.refined(fine) for each in refs):
        is_plain = ref.dtype is ref.node.dtype and ref.runs_forward
        inner = outers.get(ref.node, []) if is_plain else []
        seen = [ir.compose(each, ref.offset, ref.shape, ref.strides) for each in inner]
        factors += [each for each in seen if each] if seen and all(seen) else [ref]
    return factors, parts


def _are_small(factors: list[Ref]) -> bool:
    numel = hint(math.prod(factors[0].shape))
    is_outer = all(tuning.OUTER_MIN_GROWTH * hint(each.distinct) <= numel for each in factors)
    return (
        is_outer and numel >= tuning.OUTER_MIN_ELEMENTS and len(factors) <= tuning.OUTER_MAX_FACTORS
    )


def _as_outer_product(node: Node, outers: dict[Node, list[Ref]]) -> list[Ref] | None:
    op, inputs = node.op, node.inputs
    if not isinstance(op, ir.Map) or not node.dtype.is_floating_point or node.dtype.itemsize < 4:
        return None
    kinds = {op.dtype, *(ref.dtype for ref in inputs)}
    widens = node.dtype is dtypes.float64 and kinds == {dtypes.float32, dtypes.float64}
    if kinds != {node.dtype} and not (widens and op.formula is ir.COPY):
        return None
    if op.formula not in (pointwise.mul.formula, pointwise.square.formula, ir.COPY):
        return None
    if hint(node.numel) < tuning.OUTER_MIN_ELEMENTS:
        return None
    factors, _ = _factors(inputs * 2 if op.formula is pointwise.square.formula else inputs, outers)
    return factors if _are_small(factors) and len(factors) > 1 else None


def _as_sum(node: Node, outers: dict[Node, list[Ref]]) -> tuple[list[Ref], list[bool]] | None:
    """The factors of what a node sums, and the dimensions that it sums along."""
    op, refs = node.op, node.inputs
    if isinstance(op, ir.Reduce) and op.kind == "sum" and refs[0].dtype is node.dtype:
        reduced = list(op.reduced)
    elif isinstance(op, ir.Product) and 1 in node.shape[-2:]:
        refs = ir.factors_of(node)
        reduced = [False] * len(node.shape) + [True]
    else:
        return None
    factors, parts = _factors(refs, outers)
    if not _are_small(factors) or len(sides := _sides(factors)) != 2:
        return None
    if sum(map(len, parts)) > _MAX_BATCH_DIMS + 3:
        return None
    covers = len(sides[0] | sides[1]) == sum(size > 1 for size in factors[0].shape)
    return (
        (factors, [x for x, part in zip(reduced, parts, strict=True) for _ in part])
        if covers
        else None
    )


def _sides(factors: list[Ref]) -> list[frozenset[int]]:
    """The sets of dimensions along which factors vary, without those that lie within another."""
    patterns = list(dict.fromkeys(map(_varying, factors)))
    return [each for each in patterns if not any(each < other for other in patterns)]


class _Contraction(Rewriter):
    def contract(self, factors: list[Ref], reduced: list[bool]) -> Ref:
        shape, dtype = factors[0].shape, factors[0].dtype
        sides = _sides(factors)
        if len(sides) != 2:  # a factor turned out to repeat its elements
            everything = self.shaped(self._multiplied(factors), shape)
            dims = tuple(dim for dim, gone in enumerate(reduced) if gone)
            return self.reduce("sum", everything, dims, dtype)
        shared = sorted(sides[0] & sides[1])
        sides.sort(key=lambda side: min(side.difference(shared)))
        batch, depth = ([d for d in shared if reduced[d] is gone] for gone in (False, True))
        # One side's product may underflow where the whole would not. Without a matrix product to
        # slow down, a wider dtype prevents that. Else the other side must be too small to matter.
        wide = dtype if depth else dtypes.float64
        operands, own, multiplies = [], [], []
        for side in sides:
            mine = [ref for ref in factors if _varying(ref) <= side]
            factors = [ref for ref in factors if ref not in mine]
            kept, summed = (
                [d for d in sorted(side - {*shared}) if reduced[d] is x] for x in (False, True)
            )
            order = [*batch, *depth, *kept, *summed]
            sizes = tuple(shape[dim] for dim in order)
            multiplies.append(len(mine) > 1)
            cast = [self.cast(each.permuted(order), wide) for each in mine]
            ref = self.shaped(self._multiplied(cast), sizes)
            self.label = "sum"
            ref = self.reduce("sum", ref, tuple(range(len(order) - len(summed), len(order))), wide)
            counts = [math.prod(shape[dim] for dim in dims) for dims in (batch, depth, kept)]
            operands.append(self.shaped(ref, tuple(counts[not batch :])))
            own += kept
        left, right = operands
        for other in itertools.compress((right, left), multiplies) if wide is dtype else ():
            self.require_below(other, 2.0 ** np.finfo(dtype._numpy).nmant)
        self.label = "mm"
        result = self.cast(
            self.product(left.permuted((0, 2, 1) if batch else (1, 0)), right), dtype
        )
        self.must_be_finite.append(result.node)
        made = [*batch, *own]
        result = self.shaped(result, tuple(shape[dim] for dim in made))
        return result.permuted([made.index(dim) for dim in sorted(made)])

    def _multiplied(self, factors: list[Ref]) -> Ref:
        ordered = sorted(factors, key=lambda ref: hint(ref.distinct))
        return functools.reduce(functools.partial(self.combine, pointwise.mul), ordered)
