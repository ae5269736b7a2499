"""Finds passes that repeat earlier ones but for a factor in each row, and drops them.

    t = norm(a @ w); ...; u = norm((c * a) @ w)   ->   u = c * t, if `norm` is linear in its row

The backward pass of a Laplacian repeats each of its inner passes so, with the residual for `c`.
Polynomials find that too, but grow too large where a row's elements meet, as in a layer norm or a
softmax. This multiplies nothing out, and so serves any function of a row.
"""

from __future__ import annotations

from collections import ChainMap, defaultdict

from rushlight._compiler import ir, tuning
from rushlight._compiler.ir import Node, Ref
from rushlight._compiler.passes.regroup.fingerprints import (
    ARITHMETIC,
    Fingerprint,
    Fingerprints,
    divided,
)
from rushlight._compiler.passes.regroup.rewriting import Rewriter
from rushlight._primitives import pointwise


def without_proportional_passes(program: ir.Program, rows: int) -> ir.Program:
    prints = Fingerprints(program, rows)
    if not (factors := _factors_between_products(prints)):
        return program
    rewriter = _Rescaling(prints, factors)
    for node in program.nodes:
        rewriter.add(node)
    return rewriter.program_like(program, rewriter.value_of)


def _factors_between_products(prints: Fingerprints) -> dict[Fingerprint, Ref]:
    """The values by which the rows of one matrix product are multiples of an earlier one's."""
    by_direction = defaultdict[tuple[int, Fingerprint], list[Fingerprint]](list)
    factors: dict[Fingerprint, Ref] = {}
    for node, values in prints.local.items():
        if isinstance(node.op, ir.Product) and all(own := prints.of(node)):
            parallel = by_direction[values.shape[1], divided(prints.of(node, 1), own)]
            for ratio in (divided(own, other) for other in parallel[: tuning.MAX_FACTORS]):
                if ratio in prints.scales and set(ratio) != {1}:
                    factors[ratio] = prints.scales[ratio]
                    break
            parallel.append(own)
    return dict(list(factors.items())[: tuning.MAX_FACTORS])


class _Rescaling(Rewriter):
    """Keeps each value as a core and a factor, by which it is multiplied as late as possible."""

    def __init__(self, prints: Fingerprints, factors: dict[Fingerprint, Ref]) -> None:
        super().__init__()
        self._prints, self._factors = prints, factors
        self._cores: dict[Node, Ref] = {}
        self._factor_of: dict[Node, Fingerprint] = {}
        self._known: dict[tuple[object, ...], Node] = {}  # a node that has each core

    def add(self, node: Node) -> None:
        if node not in self._prints.local:
            self._cores[node] = self._over_rows(node) or self._repeated(node, set())
            is_scaled = any(ref.node in self._factor_of for ref in node.inputs)
            if (
                is_scaled
                and isinstance(node.op, (ir.Product, ir.Reduce))
                and node.dtype.is_floating_point
            ):
                self.must_be_finite.append(self._cores[node].node)  # which spares its terms a check
            return
        own = self._prints.of(node)
        for factor, ref in self._factors.items() if all(own) else ():
            twin = self._known.get(self._key(node, divided(own, factor)))
            if twin is not None and ref.node in self._cores and ref.dtype is node.dtype:
                self._cores[node], self._factor_of[node] = self._cores[twin], factor
                return
        linear = self._linear_inputs(node)
        self._cores[node] = self._repeated(node, linear)
        if linear:
            self._factor_of[node] = factor = self._factor_of[next(iter(linear))]
            own = divided(own, factor)
        self._known.setdefault(self._key(node, own), node)

    def _key(self, node: Node, core: Fingerprint) -> tuple[object, ...]:
        return self._prints.local[node].shape, node.dtype, core

    def _linear_inputs(self, node: Node) -> set[Node]:
        """Those that share a factor which may as well be applied to the result."""
        op, inputs = node.op, node.inputs
        factors = [self._factor_in(ref) for ref in inputs]
        kind = ARITHMETIC[op.formula] if isinstance(op, ir.Map) else None
        if isinstance(op, ir.Assemble) or kind in (pointwise.add, pointwise.sub, pointwise.where):
            terms = range(int(kind is pointwise.where), len(inputs))
            chosen = [at for at in terms if not ir.is_zero(inputs[at])]
        elif kind is pointwise.square:
            chosen = []
        else:
            chosen = [int(kind is pointwise.mul and not factors[0])]
        others = {ref.node for at, ref in enumerate(inputs) if at not in chosen}
        linear, shared = {inputs[at].node for at in chosen}, {factors[at] for at in chosen}
        return linear if len(shared) == 1 and all(shared) and not linear & others else set()

    def _factor_in(self, ref: Ref) -> Fingerprint | None:
        factor = self._factor_of.get(ref.node)
        is_plain = ref.dtype is ref.node.dtype
        return factor if factor and is_plain and self._prints.is_aligned(ref) else None

    def _repeated(self, node: Node, linear: set[Node]) -> Ref:
        whole = {x.node: self.value_of(x.node) for x in node.inputs if x.node not in linear}
        return self.repeat(node, ChainMap(whole, self._cores))

    def _over_rows(self, node: Node) -> Ref | None:
        """A weight's gradient, always with the factor on the right, so that equal ones are one."""
        if not isinstance(node.op, ir.Product) or len(node.shape) > 2:
            return None
        left, right = node.inputs
        factor = self._factor_in(left.permuted((1, 0)))
        if not factor or right.node in self._factor_of or not self._prints.is_aligned(right):
            return None
        if right.dtype is not right.node.dtype or right.node is left.node:
            return None
        scaled = self._scaled(right.node, factor)
        return self.repeat(node, {left.node: self._cores[left.node], right.node: scaled})

    def value_of(self, node: Node) -> Ref:
        factor = self._factor_of.get(node)
        return self._cores[node] if factor is None else self._scaled(node, factor)

    def _scaled(self, node: Node, factor: Fingerprint) -> Ref:
        ref, rows = self._factors[factor], self._prints.rows
        scale = self.window(self.value_of(ref.node), ref)
        self.require_moderate(scale)
        wide = scale.laid((rows, node.numel // rows), (*scale.strides, 0))
        product = self.combine(pointwise.mul, self._cores[node], wide)
        self.must_be_finite.append(product.node)
        return product
