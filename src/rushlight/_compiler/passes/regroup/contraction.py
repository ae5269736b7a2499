"""Sums an outer product without making it, as the norms of per-sample gradients allow.

n = sum((a[:, None] * b[None, :]) ** 2)   ->   n = sum(a ** 2) * sum(b ** 2)

A stack of matrix products is outer products that are summed along one more dimension, as the
gradients of sequences are. Its norms come from two small Gram matrices, which is ghost clipping.
"""

from __future__ import annotations

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from rushlight._compiler import ir, tuning
from rushlight._compiler.ir import Node, Ref
from rushlight._compiler.ir.builder import formula
from rushlight._compiler.passes.regroup.rewriting import Rewriter
from rushlight._core import dtypes, geometry, scalars
from rushlight._core.geometry import Shape
from rushlight._core.symbolic import hint, quotient
from rushlight._primitives import pointwise

_MAX_BATCH_DIMS = 4  # that the product kernels take
_IS_AT_MOST = scalars.Formula(lambda x, bound: x <= bound, 2)


class _Outer(NamedTuple):
    """The product of factors of one shape, summed along its last `hidden` dimensions."""

    factors: list[Ref]
    hidden: int = 0

    @property
    def shape(self) -> Shape:
        return self.factors[0].shape[: -self.hidden or None]


class _Sum(NamedTuple):
    factors: list[Ref]
    reduced: list[bool]
    pairs: list[frozenset[int]]  # the dimensions that each Gram matrix sums along, if there are any


def contracted(program: ir.Program) -> ir.Program:
    stacks = {x for x in program.nodes if isinstance(x.op, ir.Product) and len(x.shape) > 2}
    while (sums := _sums_in(program, stacks)) and (made := stacks & _needed(program, sums)):
        stacks -= made
    if not sums:
        return program
    builder, values = _Contraction(), dict[Node, Ref]()
    for node in program.nodes:
        if node in sums:
            factors, reduced, pairs = sums[node]
            refs = [builder.cast(builder.window(values[x.node], x), node.dtype) for x in factors]
            by_grams = pairs and builder.contract_pairs(refs, reduced, pairs)
            values[node] = by_grams or builder.contract(refs, reduced)
        else:
            values[node] = builder.repeat(node, values)
    return builder.program_like(program, values.__getitem__)


def _sums_in(program: ir.Program, stacks: set[Node]) -> dict[Node, _Sum]:
    outers, sums = dict[Node, _Outer](), dict[Node, _Sum]()
    for node in program.nodes:
        if outer := _as_outer_product(node, outers):
            outers[node] = outer
        elif any(ref.node in outers for ref in node.inputs) and (found := _as_sum(node, outers)):
            sums[node] = found
        elif node in stacks and _is_float(node) and 1 not in node.shape[-2:]:
            outers[node] = _Outer(ir.factors_of(node), 1)
    return sums


def _needed(program: ir.Program, sums: dict[Node, _Sum]) -> set[Node]:
    needed = {*program.results, *filter(ir.has_effects, program.nodes)}
    for node in reversed(program.nodes):
        if node in needed:
            needed.update(x.node for x in (sums[node].factors if node in sums else node.inputs))
    return needed


def _is_float(node: Node) -> bool:
    return node.dtype.is_floating_point and node.dtype.itemsize >= 4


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


def _factors(refs: list[Ref], outers: dict[Node, _Outer]) -> tuple[_Outer, list[Shape]]:
    """The factors of a product of references, in a shape that splits each dimension into parts."""
    shape = refs[0].shape
    parts: list[Shape] = [(size,) for size in shape]
    for ref in refs:
        if ref.node in outers and all(len(part) == 1 for part in parts):
            parts = _split(
                shape, ref._replace(node=Node(ir.Op(), [], outers[ref.node].shape, ref.dtype))
            )
    fine = sum(parts, ())
    each = [_seen_through(ref.refined(fine), outers.get(ref.node)) for ref in refs]
    hidden = [outer.factors[0].shape[len(fine) :] for outer in each]
    whole, factors = sum(hidden, fine), []
    for at, outer in enumerate(each):
        before = (0,) * sum(map(len, hidden[:at]))
        for ref in outer.factors:
            strides = *ref.strides[: len(fine)], *before, *ref.strides[len(fine) :]
            factors.append(ref.laid(whole, strides + (0,) * (len(whole) - len(strides))))
    return _Outer(factors, len(whole) - len(fine)), parts


def _seen_through(ref: Ref, outer: _Outer | None) -> _Outer:
    if outer is None or ref.dtype is not ref.node.dtype or not ref.runs_forward:
        return _Outer([ref])
    rank, factors = len(outer.shape), []
    for each in outer.factors:
        if not (seen := ir.compose(each.laid(outer.shape, each.strides[:rank]), *ref[1:4])):
            return _Outer([ref])
        factors.append(
            seen.laid(seen.shape + each.shape[rank:], seen.strides + each.strides[rank:])
        )
    return _Outer(factors, outer.hidden)


def _are_small(factors: list[Ref]) -> bool:
    numel = hint(math.prod(factors[0].shape))
    is_outer = all(tuning.OUTER_MIN_GROWTH * hint(each.distinct) <= numel for each in factors)
    return (
        is_outer and numel >= tuning.OUTER_MIN_ELEMENTS and len(factors) <= tuning.OUTER_MAX_FACTORS
    )


