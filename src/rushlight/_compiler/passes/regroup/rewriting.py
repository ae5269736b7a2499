"""The builder that the regrouping passes share, which also checks that results are finite."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

import numpy as np

from rushlight._compiler import ir, tuning
from rushlight._compiler.ir import Node, Ref
from rushlight._compiler.ir.builder import Builder, formula
from rushlight._core import dtypes, scalars
from rushlight._primitives import pointwise
from rushlight._primitives.families import Pointwise

_ARITHMETIC = (pointwise.add, pointwise.sub, pointwise.mul, pointwise.neg, pointwise.square)
_KEEPS_NON_FINITE = {ir.COPY, *(each.formula for each in _ARITHMETIC)}
_IS_BELOW = scalars.Formula(lambda x, bound: scalars.abs_(x) < bound, 2)


class Rewriter(Builder):
    """Makes one program from another.

    Regrouping is exact only for finite numbers. So the program fails unless every one of
    `must_be_finite` is finite, and the caller then runs the program as it was recorded.
    """

    def __init__(self) -> None:
        super().__init__()
        self.must_be_finite: list[Node] = []

    def window(self, value: Ref, ref: Ref, is_exact: bool = False) -> Ref:
        """`ref`, if its node's elements, in order, are those of `value`."""
        if not value.is_whole:
            is_plain = ref.dtype is value.dtype and ref.runs_forward
            if is_plain and not is_exact:
                seen = ir.compose(value, ref.offset, ref.shape, ref.strides)
                if seen is not None:
                    return seen
            value = self.copy(value).whole()
        return ref._replace(node=value.node)

    def repeat(self, node: Node, values: Mapping[Node, Ref]) -> Ref:
        """The same operation, on the new values of its inputs."""
        op = node.op
        inputs = [self.window(values[x.node], x, not isinstance(op, ir.Map)) for x in node.inputs]
        if ir.communicates(node):  # what has been sent cannot be taken back
            self._check_finite()
        self.label = node.label
        return self.node(op, inputs, node.shape, node.dtype).whole()

    def combine(self, operation: Pointwise, first: Ref, second: Ref) -> Ref:
        """A binary operation on equally many elements."""
        (first,), (second,) = ir.coalesce([first])[0], ir.coalesce([second])[0]
        shape = ir.common_refinement(first.shape, second.shape) or first.shape
        inputs = [self.shaped(first, shape), self.shaped(second, shape)]
        self.label = operation.name
        return self.apply(formula(operation), inputs, first.dtype)

    def program_like(self, old: ir.Program, value_of: Callable[[Node], Ref]) -> ir.Program:
        self._check_finite()
        commits = {value_of(to).node: value_of(new) for to, new in old.commits.items()}
        return self.program([value_of(node) for node in old.outputs], commits)

    def _check_finite(self) -> None:
        """Add the checks. A sum is finite only if all its terms are, so most values need none."""
        must_be_finite, watched = set(self.must_be_finite), set[Node]()
        checked, self.must_be_finite = [], []
        for node in reversed(self.nodes):
            if node in must_be_finite and node not in watched:
                checked.append(node)
            elif node not in watched:
                continue
            op = node.op
            is_sum = isinstance(op, ir.Product) or (isinstance(op, ir.Reduce) and op.kind == "sum")
            keeps = is_sum or (isinstance(op, ir.Map) and op.formula in _KEEPS_NON_FINITE)
            if keeps and node.dtype.is_floating_point:
                watched.update(ref.node for ref in node.inputs if _reads_all(ref))
        for dtype in dict.fromkeys(node.dtype for node in checked):
            self.label = "check that sums are finite"
            total: Ref | None = None
            for node in (each for each in checked if each.dtype is dtype):
                part = self.reduce("sum", node.whole((node.numel,)), (0,), dtype)
                total = part if total is None else self.added(total, part)
            assert total is not None
            self.require_below(total, math.inf)

    def require_moderate(self, scale: Ref) -> None:
        """Have the program fail if a broadcast factor is huge.

        Factors are multiplied in a new order, so a part of a product may underflow. That is
        harmless unless a huge factor follows, which in practice is a scale such as a unit.
        """
        self.label = "check that scales are moderate"
        # It overflows for a factor beyond the fourth root of the largest number.
        gain = self.number(float(np.finfo(scale.dtype._numpy).max) ** 0.75, scale.dtype)
        self.must_be_finite.append(
            self.combine(pointwise.mul, scale, gain.expanded(scale.shape)).node
        )

    def require_below(self, ref: Ref, bound: float) -> None:
        """Have the program fail unless every magnitude is."""
        inputs = [ref, self.number(bound, ref.dtype).expanded(ref.shape)]
        self.check(self.apply(_IS_BELOW, inputs, dtypes.bool_))


def whole_number(node: Node) -> int | None:
    """The value of a constant that is a small one."""
    if not isinstance(node.op, ir.Data) or node.numel != 1:
        return None
    number = float(np.frombuffer(node.op.content, node.dtype._numpy)[0])
    return int(number) if number.is_integer() and abs(number) <= tuning.MAX_LITERAL else None


def _reads_all(ref: Ref) -> bool:
    varying = [dim for dim, stride in enumerate(ref.strides) if stride]
    once = ref.permuted(varying)
    is_complete = math.prod(once.shape) == ref.node.numel and ref.dtype is ref.node.dtype
    return is_complete and not once.repeats
