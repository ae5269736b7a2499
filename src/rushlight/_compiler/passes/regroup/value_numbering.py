"""Reads a program as polynomials, in which equal values are equal whatever computed them.

    p = a @ w; q = (s * a) @ w   ->   p = RowProduct(a, w); q = s * p, if s is one for each row

Sums and products of elements are multiplied out. A matrix product is linear, so a factor that is
constant along each row moves out of it, and it is not made again for an operand that is a
combination of earlier ones. Nested reverse mode makes many such: each pass repeats, in another
order and scaled by another cotangent, what the passes before it computed. A convolution is such a
product too, with a whole sample for a row.

A selection between such a value and zero is a product with a mask of ones and zeros.

Whatever else a node does makes it an atom. So does a subtraction, where digits may cancel, and a
sum whose order must be kept.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np

from rushlight._compiler import ir, tuning
from rushlight._compiler.ir import Node, Ref
from rushlight._compiler.passes.regroup import polynomials as poly
from rushlight._compiler.passes.regroup.order import reorderable_sums
from rushlight._compiler.passes.regroup.polynomials import Monomial, Polynomial, Span, key_of
from rushlight._compiler.passes.regroup.rewriting import whole_number
from rushlight._core.dtypes import dtype as DType
from rushlight._core.scalars import Formula
from rushlight._core.symbolic import hint, is_symbolic, quotient
from rushlight._primitives import pointwise

ONE: Polynomial = {(): 1}
_IF, _UNLESS = Formula(lambda mask: mask != 0, 1), Formula(lambda mask: mask == 0, 1)


# What a symbol's node holds, unless it is an operation of the program on other symbols.


@dataclass(eq=False)
class Named(ir.Op):
    value: Polynomial


@dataclass(eq=False)
class RowProduct(ir.Op):
    """`left @ right`. Without a right operand, the sum of each row."""

    left: Polynomial
    right: Polynomial | None
    depth: int
    convolution: ir.Convolution | None = None  # in place of `@`


@dataclass(eq=False)
class RowSum(ir.Op):
    """The sum of `left.T @ right` over the terms, as in a weight's gradient."""

    terms: list[tuple[Polynomial, Polynomial]]
    rows: int
    widths: tuple[int, int]
    convolution: ir.Convolution | None = None


class TooManyTerms(Exception):
    """Running sums, as of an unrolled solver, grow at each step and would be slow to regroup."""


