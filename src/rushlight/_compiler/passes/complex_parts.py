"""Lowers complex arithmetic for the CPU, as real maps over one more dimension, of the two parts.

z = x * y   ->   z[k] = x[0] * y[k] + (sign[k] * x[1]) * y[1 - k], where sign is (-1, 1)
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rushlight._compiler import ir
from rushlight._compiler.ir import Ref
from rushlight._compiler.ir.builder import Builder, formula
from rushlight._core import dtypes
from rushlight._core.primitive import Plan
from rushlight._primitives import complex_numbers, copies, pointwise
from rushlight._primitives.families import Pointwise

_BY_PARTS = pointwise.add, pointwise.add_derivatives, pointwise.sub, pointwise.neg, pointwise.where
_OTHERS = pointwise.mul, pointwise.square, copies.conj, copies.convert, complex_numbers.complex_
PRIMITIVES = frozenset((*_BY_PARTS, *_OTHERS))


def lowered(b: Builder, plan: Plan, operands: Sequence[Ref]) -> Ref | None:
    """For one of `PRIMITIVES` with a complex result. A real operand's other part is zero."""
    spec, primitive, real = plan.spec, plan.primitive, plan.spec.dtype.to_real()
    conditions = primitive.conditions if isinstance(primitive, Pointwise) else 0
    if any(ref.dtype not in (spec.dtype, real) for ref in operands[conditions:]):
        return None
    refs = [ref.expanded(spec.shape).in_order_of(spec) for ref in operands]
    shape = (*refs[0].shape, 2)

    def part(ref: Ref, first: int, step: int) -> Ref:
        width = ref.dtype.itemsize // real.itemsize if ref.dtype.is_complex else 1
        strides = (*(width * stride for stride in ref.strides), step)
        dtype = real if ref.dtype.is_complex else ref.dtype
        return Ref(ref.node, width * ref.offset + first, shape, strides, dtype)

    def apply(operation: Pointwise, *inputs: Ref) -> Ref:
        return b.map(ir.Map(formula(operation), real, operation.conditions), inputs, real)

    def pair(first: float, second: float, dtype: dtypes.dtype = real) -> Ref:
        return b.constant(np.array([first, second], dtype._numpy)).expanded(shape)

    def joined(first: Ref, second: Ref) -> Ref:
        return apply(pointwise.where, pair(1, 0, dtypes.bool_), first, second)

    def read(ref: Ref, first: int, step: int) -> Ref:
        if ref.dtype.is_complex or ref.dtype is dtypes.bool_:
            return part(ref, first, step) if ref.dtype.is_complex else part(ref, 0, 0)
        choices = part(ref, 0, 0), b.number(0, real).expanded(shape)
        return joined(choices[first], choices[first + step]) if step else choices[first]

    if primitive in (pointwise.mul, pointwise.square):
        x, y = refs[0], refs[-1]
        turned = apply(
            pointwise.mul, apply(pointwise.mul, pair(-1, 1), read(x, 1, 0)), read(y, 1, -1)
        )
        return apply(pointwise.add, apply(pointwise.mul, read(x, 0, 0), read(y, 0, 1)), turned)
    if primitive is complex_numbers.complex_:
        return joined(*(read(ref, 0, 0) for ref in refs))
    both = [read(ref, 0, 1) for ref in refs]
    if isinstance(primitive, Pointwise):
        return apply(primitive, *both)
    return apply(pointwise.mul, pair(1, -1), *both) if primitive is copies.conj else both[0]
