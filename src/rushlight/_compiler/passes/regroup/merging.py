"""Makes one matrix product of several that are only ever used in one combination.

    p = a @ w; q = b @ w; y = p + q   ->   y = (a + b) @ w

Two backward passes through the same layers differ only in their cotangents. Their last products
are added, so those merge, which adds the ones before them, and so on back to the start.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

from rushlight._compiler import tuning
from rushlight._compiler.ir import Node
from rushlight._compiler.passes.regroup import polynomials as poly
from rushlight._compiler.passes.regroup.polynomials import Monomial, Polynomial, Span, key_of
from rushlight._compiler.passes.regroup.value_numbering import (
    ONE,
    Named,
    RowProduct,
    RowSum,
    ValueTable,
)


class _Share(NamedTuple):
    """A product, and the factors by which its uses differ from those of the others in its group."""

    symbol: Node
    op: RowProduct | RowSum
    atom: int
    weight: int
    scale: Monomial


def merge(symbols: ValueTable, roots: list[Node]) -> None:
    for _ in range(tuning.MERGE_ROUNDS):
        changed: set[Node] = set()
        for users, group in _groups(symbols, symbols.needed_by(roots)):
            involved = {*users, *(share.symbol for share in group)}
            if changed.isdisjoint(involved) and _merge_group(symbols, group, users):
                changed |= involved
        if not changed:
            return


def _groups(symbols: ValueTable, needed: list[Node]) -> list[tuple[set[Node], list[_Share]]]:
    """Products whose uses are all alike, and the symbols that use them."""
    # The uses of an atom are one polynomial, in which a negative atom says where each term stands.
    uses: defaultdict[int, Polynomial] = defaultdict(dict)
    users: list[Node] = []
    for user in needed:
        for each in symbols.polynomials(user):
            users.append(user)
            for monomial, coefficient in each.items():
                for at, atom in enumerate(monomial):
                    if atom in symbols.derived:
                        uses[atom][(-len(users), *monomial[:at], *monomial[at + 1 :])] = coefficient
    # Only a product that is read whole, and is never multiplied by itself, can be added to others.
    apart = {
        symbols.refs[atom].node
        for atom, used in uses.items()
        if not symbols.refs[atom].is_whole or any(atom in others for others in used)
    }
    groups: defaultdict[Hashable, list[_Share]] = defaultdict(list)
    for atom, used in uses.items():
        symbol = symbols.refs[atom].node
        op = symbol.op
        if symbol in apart or not isinstance(op, (RowProduct, RowSum)):
            continue
        width = symbol.shape[1] if isinstance(op, RowProduct) else 0
        is_scale = symbols.is_scale(width)
        weight, scale, pattern = poly.factored(used, lambda a: a >= 0 and width > 1 and is_scale(a))  # noqa: B023
        alike = key_of(pattern), symbol.shape, op.convolution
        share = _Share(symbol, op, atom, weight, scale)
        if isinstance(op, RowSum):
            groups[alike, op.rows].append(share)
        else:
            groups[alike, op.depth, key_of(op.right) if op.right else None].append(share)
            if op.right:
                groups[alike, op.depth, scale, key_of(op.left)].append(share)
    return [
        ({users[-monomial[0] - 1] for monomial in uses[group[0].atom]}, group)
        for group in groups.values()
        if len(group) > 1
    ]


def _merge_group(symbols: ValueTable, group: list[_Share], users: set[Node]) -> bool:
    first = group[0]
    width, unit = first.symbol.shape[1], math.gcd(*(share.weight for share in group))
    common = poly.common_factor([share.scale for share in group], lambda _: True)
    merged: RowSum | RowProduct
    if isinstance(first.op, RowSum):
        sums = [(share.weight, share.op) for share in group if isinstance(share.op, RowSum)]
        weighted = [
            (left, poly.scaled(right, weight // unit))
            for weight, op in sums
            for left, right in op.terms
        ]
        merged = replace(first.op, terms=fewest_terms(symbols, weighted, first.op.widths))
    else:
        ops = [share.op for share in group if isinstance(share.op, RowProduct)]
        shares_right, total = all(op.right == ops[0].right for op in ops), Polynomial()
        for share, op in zip(group, ops, strict=True):
            scale = symbols.resized(poly.without(share.scale, common), width, op.depth)
            part = op.left if shares_right else op.right
            assert part is not None
            total = poly.plus(total, poly.scaled(part, share.weight // unit, scale))
        left, right = (total, ops[0].right) if shares_right else (ops[0].left, total)
        merged = replace(ops[0], left=left, right=right)
    if _size(merged) * unit < sum(abs(share.weight) * _size(share.op) for share in group):
        return False  # terms have cancelled, and would take their NaNs with them
    # The first stands for them all.
    first.symbol.op, others = merged, {share.atom for share in group[1:]}
    divisor, factor = first.weight // unit, poly.without(first.scale, common)

    def rewritten(p: Polynomial) -> Polynomial:
        kept = {m: c for m, c in p.items() if others.isdisjoint(m)}
        return dict(
            (poly.without(m, factor), c // divisor) if first.atom in m else (m, c)
            for m, c in kept.items()
        )

    for user in users:
        match user.op:
            case Named(value):
                user.op.value = rewritten(value)
            case RowProduct(left, right):
                user.op.left, user.op.right = rewritten(left), right and rewritten(right)
            case RowSum(terms):
                user.op.terms = [(rewritten(left), rewritten(right)) for left, right in terms]
    return True


def _size(op: RowSum | RowProduct) -> int:
    terms = (
        op.terms if isinstance(op, RowSum) else [(op.left, ONE if op.right is None else op.right)]
    )
    return sum(poly.size_of(left) * poly.size_of(right) for left, right in terms)


def fewest_terms(
    symbols: ValueTable, terms: list[tuple[Polynomial, Polynomial]], shape: tuple[int, ...]
) -> list[tuple[Polynomial, Polynomial]]:
    """The same sum of products, with the operands of one side linearly independent."""

    def collected(side: int) -> list[tuple[Polynomial, Polynomial]]:
        width, span = shape[side], Span[int]()
        shared: list[Polynomial] = []
        partners: list[Polynomial] = []
        for term in sorted(terms, key=lambda term: len(term[side])):
            weight, scale, core = poly.factored(term[side], symbols.is_scale(width))
            if (found := span.find(core)) is None:
                span.add(core, len(shared))
                found = {len(shared): 1}
                shared.append(core)
                partners.append({})
            other = poly.scaled(
                term[1 - side], weight, symbols.resized(scale, width, shape[1 - side])
            )
            for number, count in found.items():
                partners[number] = poly.plus(partners[number], other, count)
        pairs = zip(shared, partners, strict=True)
        return [(other, own) if side else (own, other) for own, other in pairs if other]

    def cost(candidate: list[tuple[Polynomial, Polynomial]]) -> tuple[int, int]:
        return len(candidate), sum(len(left) + len(right) for left, right in candidate)

    return min(collected(0), collected(1), key=cost)
