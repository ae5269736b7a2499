"""Reassociates sums of products, and keeps the result only where it is clearly less work.

    g = x.T @ a + x.T @ b   ->   g = x.T @ (a + b); check that g is finite

It runs `contraction`, `value_numbering`, `merging` and `evaluation`, in that order. Where those
gain little, it tries `proportions` in place of the last three.
"""

from __future__ import annotations

import functools
import math
from collections import Counter
from itertools import accumulate

from rushlight._compiler import ir, tuning
from rushlight._compiler.passes.regroup.contraction import contracted
from rushlight._compiler.passes.regroup.evaluation import Evaluation
from rushlight._compiler.passes.regroup.merging import merge
from rushlight._compiler.passes.regroup.proportions import without_proportional_passes
from rushlight._compiler.passes.regroup.value_numbering import TooManyTerms, ValueTable
from rushlight._core.symbolic import hint


def regrouped(program: ir.Program) -> ir.Program:
    """The program itself, or one that fails where they might differ by more than rounding."""
    program = contracted(program)
    before = work(program)
    least = max(
        tuning.REGROUP_MIN_WORK, tuning.MIN_WORK_PER_NODE * (len(program.nodes) - tuning.FEW_NODES)
    )
    if before < least or not _repeats_an_operand(program):
        return program
    best = _by_polynomials(program, before)
    if work(best) > tuning.REGROUP_ENOUGH_LEFT * before:
        rescaled = functools.reduce(without_proportional_passes, _main_rows(program), program)
        best = min(best, rescaled, key=work)
    return best if work(best) <= tuning.REGROUP_MAX_LEFT * before else program


def _main_rows(program: ir.Program) -> list[int]:
    """The numbers of rows whose products are a good part of the work."""
    shares = Counter[int]()
    for node in program.nodes:
        if isinstance(node.op, ir.Product) and len(node.shape) == 2:
            shares[max(node.inputs[0].shape, key=hint)] += _work_of(node)
    return [rows for rows, share in shares.items() if 8 * share > shares.total()]


def _by_polynomials(program: ir.Program, before: int) -> ir.Program:
    try:
        symbols = ValueTable(program)
    except TooManyTerms:
        return program
    kept = [*program.results, *program.commits, *filter(ir.has_effects, program.nodes)]
    roots = [symbols.of(node) for node in kept]
    merge(symbols, roots)
    evaluation, most = Evaluation(symbols), tuning.REGROUP_MAX_LEFT * before
    # A running sum that is multiplied out at each of its steps grows to many times the work.
    if any(spent > 2 * most for spent in accumulate(map(_work_of, evaluation.run(roots)))):
        return program
    return evaluation.program_like(program, lambda node: evaluation.values[symbols.of(node)])


def _repeats_an_operand(program: ir.Program) -> bool:
    """One forward and one backward pass use each operand once in each layout."""
    products = filter(_is_a_large_product, program.nodes)
    uses = Counter((node.op, *pair) for node in products for pair in enumerate(node.inputs))
    return max(uses.values(), default=0) > 1


def _is_a_large_product(node: ir.Node) -> bool:
    if isinstance(node.op, ir.Product):
        return max(map(hint, node.inputs[0].shape[-2:])) >= tuning.REGROUP_MIN_ROWS
    return isinstance(node.op, ir.Convolution)


def work(program: ir.Program) -> int:
    return sum(map(_work_of, program.nodes))


def _work_of(node: ir.Node) -> int:
    if isinstance(node.op, ir.Product):
        return hint(node.numel * node.inputs[0].shape[-1])
    if isinstance(node.op, ir.Convolution):
        return node.op.multiplications
    read = math.prod(node.inputs[0].shape) if isinstance(node.op, ir.Reduce) else 0
    return tuning.POINTWISE_COST * max(hint(node.numel), hint(read)) if node.inputs else 0
