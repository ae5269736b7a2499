"""Writes polynomials as a program again, factorised so that they take few operations.

y = 2*a*b + 2*a*c   ->   t = b + c; u = a * t; y = u * 2
"""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator

from rushlight._compiler import ir
from rushlight._compiler.ir import Node, Ref
from rushlight._compiler.passes.regroup import polynomials as poly
from rushlight._compiler.passes.regroup.polynomials import Polynomial, Span, key_of
from rushlight._compiler.passes.regroup.rewriting import Rewriter
from rushlight._compiler.passes.regroup.value_numbering import (
    ONE,
    Named,
    RowProduct,
    RowSum,
    ValueTable,
)
from rushlight._core.dtypes import dtype as DType
from rushlight._core.symbolic import hint
from rushlight._primitives import pointwise

Scaled = tuple[int, Ref]  # a multiplication by a whole number waits, since it often drops out


class Evaluation(Rewriter):
    def __init__(self, symbols: ValueTable) -> None:
        super().__init__()
        self._symbols = symbols
        self.values: dict[Node, Ref] = {}
        self._known: dict[Hashable, Scaled] = {}
        self._bounded: set[int] = set()
        self._spans: defaultdict[Hashable, Span[Scaled]] = defaultdict(Span)

    def run(self, roots: list[Node]) -> Iterator[Node]:
        """Gives the nodes as it makes them, so that the caller can stop it."""
        for symbol in self._in_order(self._symbols.needed_by(roots)):
            self.label, count = symbol.label, len(self.nodes)
            self.values[symbol] = self._value(symbol)
            yield from self.nodes[count:]

    def _in_order(self, needed: list[Node]) -> Iterator[Node]:
        """As near to the program's order as merging allows. Draws and collectives keep theirs."""
        waits_for = {symbol: self._symbols.sources(symbol) for symbol in needed}
        draws = list(filter(ir.keeps_order, needed))
        for earlier, later in zip(draws, draws[1:], strict=False):  # noqa: RUF007
            waits_for[later].add(earlier)
        readers: defaultdict[Node, list[Node]] = defaultdict(list)
        for symbol, sources in waits_for.items():
            for source in sources:
                readers[source].append(symbol)
        ready = [(symbol.id, symbol) for symbol in needed if not waits_for[symbol]]
        while ready:
            yield (done := heapq.heappop(ready)[1])
            for reader in readers[done]:
                waits_for[reader].remove(done)
                if not waits_for[reader]:
                    heapq.heappush(ready, (reader.id, reader))

    def _value(self, symbol: Node) -> Ref:
        dtype = symbol.dtype
        match symbol.op:
            case Named(value):
                made = self._times(*self._operand(value, symbol.shape, dtype))
                if not self._is_as_recorded(value):
                    self.must_be_finite.append(made.node)
                return made
            case RowProduct(left, right, depth, convolution):
                rows, columns = symbol.shape
                x = self._times(*self._operand(left, (rows, depth), dtype))
                self.label = symbol.label
                if right is None:
                    return self.reduce("sum", x, (1,), dtype)
                shape = (convolution.weights,) if convolution else (depth, columns)
                weights = self._times(*self._operand(right, shape, dtype))
                self.label = symbol.label
                if convolution:
                    return self._convolved(convolution, x, weights, symbol)
                return self.product(x, weights)
            case RowSum(terms, rows, widths, convolution):
                parts = []
                for term in terms:
                    (a, x), (b, y) = (
                        self._operand(each, (rows, width), dtype)
                        for each, width in zip(term, widths, strict=True)
                    )
                    # Products with no factor after them add into one total.
                    x = self._times(a * b, x)
                    if convolution:
                        parts.append((1, self._convolved(convolution, x, y, symbol)))
                    else:
                        parts.append((1, self._over_rows(x, y, symbol.label)))
                return self._times(*self._sum(parts))
        return self.repeat(symbol, self.values)

    def _convolved(self, op: ir.Convolution, first: Ref, second: Ref, like: Node) -> Ref:
        self.label = like.label
        inputs = [self.contiguous(first), self.contiguous(second)]
        return self.node(op, inputs, like.shape, like.dtype).whole()

    def _over_rows(self, left: Ref, right: Ref, label: str) -> Ref:
        """`left.T @ right`. If all rows of one are alike, those of the other are summed first."""
        self.label, pair = label, [left, right]
        for side in (0, 1):
            same, other = pair[side], pair[1 - side]
            if not same.strides[0] and other.shape[0] > 1:
                total = self.reduce("sum", other, (0,), other.dtype)
                pair[side] = same.laid((1, same.shape[1]), same.strides)
                pair[1 - side] = self.shaped(total, (1, other.shape[1]))
        return self.product(pair[0].permuted((1, 0)), pair[1], starts_tiles=False)

    def _is_as_recorded(self, value: Polynomial) -> bool:
        """Whether it is just the product of two values that regrouping has not touched."""
        ((monomial, weight), *others) = value.items()
        if others or weight != 1 or len(monomial) != 1:
            return False
        op = self._symbols.refs[monomial[0]].node.op
        operands = [op.left, op.right or ONE] if isinstance(op, RowProduct) else [value]
        is_simple = all(len(each) == 1 and len(min(each)) <= 1 for each in operands)
        return is_simple and not any(map(self._symbols.is_derived, operands))

    def _operand(self, p: Polynomial, shape: tuple[int, ...], dtype: DType) -> Scaled:
        """Evaluate a polynomial, from earlier operands if it is a short combination of them."""
        weight, scale, core = poly.factored(p, self._symbols.is_scale(shape[-1]))
        if len(shape) == 1 or core == ONE:
            scale, (weight, core) = (), poly.primitive(p)
        if core == ONE:
            return 1, self.number(weight, dtype).expanded(shape)
        span = self._spans[shape, dtype]
        found = span.find(core) if len(core) > 1 else None
        if found and len(found) < len(core):
            made = self._sum([(count * inner, ref) for (inner, ref), count in found.items()])
        else:
            span.add(core, made := self._evaluate(core))
        if scale:
            made = self._product([self._evaluate({scale: 1}), made])
        return weight * made[0], self.shaped(made[1], shape)

    def _evaluate(self, p: Polynomial) -> Scaled:
        weight, core = poly.primitive(p)
        if (key := key_of(core)) not in self._known:
            self._known[key] = self._factorised(core)
        inner, ref = self._known[key]
        return weight * inner, ref

    def _factorised(self, p: Polynomial) -> Scaled:
        symbols = self._symbols
        if len(p) == 1:
            (monomial,) = p
            *others, last = sorted(monomial, key=self._lateness)
            atom = symbols.refs[last]
            value = self.values[atom.node]
            ref = value if atom.is_whole and atom.dtype is value.dtype else self.window(value, atom)
            self._bound_if_a_scale(last, ref)
            return (
                self._product([self._evaluate({tuple(sorted(others)): 1}), (1, ref)])
                if others
                else (1, ref)
            )
        # The chain rule gives products of derivatives, each times a function of the layer's value.
        by_function: dict[Hashable, tuple[Polynomial, Polynomial]] = {}
        for derivatives, function in poly.by_factor(p, self._is_varying).items():
            weight, core = poly.primitive(function)
            by_function.setdefault(key_of(core), (core, {}))[1][derivatives] = weight
        pairs = list(by_function.values())
        if len(pairs) == 1 and ONE in pairs[0]:
            pairs = self._horner(p)
        like = symbols.refs[max(p)[0]]
        return self._sum([self._term(pair, like) for pair in pairs])

    def _bound_if_a_scale(self, atom: int, ref: Ref) -> None:
        is_new = atom not in self._symbols.derived and atom not in self._bounded
        if is_new and 0 in ref.strides and ref.dtype.is_floating_point:
            self._bounded.add(atom)
            self.require_moderate(ref)

    def _is_varying(self, atom: int) -> bool:
        """Whether it belongs with the derivatives: it is one, or is the same along each row."""
        return atom in self._symbols.derived or self._symbols.refs[atom].strides[-1:] == (0,)

    def _lateness(self, atom: int) -> tuple[int, bool, int]:
        """The key that puts factors with few elements first, while multiplying is cheap."""
        return hint(self._symbols.refs[atom].distinct), atom in self._symbols.derived, atom

    def _horner(self, p: Polynomial) -> list[tuple[Polynomial, Polynomial]]:
        """Takes out the atom that most terms have, again and again."""
        pairs: list[tuple[Polynomial, Polynomial]] = []
        rest = p
        while rest:
            counts = Counter(atom for monomial in rest for atom in set(monomial))
            best = max(counts, key=lambda atom: (counts[atom], self._lateness(atom)), default=None)
            if best is None or counts[best] == 1:
                return [({m: rest[m]}, ONE) for m in sorted(rest)] + pairs
            having = {poly.without(m, (best,)): c for m, c in rest.items() if best in m}
            pairs.append(({(best,): 1}, having))
            rest = {m: c for m, c in rest.items() if best not in m}
        return pairs

    def _term(self, pair: tuple[Polynomial, Polynomial], like: Ref) -> Scaled:
        numbers = [each[()] for each in pair if each.keys() == {()}]
        factors = [self._evaluate(each) for each in pair if each.keys() != {()}]
        if not factors:
            return 1, self.number(numbers[0] * numbers[1], like.dtype).expanded(like.shape)
        weight, ref = self._product(factors)
        return weight * (numbers[0] if numbers else 1), ref

    def _product(self, factors: list[Scaled]) -> Scaled:
        (weight, ref), *others = factors
        for inner, other in others:
            weight, ref = weight * inner, self.combine(pointwise.mul, ref, other)
        return weight, ref

    def _sum(self, terms: list[Scaled]) -> Scaled:
        (weight, total), *others = terms
        for inner, ref in others:
            if inner % weight:
                weight, total = 1, self._times(weight, total)
            ratio = inner // weight
            operation = pointwise.add if ratio > 0 else pointwise.sub
            total = self.combine(operation, total, self._times(abs(ratio), ref))
        return weight, total

    def _times(self, weight: int, ref: Ref) -> Ref:
        if weight == 1:
            return ref
        number = self.number(weight, ref.dtype).expanded(ref.shape)
        return self.shaped(self.combine(pointwise.mul, ref, number), ref.shape)
