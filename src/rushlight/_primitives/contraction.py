"""An `einsum` of two tensors. As one primitive it spares up to a dozen views their Python.

That is for host tensors. Transforms, modes and the compiler's passes see the views and the matrix
product that it stands for.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from rushlight._backends.arrays import host
from rushlight._core import dtypes, geometry
from rushlight._core.devices import CPU
from rushlight._core.dispatch import call
from rushlight._core.kinds import DryRunKind, Valueless, open_dry_run
from rushlight._core.primitive import Kernel, Plan, Primitive
from rushlight._core.spec import Spec, broadcast_spec
from rushlight._core.state import state
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives import pointwise, views
from rushlight._primitives.batching import unbatchable
from rushlight._primitives.families import General
from rushlight._primitives.matmul import is_by_columns, matmul

Labels = Sequence[Hashable]
_FLOATS = dtypes.float32, dtypes.float64


class Equation:
    """A label for each dimension of two operands and their result. Each is in at least two."""

    def __init__(self, left: Labels, right: Labels, result: Labels) -> None:
        self.left, self.right, self.result = left, right, result
        self.batch = [label for label in result if label in left and label in right]
        self.inner = [label for label in left if label not in result]
        self.rows = [label for label in result if label not in right]
        self.columns = [label for label in result if label not in left]
        # As in PyTorch, the operands change places if that makes the result contiguous.
        self.is_inner_product = bool(self.inner) and not self.rows and not self.columns
        is_product = self.inner and self.rows and self.columns
        is_swapped = is_product and result.index(self.columns[-1]) < result.index(self.rows[0])
        self.swapped = equation_of(right, left, result) if is_swapped else None
        self.shared = [(left.index(x), right.index(x)) for x in self.batch + self.inner]
        self.in_memory = self.batch + self.rows + self.columns  # if anything is summed
        self.memory_order = [result.index(label) for label in self.in_memory]
        self.sources = [(*left, *right).index(label) for label in result]
        leading = [self.batch] if self.batch else []
        self.groups = [*leading, self.rows, self.inner], [*leading, self.inner, self.columns]

    def __repr__(self) -> str:
        return f"{list(self.left)}, {list(self.right)} -> {list(self.result)}"


@functools.cache
def _numbered(*terms: tuple[int, ...]) -> Equation:
    return Equation(*terms)


@functools.lru_cache(maxsize=4096)
def equation_of(*terms: tuple[Hashable, ...]) -> Equation:
    """The one object for these labels, and for any others that are placed as they are."""
    numbers: dict[Hashable, int] = {}
    return _numbered(*(tuple(numbers.setdefault(x, len(numbers)) for x in each) for each in terms))


def _is_fake(x: Tensor) -> bool:
    """Such tensors go the same way as real ones, so that their gradients have the same strides."""
    return isinstance(x._kind_, Valueless) and not isinstance(x._kind_, DryRunKind)


def is_one_call(x: Tensor, y: Tensor) -> bool:
    """Whether the primitive serves these operands."""
    left, right = x._spec_, y._spec_
    return (
        state.stack.only_executes
        and (x._array_ is not None or _is_fake(x))
        and (y._array_ is not None or _is_fake(y))
        and open_dry_run() is None
        and left.dtype is right.dtype in _FLOATS
        and left.device is right.device is CPU
        and left.numel * right.numel > 0
    )


def sizes_agree(x: Tensor, y: Tensor, equation: Equation) -> bool:
    left, right = x._spec_.shape, y._spec_.shape
    for first, second in equation.shared:  # noqa: SIM110 - faster than `all`
        if left[first] != right[second]:
            return False
    return True


def contracted(x: Tensor, y: Tensor, equation: Equation) -> Tensor:
    """The sums of products. The sizes must agree."""
    if equation.swapped is not None:
        x, y, equation = y, x, equation.swapped
    if is_one_call(x, y) and not equation.is_inner_product:
        return call(contraction, x, y, equation)
    return _in_steps(x, y, equation)


def spread_over(x: Tensor, labels: Labels, order: Labels) -> Tensor:
    """A view with its dimensions in this order, and of size 1 for the labels that it lacks."""
    x = call(views.permute, x, tuple([labels.index(label) for label in order if label in labels]))
    for dim, label in enumerate(order):
        if label not in labels:
            x = x.unsqueeze(dim)
    return x


def _in_order(x: Tensor, labels: Labels, order: Labels) -> Tensor:
    return x if list(labels) == list(order) else spread_over(x, labels, order)


def _grouping(spec: Spec, labels: Labels, groups: Sequence[Labels]) -> tuple[list[int], list[int]]:
    """The order of dimensions, and the shape with one for each group."""
    order = [[labels.index(label) for label in group] for group in groups]
    shape = [math.prod([spec.shape[dim] for dim in dims]) for dims in order]
    return [dim for dims in order for dim in dims], shape


def _in_steps(x: Tensor, y: Tensor, equation: Equation) -> Tensor:
    left, right, result = equation.left, equation.right, equation.result
    if not equation.inner:
        return spread_over(x, left, result) * spread_over(y, right, result)
    if equation.is_inner_product and x.dtype is y.dtype:
        # A batch of inner products is slow as matrices of one row and one column.
        order, wide = equation.batch + equation.inner, dtypes.for_arithmetic(x.dtype)
        terms = _in_order(x, left, order).to(wide) * _in_order(y, right, order)
        total = terms.sum(list(range(len(equation.batch), len(order)))).to(x.dtype)
    else:
        first, second = (
            each.permute(order).reshape(shape)
            for each, labels, groups in zip((x, y), (left, right), equation.groups, strict=True)
            for order, shape in [_grouping(each._spec_, labels, groups)]
        )
        sizes = x._spec_.shape + y._spec_.shape
        total = call(matmul, first, second)
        total = total.view([sizes[equation.sources[dim]] for dim in equation.memory_order])
    return _in_order(total, equation.in_memory, result)


def _spread_spec(spec: Spec, labels: Labels, order: Labels) -> Spec:
    dims = [labels.index(label) if label in labels else -1 for label in order]
    shape, strides = (*spec.shape, 1), (*spec.strides, 1)
    return spec.strided([shape[dim] for dim in dims], [strides[dim] for dim in dims])


def _spread_specs(x: Spec, y: Spec, equation: Equation) -> tuple[Spec, Spec]:
    order = equation.result
    return _spread_spec(x, equation.left, order), _spread_spec(y, equation.right, order)


def _spec(x: Spec, y: Spec, equation: Equation) -> Spec:
    if not equation.inner:
        return broadcast_spec(_spread_specs(x, y, equation), x.dtype)
    sizes = x.shape + y.shape
    shape = [sizes[at] for at in equation.sources]
    return x.strided(shape, geometry.dense_strides(shape, equation.memory_order))


class _Regrouped(NamedTuple):
    spec: Spec
    of: Callable[[Array], Array]


def _regrouped(spec: Spec, labels: Labels, groups: Sequence[Labels]) -> _Regrouped:
    order, shape = _grouping(spec, labels, groups)
    layout = [spec.shape[dim] for dim in order], [spec.strides[dim] for dim in order]
    if (strides := geometry.view_strides(*layout, tuple(shape))) is not None:
        return _Regrouped(spec.strided(shape, strides), lambda x: x.transpose(order).reshape(shape))
    return _Regrouped(spec.fresh(shape), lambda x: x.transpose(order).copy().reshape(shape))


def _kernel(plan: Plan) -> Kernel:
    (x, y), (equation,), spec = plan.operands, plan.params, plan.spec
    if equation.inner:
        primitive: Primitive = matmul
        groups = equation.groups
    else:
        primitive = pointwise.mul
        groups = [
            [[label] * (label in labels) for label in equation.result]
            for labels in (equation.left, equation.right)
        ]
    first, second = (
        _regrouped(x, equation.left, groups[0]),
        _regrouped(y, equation.right, groups[1]),
    )
    multiply, left, right = primitive.plan((first.spec, second.spec)).kernel, first.of, second.of
    if not equation.inner:
        conform = host.conformer(spec)
        return lambda a, b: conform(multiply(left(a), right(b)))
    shape, strides, dtype = spec.shape, spec.byte_strides, spec.numpy
    return lambda a, b: np.ndarray(shape, dtype, multiply(left(a), right(b)), 0, strides)


def _transpose(g: Tensor, other: Tensor, spec: Spec, equation: Equation, side: int) -> Tensor:
    """The gradient of the operand with this spec, laid out as `_in_steps` would give it."""
    own, others = (equation.left, equation.right)[:: 1 - 2 * side]
    groups = equation.groups[side]
    if not equation.inner:
        groups = [[label for label in equation.result if label in own]]
    elif is_by_columns(_regrouped(spec, own, groups).spec):
        groups = [*groups[:-2], groups[-1], groups[-2]]
    order = tuple([label for group in groups for label in group])
    gradient = contracted(g, other, equation_of(equation.result, others, order))
    return _in_order(gradient, order, own)


def multiplications(plan: Plan) -> int:
    (x, _), (equation,) = plan.operands, plan.params
    count: int = plan.spec.numel
    return count * math.prod(x.shape[equation.left.index(label)] for label in equation.inner)


contraction = General(
    "contraction",
    "x, y; equation",
    spec=_spec,
    specialise=_kernel,
    derivatives=[
        lambda g, y, x_spec, equation: _transpose(g, y, x_spec, equation, 0),
        lambda g, x, y_spec, equation: _transpose(g, x, y_spec, equation, 1),
    ],
    linearity="each",
    batch=unbatchable("vmap batches the views and the product instead"),
    decompose=_in_steps,
)