def _as_outer_product(node: Node, outers: dict[Node, _Outer]) -> _Outer | None:
    op, inputs = node.op, node.inputs
    if not isinstance(op, ir.Map) or not _is_float(node):
        return None
    kinds = {op.dtype, *(ref.dtype for ref in inputs)}
    widens = node.dtype is dtypes.float64 and kinds == {dtypes.float32, dtypes.float64}
    if kinds != {node.dtype} and not (widens and op.formula is ir.COPY):
        return None
    if op.formula not in (pointwise.mul.formula, pointwise.square.formula, ir.COPY):
        return None
    if hint(node.numel) < tuning.OUTER_MIN_ELEMENTS:
        return None
    outer, _ = _factors(inputs * 2 if op.formula is pointwise.square.formula else inputs, outers)
    is_outer = _are_small(outer.factors) and len(outer.factors) > 1
    return outer if is_outer and outer.hidden <= 2 else None


def _as_sum(node: Node, outers: dict[Node, _Outer]) -> _Sum | None:
    op, refs = node.op, node.inputs
    if isinstance(op, ir.Reduce) and op.kind == "sum" and refs[0].dtype is node.dtype:
        reduced = list(op.reduced)
    elif isinstance(op, ir.Product) and 1 in node.shape[-2:]:
        refs = ir.factors_of(node)
        reduced = [False] * len(node.shape) + [True]
    else:
        return None
    outer, parts = _factors(refs, outers)
    factors, sides = outer.factors, _sides(outer.factors)
    if not _are_small(factors) or len(factors[0].shape) > _MAX_BATCH_DIMS + 3:
        return None
    if len(frozenset().union(*sides)) < sum(size > 1 for size in factors[0].shape):
        return None
    reduced = [x for x, part in zip(reduced, parts, strict=True) for _ in part]
    pairs = _pairs(outer, reduced) if outer.hidden == 2 else []
    is_simple = len(sides) == 2 and outer.hidden < 2
    return _Sum(factors, reduced + [True] * outer.hidden, pairs) if pairs or is_simple else None


def _pairs(outer: _Outer, reduced: list[bool]) -> list[frozenset[int]]:
    """The rows and the columns of matrices whose squares are summed, if Gram matrices are less."""
    sides, shape = _sides(outer.factors), outer.factors[0].shape
    shared, hidden = frozenset.intersection(*sides), range(len(outer.shape), len(shape))
    pairs = list(dict.fromkeys(side.difference(shared, hidden) for side in sides))
    if len(pairs) != 2 or not all(pairs) or pairs[0] & pairs[1]:
        return []
    rows, columns = (hint(math.prod(shape[dim] for dim in dims)) for dims in pairs)
    work = hint(math.prod(shape[-2:])) * (rows + columns)
    is_less = work <= tuning.STORED_ELEMENT_COST * rows * columns
    return pairs if is_less and all(reduced[dim] for dim in pairs[0] | pairs[1]) else []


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

    def contract_pairs(
        self, factors: list[Ref], reduced: list[bool], pairs: list[frozenset[int]]
    ) -> Ref:
        """It fails where the Gram matrices' products cancel, as the original squares would not."""
        shape, dtype = factors[0].shape, factors[0].dtype
        summed = pairs[0] | pairs[1]
        left = tuple(1 if dim in summed else size for dim, size in enumerate(shape))
        terms = [ref.laid(left, ref.strides) for ref in factors if not _varying(ref) & summed]
        for dims, others in (pairs, pairs[::-1]):
            own = tuple(1 if dim in others else size for dim, size in enumerate(shape))
            mine = [ref.laid(own, ref.strides) for ref in factors if _varying(ref) & dims]
            varying = frozenset().union(*map(_varying, mine)) | dims
            own = tuple(size if dim in varying else 1 for dim, size in enumerate(own))
            marks = [dim in dims for dim in range(len(shape))]
            gram = self.contract([ref.laid(own, ref.strides) for ref in mine], marks)
            self.require_below(
                gram, 2.0 ** np.finfo(dtype._numpy).nmant
            )  # lest the other underflow
            rest = tuple(1 if dim in dims else size for dim, size in enumerate(own))
            terms.append(self.shaped(gram, rest).expanded(left))
        products = self.shaped(self._multiplied(terms), left)
        self.label, gone = "sum", tuple(dim for dim, mark in enumerate(reduced) if mark)
        sizes = self.apply(formula(pointwise.abs_), [products], dtype)
        total, size = (self.reduce("sum", each, gone, dtype) for each in (products, sizes))
        self.must_be_finite.append(size.node)
        magnitude = self.apply(formula(pointwise.abs_), [total], dtype)
        most = self.number(tuning.MAX_CANCELLATION, dtype).expanded(total.shape)
        bound = self.shaped(self.combine(pointwise.mul, magnitude, most), size.shape)
        self.check(self.apply(_IS_AT_MOST, [size, bound], dtypes.bool_))
        return total

    def _multiplied(self, factors: list[Ref]) -> Ref:
        ordered = sorted(factors, key=lambda ref: hint(ref.distinct))
        return functools.reduce(functools.partial(self.combine, pointwise.mul), ordered)
