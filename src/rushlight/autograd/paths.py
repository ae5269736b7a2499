"""The view calls that lead from a base to a view, applied to a gradient or a tangent."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.core import geometry
from rushlight.core.dispatch import call
from rushlight.core.primitive import Primitive
from rushlight.core.spec import Spec
from rushlight.core.tensor_base import Tensor, View
from rushlight.primitives import copies, views

Step = tuple[Primitive, tuple[Any, ...]]
Path = list[Step]


def path_of(view: View) -> Path:
    """The view calls that lead from the base, as it is laid out now, to this view."""
    plans, step = [view.plan], view
    while step.parent is not None:
        step = step.parent
        plans.append(step.plan)
    path: Path = []
    original = step.plan.operands[0]
    for position, plan in enumerate(plans):
        if plan.primitive is views.as_strided and plan.spec.dtype is original.dtype:
            # It may reach elements of the base that the steps before it had left out.
            skipped = sum(each.shift for each in plans[position:]) // original.dtype.itemsize
            return [(views.as_strided, (*plan.params[:2], skipped)), *reversed(path)]
        path.append((plan.primitive, plan.params))
    if original is not view.base._spec_:  # `t_` or the like has rearranged the base since
        path.append((views.as_strided, (original.shape, original.strides, 0)))
    return path[::-1]


def follow(path: Path, tensor: Tensor) -> Tensor:
    for primitive, params in path:
        tensor = call(primitive, tensor, *params)
    return tensor


def laid_out(tensor: Tensor, base: Spec, path: Sequence[Step] = ()) -> Tensor:
    """A copy with the strides of `base`, on which alone a path is sure to be a chain of views.

    It has zeros around it, as far as the path's `as_strided` steps may reach.
    """
    reaches = [params for primitive, params in path if primitive is views.as_strided]
    if base.is_dense and not reaches:
        return call(copies.convert, tensor, base)
    before = sum(max(-skipped, 0) for _, _, skipped in reaches)
    after = sum(max(skip, 0) + geometry.extent(shape, steps) for shape, steps, skip in reaches)
    padded = tensor.new_zeros(before + base.span // base.dtype.itemsize + after)
    return call(views.as_strided, padded, base.shape, base.strides, before).copy_(tensor)
