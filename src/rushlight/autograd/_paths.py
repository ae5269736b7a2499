"""The view calls that lead from a base to a view, applied to a gradient or a tangent."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._core import geometry
from rushlight._core.dispatch import call
from rushlight._core.primitive import Plan, Primitive
from rushlight._core.spec import Spec
from rushlight._core.tensor import Tensor, View
from rushlight._primitives import copies, views

ViewCall = tuple[Primitive, tuple[Any, ...]]
Path = list[ViewCall]
MAX_STEPS = 32  # a longer path is made one step, or writes along a chain would take quadratic time


def in_one_step(plans: Sequence[Plan]) -> Plan | None:
    """The view that these give in turn, unless it has another dtype than they start from."""
    start, end = plans[0].operands[0], plans[-1].spec
    if start.dtype is not end.dtype or (shift := sum(x.shift for x in plans)) % end.dtype.itemsize:
        return None
    return views.as_strided.plan((start, end.shape, end.strides, shift // end.dtype.itemsize))


def shortened(path: Path, spec: Spec) -> Path:
    plans: list[Plan] = []
    for primitive, params in path:
        plans.append(primitive.plan((plans[-1].spec if plans else spec, *params)))
    return [(plan.primitive, plan.params)] if (plan := in_one_step(plans)) else path


def path_of(view: View) -> Path:
    """The view calls that lead from the base, as it is laid out now, to this view."""
    plans, step = [view.plan], view
    while step.parent is not None:
        step = step.parent
        plans.append(step.plan)
    if len(plans) > MAX_STEPS and (whole := in_one_step(plans[::-1])):
        view.plan, view.parent, plans = whole, None, [whole]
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


def suits_any_strides(path: Path) -> bool:
    """Whether it picks the same elements of any tensor of the base's shape, each of them once."""
    picking = views.select, views.slice_, views.diagonal, views.permute
    return all(step in (*picking, views.squeeze, views.unsqueeze) for step, _ in path)


def zeroed(path: Path, tensor: Tensor) -> Tensor:
    """A copy with zeros where such a path leads."""
    if not path:
        return tensor.new_zeros(()).expand(tensor.shape)
    return call(views.view_scatter, tensor, zeroed(path[1:], follow(path[:1], tensor)), *path[0])


def laid_out(tensor: Tensor, base: Spec, path: Sequence[ViewCall] = ()) -> Tensor:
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