class ValueTable:
    """An atom is a reference to a symbol. `of` has the symbol that holds each node's value."""

    def __init__(self, program: ir.Program) -> None:
        self.nodes: list[Node] = []
        self.refs: list[Ref] = []
        self.derived: set[int] = set()  # atoms that regrouping may have changed
        self._atoms: dict[Ref, int] = {}
        self._row_parts: dict[tuple[int, int], int | None] = {}
        self._shared: dict[Hashable, Node] = {}
        self._spans: defaultdict[Hashable, Span[int]] = defaultdict(Span)
        self._values: dict[Node, Polynomial] = {}
        self._symbols: dict[Node, Node] = {}
        self._reorderable, room = reorderable_sums(program), tuning.SPARE_TERMS
        for node in program.nodes:
            value = self._polynomial(node)
            if (room := room + tuning.TERMS_PER_NODE - len(value or ())) < 0:
                raise TooManyTerms
            if not value or not self.is_derived(value):
                self._symbols[node] = self._copy_of(node)
            self._values[node] = value or self.single(self._symbols[node].whole())

    def new(self, op: ir.Op, shape: tuple[int, ...], dtype: DType, label: str = "") -> Node:
        self.nodes.append(node := Node(op, [], shape, dtype, label))
        return node

    def atom(self, ref: Ref) -> int:
        ((ref,), _) = ir.coalesce([ref])
        if ref not in self._atoms:
            self._atoms[ref] = len(self.refs)
            if isinstance(ref.node.op, (Named, RowProduct, RowSum)):
                self.derived.add(len(self.refs))
            self.refs.append(ref)
        return self._atoms[ref]

    def single(self, ref: Ref) -> Polynomial:
        return {(self.atom(ref),): 1}

    def is_derived(self, p: Polynomial) -> bool:
        return not all(map(self.derived.isdisjoint, p))

    def of(self, node: Node) -> Node:
        if node not in self._symbols:
            self._symbols[node] = self._named(self._values[node], node)
        return self._symbols[node]

    def row_part(self, atom: int, width: int) -> int | None:
        """For an atom that is constant along rows of this width, the one with a value for each."""
        if width == 1:
            return atom
        if (atom, width) not in self._row_parts:
            ref, part = self.refs[atom], None
            if ref.shape and not ref.strides[-1] and (rows := quotient(ref.shape[-1], width)):
                part = self.atom(ref.laid((*ref.shape[:-1], rows), ref.strides))
            self._row_parts[atom, width] = part
        return self._row_parts[atom, width]

    def resized(self, scale: Monomial, width: int, new_width: int) -> Monomial:
        """Atoms that are constant along rows, for rows of another width."""
        parts = (self.refs[self.row_part(atom, width) or 0] for atom in scale)
        wide = (ref.laid((*ref.shape, new_width), (*ref.strides, 0)) for ref in parts)
        return tuple(sorted(map(self.atom, wide)))

    def is_scale(self, width: int) -> Callable[[int], bool]:
        return lambda atom: self.row_part(atom, width) is not None

    def _shared_symbol(self, key: Hashable, op: ir.Op, like: Node) -> Node:
        key = key, like.shape, like.dtype
        if key not in self._shared:
            self._shared[key] = self.new(op, like.shape, like.dtype, like.label)
        return self._shared[key]

    def _copy_of(self, node: Node) -> Node:
        inputs = [ref._replace(node=self.of(ref.node)) for ref in node.inputs]
        symbol = self._shared_symbol((node.op, *inputs), node.op, node)
        symbol.inputs = inputs
        return symbol

    def _named(self, value: Polynomial, like: Node) -> Node:
        flat = Node(ir.Op(), [], (like.numel,), like.dtype, like.label)
        return self._shared_symbol(key_of(value), Named(value), flat)

    def _as_term(self, value: Polynomial, node: Node) -> Polynomial:
        """The same value with one term, whose last factor names the rest."""
        if len(value) == 1:
            return value
        if not self.is_derived(value):
            return self.single(self.of(node).whole())
        weight, factor, core = poly.factored(value, lambda atom: 0 in self.refs[atom].strides)
        return poly.scaled(self.single(self._named(core, node).whole()), weight, factor)

    def _read(self, ref: Ref) -> Polynomial:
        node, value = ref.node, self._values[ref.node]
        if ref.dtype is not node.dtype:
            return self.single(ref._replace(node=self.of(node)))
        if number := whole_number(node):
            return {(): number}
        if ref.is_whole:
            return value
        ((monomial, weight),) = self._as_term(value, node).items()
        seen = [ir.compose(self.refs[a], ref.offset, ref.shape, ref.strides) for a in monomial]
        if None in seen or not ref.runs_forward:
            return self.single(ref._replace(node=self.of(node)))
        return {tuple(sorted(self.atom(each) for each in seen if each)): weight}

    def _polynomial(self, node: Node) -> Polynomial | None:
        op, inputs = node.op, node.inputs
        if not node.dtype.is_floating_point or node.dtype.itemsize < 4:
            return None
        conditions = op.conditions if isinstance(op, ir.Map) else 0
        if any(ref.dtype is not node.dtype for ref in inputs[conditions:]):
            return None
        if ir.formula_of(node) is pointwise.add.formula and node not in self._reorderable:
            return None
        if isinstance(op, ir.Map) and op.dtype is node.dtype:
            value = self._mapped(op.formula, inputs)
            is_modest = (
                value
                and len(value) <= tuning.MAX_TERMS
                and max(map(len, value)) <= tuning.MAX_DEGREE
            )
            fits = value and is_modest and max(map(abs, value.values())) <= tuning.MAX_COEFFICIENT
            return value if fits else None
        if isinstance(op, ir.Assemble):
            return self._column(node, op)
        if isinstance(op, ir.Convolution):
            first, second = map(_by_sample, inputs)
            return (self._row_sum if op.sums_samples else self._row_product)(node, first, second)
        if isinstance(op, ir.Product) and len(node.shape) == 2:
            (left, right), depth = inputs, inputs[0].shape[1]
            if hint(depth) >= tuning.REGROUP_MIN_ROWS and (
                left.shape[0] == 1 or left.strides[1] != 1
            ):
                return self._row_sum(node, left.permuted((1, 0)), right)
            return (
                self._row_product(node, left, right)
                if hint(left.shape[0]) >= tuning.REGROUP_MIN_ROWS
                else None
            )
        if (
            isinstance(op, ir.Reduce)
            and op.kind == "sum"
            and hint(inputs[0].shape[0]) >= tuning.REGROUP_MIN_ROWS
        ):
            if op.reduced == (False, True):
                return self._row_product(node, inputs[0], None)
            if op.reduced == (True, False):
                return self._row_sum(node, None, inputs[0])
        return None

    def _factor(self, formula: Formula, ref: Ref, dtype: DType) -> Polynomial:
        """A new atom, which is a function of each distinct element."""
        shape = tuple(n if stride else 1 for n, stride in zip(ref.shape, ref.strides, strict=True))
        (source,), _ = ir.coalesce([ref.laid(shape, ref.strides)])
        made = self._copy_of(Node(ir.Map(formula, dtype), [source], source.shape, dtype, "factor"))
        return self.single(made.whole(shape).expanded(ref.shape))

    def _selected(self, mask: Ref, *choices: Ref) -> Polynomial | None:
        """A selection among derivatives and zero, as products with masks of 0 and 1."""
        pairs = [(x, y) for x, y in zip((_IF, _UNLESS), choices, strict=True) if not ir.is_zero(y)]
        values = [self._read(choice) for _, choice in pairs]
        if not values or not all(self.is_derived(x) or self._is_outer(x) for x in values):
            return None
        masks = (self._factor(formula, mask, choice.dtype) for formula, choice in pairs)
        return functools.reduce(poly.plus, map(poly.times, values, masks))

    def _is_outer(self, p: Polynomial) -> bool:
        """Whether it is a product of broadcast vectors, as the gradient before one output is."""
        strides = [self.refs[atom].strides for atom in poly.atoms_of(p)]
        return all(0 in each for each in strides) and any(map(any, strides))

    def _mapped(self, formula: Formula, inputs: list[Ref]) -> Polynomial | None:
        if formula is pointwise.where.formula:
            return self._selected(*inputs)
        if formula is pointwise.neg.formula:
            return poly.scaled(self._read(inputs[0]), -1)
        if formula is pointwise.add.formula and not any(0 in ref.strides for ref in inputs):
            first, second = map(self._read, inputs)
            is_worthwhile = self.is_derived(first) or self.is_derived(second)
            total = poly.plus(first, second)
            # A term that dropped out would take its NaNs with it.
            return total if is_worthwhile and len(total) == len(first | second) else None
        if formula not in (pointwise.mul.formula, pointwise.square.formula):
            return None
        first, second = self._read(inputs[0]), self._read(inputs[-1])
        if min(len(first), len(second)) > 1 and not self._can_multiply_out(first, second):
            first = self._as_term(first, inputs[0].node)
            second = self._as_term(second, inputs[-1].node)
        return poly.times(first, second)

    def _can_multiply_out(self, first: Polynomial, second: Polynomial) -> bool:
        """Whether the product of two sums may be expanded.

        The product of two sums that are nearly 0 would lose all its digits. A sum with plain
        data in it may be such a residual, and like terms show that both have one sum in them.
        """
        count = len(first) * len(second)
        if count > tuning.MAX_TERMS or any(map(self.derived.isdisjoint, (*first, *second))):
            return False
        return len(poly.times(first, second)) == count

    def _column(self, node: Node, op: ir.Assemble) -> Polynomial | None:
        """Zeros with one column filled in, as the gradient of a slice is."""
        (base, *sources), targets = node.inputs, op.targets
        if not (
            op.has_base and ir.is_zero(base) and len(sources) == 1 and len(targets[1].shape) == 1
        ):
            return None
        (rows,), (width,) = targets[1].shape, targets[1].strides
        if is_symbolic(width, targets[1].offset) or not 1 < width <= tuning.MAX_COLUMNS:
            return None
        if rows * width != node.numel or hint(rows) < tuning.REGROUP_MIN_ROWS:
            return None
        unit = ir.Data(np.eye(width, dtype=node.dtype._numpy)[targets[1].offset].tobytes())
        symbol = self._shared_symbol(unit, unit, Node(ir.Op(), [], (width,), node.dtype))
        self.derived.add(column := self.atom(symbol.whole().expanded((rows, width))))
        ((scale, weight),) = self._as_term(self._read(sources[0]), sources[0].node).items()
        return poly.scaled({(column,): weight}, 1, self.resized(scale, 1, width))

    def _row_product(self, node: Node, left: Ref, right: Ref | None) -> Polynomial:
        (rows, depth), kind = left.shape, _convolution_of(node)
        columns = 1 if right is None else math.prod(node.shape[1:])
        weights = None if right is None else self._read(right)
        span = self._spans[key_of(weights or {}), rows, depth, columns, node.dtype, kind]
        operand, is_scale = self._read(left), self.is_scale(depth)

        def combined(parts: dict[Monomial, Polynomial]) -> Polynomial | None:
            total: Polynomial = {}
            for scale, part in parts.items():
                if (found := span.find(part)) is None:
                    return None
                made: Polynomial = {(atom,): count for atom, count in found.items()}
                total = poly.plus(total, poly.scaled(made, 1, self.resized(scale, depth, columns)))
            return total

        weight, scale, core = poly.factored(operand, is_scale)
        known = combined({scale: poly.scaled(core, weight)})
        known = known or combined(poly.by_factor(operand, is_scale))
        if known:
            return known
        product = RowProduct(core, weights, depth, kind)
        symbol = self.new(product, (rows, columns), node.dtype, node.label)
        span.add(core, atom := self.atom(symbol.whole()))
        return poly.scaled({(atom,): weight}, 1, self.resized(scale, depth, columns))

    def _row_sum(self, node: Node, left: Ref | None, right: Ref) -> Polynomial:
        term = ONE if left is None else self._read(left), self._read(right)
        (rows, columns), kind = right.shape, _convolution_of(node)
        widths = 1 if left is None else left.shape[1], columns
        like = Node(ir.Op(), [], node.shape if kind else widths, node.dtype, node.label)
        key, total = (rows, kind, *map(key_of, term)), RowSum([term], rows, widths, kind)
        return self.single(self._shared_symbol(key, total, like).whole())

    def polynomials(self, symbol: Node) -> list[Polynomial]:
        match symbol.op:
            case Named(value):
                return [value]
            case RowProduct(left, right):
                return [left, right] if right else [left]
            case RowSum(terms):
                return [each for term in terms for each in term]
        return []

    def sources(self, symbol: Node) -> set[Node]:
        atoms = set[int]().union(*map(poly.atoms_of, self.polynomials(symbol)))
        return {ref.node for ref in (*symbol.inputs, *map(self.refs.__getitem__, atoms))}

    def needed_by(self, roots: list[Node]) -> list[Node]:
        needed, pending = set(roots), list(roots)
        while pending:
            pending += (fresh := self.sources(pending.pop()) - needed)
            needed |= fresh
        return [symbol for symbol in self.nodes if symbol in needed]


def _convolution_of(node: Node) -> ir.Convolution | None:
    return node.op if isinstance(node.op, ir.Convolution) else None


def _by_sample(contiguous: Ref) -> Ref:
    width = math.prod(contiguous.shape[1:])
    return contiguous.laid((contiguous.shape[0], width), (width, 1))
