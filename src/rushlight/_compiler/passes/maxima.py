"""Follows the positions that max pooling has chosen through gathers and scatters.

    g = scatter(zeros, i, s); h = where(x <= 0, 0, g); b = sum(h)
        ->   t = where(maxima <= 0, 0, s); h = scatter(zeros, i, t); b = sum(t)

So the gradient of the activation before a pooling, and that of the bias, work on the small array.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from rushlight._compiler import ir
from rushlight._compiler.ir import Axes, Node, Ref
from rushlight._compiler.ir.builder import Builder
from rushlight._core import geometry
from rushlight._core.dtypes import dtype as DType
from rushlight._core.geometry import Shape
from rushlight._core.scalars import Formula, select
from rushlight._core.symbolic import is_same, quotient
from rushlight._primitives import pointwise

# It leaves no mask of bytes, for which the C compiler would want 64 iterations to fill a vector.
_IF_LARGER = Formula(lambda x, best, a, b: select((x <= best) | (best != best), b, a), 4)


class Choice(NamedTuple):
    """What is known of the positions of maxima, which count within planes."""

    plane: int  # its elements
    source: Ref
    maxima: Ref | None


class MaximaBuilder(Builder):
    def __init__(self) -> None:
        super().__init__()
        self.chosen: dict[Node, Choice] = {}

    def positions_in(
        self, source: Ref, plane: int, positions: Ref, maxima: Ref | None = None
    ) -> Ref:
        """Note that these are where planes of `source` have maxima."""
        self.chosen[positions.node] = Choice(plane, source, maxima)
        return positions

    def first_maximum(self, candidates: Sequence[Ref], names: Sequence[Ref]) -> tuple[Ref, Ref]:
        """The largest or the first NaN, and its name. All have one shape and one dtype."""
        best, (name, *others) = candidates[0], names
        op = ir.Map(_IF_LARGER, best.dtype)
        for new, other in zip(candidates[1:], others, strict=True):
            name = self.map(op, [new, best, other, name], best.dtype)
            best = self.map(op, [new, best, new, best], best.dtype)
        return best, name

    def _are_chosen(self, held: Ref, indices: Sequence[Ref], axes: Axes) -> bool:
        """Whether these are such positions, each within its own plane of a contiguous array."""
        if len(indices) != 1 or indices[0].node not in self.chosen or not indices[0].is_whole:
            return False
        (held, _), plane = ir.coalesce([held, *indices])[0], self.chosen[indices[0].node].plane
        layout = (held.offset, *held.strides, *axes[0])
        return len(layout) == 5 and all(map(is_same, layout, (0, plane, 0, plane, 1)))

    def gather(self, held: Ref, indices: Sequence[Ref], axes: Axes, wraps: bool) -> Ref:
        if not self._are_chosen(held, indices, axes):
            return super().gather(held, indices, axes, wraps)
        _, source, maxima = self.chosen[indices[0].node]
        if maxima and source.is_whole and (held.node, held.dtype) == (source.node, source.dtype):
            return maxima
        refs, _ = ir.coalesce([held, *indices])
        return self.node(ir.Gather(axes, False, True), refs, refs[0].shape, held.dtype).whole()

    def scatter(
        self, base: Ref, held: Ref, indices: Sequence[Ref], axes: Axes, source: Ref, **flags: bool
    ) -> Ref:
        if axes and self._are_chosen(held, indices, axes):
            flags["is_checked"] = True
        return super().scatter(base, held, indices, axes, source, **flags)

    def _unpooling(self, ref: Ref) -> ir.Scatter | None:
        """What made it, if that added values to zeros at such positions, in all of its planes."""
        op, inputs = ref.node.op, ref.node.inputs
        if not (isinstance(op, ir.Scatter) and op.accumulate and op.axes and ref.is_whole):
            return None
        is_plain = ir.is_zero(inputs[0]) and self._are_chosen(op.target, inputs[2:], op.axes)
        planes = math.prod(op.target.shape[:-1])
        return op if is_plain and is_same(planes * op.axes[0][0], ref.node.numel) else None

    def map(self, op: ir.Map, inputs: Sequence[Ref], dtype: DType) -> Ref:
        if op.formula is pointwise.where.formula and inputs[0].is_whole:
            for at in (1, 2):
                spread, other = inputs[at], inputs[3 - at]
                scatter = ir.is_zero(other) and spread.dtype is dtype and self._unpooling(spread)
                if scatter:
                    zeros, source, index = spread.node.inputs
                    small = [self._picked(inputs[0], scatter, index), source, source]
                    small[3 - at] = other.laid(index.shape, [0] * len(index.shape))
                    parts = [zeros, super().map(op, small, dtype), index]
                    return self.node(scatter, parts, spread.node.shape, dtype).whole(spread.shape)
        return super().map(op, inputs, dtype)

    def _picked(self, mask: Ref, scatter: ir.Scatter, index: Ref) -> Ref:
        """The mask where a scatter writes. A comparison is made again, of what it compared."""

        def there(ref: Ref) -> Ref:
            if not any(ref.strides):
                return ref.laid(index.shape, [0] * len(index.shape))
            held = scatter.target._replace(node=ref.node, dtype=ref.dtype)
            return self.gather(held, [index], scatter.axes, False).node.whole(index.shape)

        op, inputs = mask.node.op, mask.node.inputs
        if isinstance(op, ir.Map) and all(x.is_whole or not any(x.strides) for x in inputs):
            return super().map(op, list(map(there, inputs)), mask.dtype)
        return there(mask)

    def reduce(self, kind: str, ref: Ref, dims: Shape, dtype: DType) -> Ref:
        if kind == "sum" and (scatter := self._unpooling(ref)):
            kept = max((dim + 1 for dim in range(len(ref.shape)) if dim not in dims), default=0)
            planes = quotient(math.prod(ref.shape[kept:]), scatter.axes[0][0])
            if planes is not None:
                source = ref.node.inputs[1]
                shape = (*ref.shape[:kept], planes, source.shape[-1])
                if (
                    strides := geometry.view_strides(source.shape, source.strides, shape)
                ) is not None:
                    dims = (*(dim for dim in dims if dim < kept), kept, kept + 1)
                    ref = source.laid(shape, strides)
        return super().reduce(kind, ref, dims, dtype)
