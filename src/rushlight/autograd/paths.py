"""The view calls that lead from a base to a view, applied to a gradient or a tangent."""

from __future__ import annotations

from typing import Any

from rushlight.core.dispatch import call
from rushlight.core.primitive import Primitive
from rushlight.core.spec import Spec
from rushlight.core.tensor_base import Tensor, View
from rushlight.primitives import copies, views

Path = list[tuple[Primitive, tuple[Any, ...]]]


def path_of(view: View) -> Path:
    """The view calls that lead from the base, as it is laid out now, to this view."""
    path: Path = []
    base, step = view.base, view
    while True:
        path.append((step.plan.primitive, step.plan.params))
        if step.parent is None:
            break
        step = step.parent
    original = step.plan.operands[0]
    if original is not base._spec:  # `t_` or the like has rearranged the base since
        path.append((views.as_strided, (original.shape, original.strides, 0)))
    return path[::-1]


def follow(path: Path, tensor: Tensor) -> Tensor:
    for primitive, params in path:
        tensor = call(primitive, tensor, *params)
    return tensor


def laid_out(tensor: Tensor, base: Spec) -> Tensor:
    """A copy with the strides of `base`, on which alone a path is sure to be a chain of views."""
    if base.is_dense:
        return call(copies.convert, tensor, base)
    padded = tensor.new_zeros(base.span // base.dtype.itemsize)
    return call(views.as_strided, padded, base.shape, base.strides, 0).copy_(tensor)
