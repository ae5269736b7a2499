"""What the CPU's and the GPU's code generators and executables share, besides the printer."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from rushlight._compiler.ir import Map, Node, Ref, coalesce
from rushlight._compiler.ir.kernel import Kernel
from rushlight._compiler.passes.fusion import Step
from rushlight._compiler.passes.schedule import EagerCall
from rushlight._core import dtypes
from rushlight._core.scalars import Expression

L = TypeVar("L")
S = TypeVar("S")


def fused_operands(step: Step, inputs: list[list[Ref]]) -> tuple[list[Ref], list[Ref]]:
    """What fused maps load, and the coalesced layouts of those loads and then of their stores."""
    loads = [ref for ref in dict.fromkeys(itertools.chain(*inputs)) if ref.node not in step.nodes]
    stores = [node.whole(step.shape) for node in step.writes]
    return loads, coalesce([ref.refined(step.shape) for ref in loads] + stores)[0]


def evaluate_fused(
    kernel: Kernel, step: Step, inputs: list[list[Ref]], values: dict[Ref | Node, Expression]
) -> list[Expression]:
    """Compute fused maps from the `values` that were loaded, and give those to be stored."""
    for node, refs in zip(step.nodes, inputs, strict=True):
        assert isinstance(node.op, Map)
        operands = [values[ref.node if ref.node in values else ref] for ref in refs]
        values[node] = kernel.apply(node.op, operands, node.dtype)
    return [values[node] for node in step.writes]


def identity_of(kind: str, dtype: dtypes.dtype) -> float:
    """What a reduction starts from."""
    if kind == "sum" or dtype is dtypes.bool_:
        return int(kind == "min")
    if dtype.is_floating_point:
        return math.inf if kind == "min" else -math.inf
    return dtypes.iinfo(dtype).max if kind == "min" else dtypes.iinfo(dtype).min


def segments(calls: Sequence[L | EagerCall], join: Callable[[list[L]], S]) -> list[S | EagerCall]:
    """The calls, with the launches between each two eager calls joined into one segment."""
    found: list[S | EagerCall] = []
    for run in (list(group) for _, group in itertools.groupby(calls, type)):
        launches = [each for each in run if not isinstance(each, EagerCall)]
        found += [join(launches)] if launches else [x for x in run if isinstance(x, EagerCall)]
    return found
