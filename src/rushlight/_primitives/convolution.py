"""Convolution in any number of dimensions, and its two transposes.

An input `x` is (samples, groups * channels, ...), a weight `w` is (groups * filters, channels, ...)
and an output `y` is (samples, groups * filters, ...). Each primitive makes one of the three from
the other two, by matrix products with the windows of `x`. `size` is the result's shape after its
first two dimensions. Operands have one dtype, and the caller has checked that their shapes fit.
"""

from __future__ import annotations

import functools
import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from rushlight._backends.arrays import host
from rushlight._core import dtypes
from rushlight._core.devices import CPU
from rushlight._core.dispatch import call
from rushlight._core.geometry import Shape, replaced
from rushlight._core.primitive import Kernel, Plan, Rule
from rushlight._core.spec import Spec
from rushlight._core.symbolic import hint, is_symbolic
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives import views
from rushlight._primitives.copies import widened
from rushlight._primitives.families import General
from rushlight._primitives.windows import Sliding, windows_for

if TYPE_CHECKING:
    from rushlight._backends.native.launch import Job
    from rushlight._compiler.ir import Ref
    from rushlight._compiler.ir.builder import Builder

_MIN_DEPTHWISE_ROW = 8  # windows, from which generated loops fill their vectors well enough
_MAX_WRITTEN_TAPS = 9  # that are added up in one expression, and not by a loop
_MIN_NATIVE = 2**18  # multiplications; fewer are not worth building the C for
# Windows are copied out a few samples at a time, up to this many elements, so they stay in cache.
_COPIED_AT_ONCE = 1 << 19


@functools.lru_cache(maxsize=64)
def _blocks(shape: Shape, taps: Shape, counts: Shape) -> list[slice]:
    step = max(_COPIED_AT_ONCE // max(shape[1] * math.prod(taps + counts), 1), 1)
    return [slice(start, start + step) for start in range(0, shape[0], step)]


def _window_columns(x: Array, taps: Shape, counts: Shape, sliding: Sliding, groups: int) -> Array:
    """For each group, a matrix with a column for each window of each sample."""
    windows = windows_for(x.shape, taps, counts, sliding).of(x)
    windows = windows.transpose(*range(1, x.ndim), 0, *range(x.ndim, windows.ndim))
    rows, columns = x.shape[1] // groups * math.prod(taps), len(x) * math.prod(counts)
    return np.ascontiguousarray(windows).reshape(groups, rows, columns)


def _matrices(array: Array, groups: int) -> Array:
    """For each group, a matrix with a row for each filter, which is the first dimension."""
    shape = groups, len(array) // groups, math.prod(array.shape[1:])
    return np.ascontiguousarray(host.widened(array)).reshape(shape)


def _output(x: Array, w: Array, size: Shape, sliding: Sliding, groups: int) -> Array:
    x, filters, taps = host.widened(x), _matrices(w, groups), w.shape[2:]
    y = np.empty((len(x), len(w), *size), x.dtype)
    for block in _blocks(x.shape, taps, size):
        part = y[block].swapaxes(0, 1)
        columns = _window_columns(x[block], taps, size, sliding, groups)
        part[...] = (filters @ columns).reshape(part.shape)
    return y


def _input(y: Array, w: Array, size: Shape, sliding: Sliding, groups: int) -> Array:
    filters, taps, counts = _matrices(w, groups).swapaxes(1, 2), w.shape[2:], y.shape[2:]
    product = np.multiply if filters.shape[2] == 1 else np.matmul  # BLAS is slow at outer products
    x = np.empty((len(y), groups * w.shape[1], *size), filters.dtype)
    for block in _blocks(x.shape, taps, counts):
        part = x[block]
        columns = product(filters, _matrices(y[block].swapaxes(0, 1), groups))
        columns = columns.reshape(x.shape[1], *taps, len(part), *counts)
        columns = columns.transpose(x.ndim - 1, *range(x.ndim - 1), *range(x.ndim, columns.ndim))
        part[...] = windows_for(part.shape, taps, counts, sliding).added(columns)
    return x


def _weight(x: Array, y: Array, size: Shape, sliding: Sliding, groups: int) -> Array:
    x, counts = host.widened(x), y.shape[2:]
    w = np.zeros((y.shape[1], x.shape[1] // groups, *size), x.dtype)
    for block in _blocks(x.shape, size, counts):
        columns = _window_columns(x[block], size, counts, sliding, groups)
        w += (_matrices(y[block].swapaxes(0, 1), groups) @ columns.swapaxes(1, 2)).reshape(w.shape)
    return w


def _by_role(plan: Plan) -> dict[str, Spec]:
    """The specs of the operands, and then of the result."""
    given = plan.primitive.operand_names
    return dict(zip([*given, *set("xwy") - set(given)], (*plan.operands, plan.spec), strict=True))


def native_job(plan: Plan, x_strides: Shape) -> Job | None:
    """The same work for the C kernels, if they can do it. They take only `x` with any strides."""
    from rushlight._backends.native import convolutions

    specs = _by_role(plan)
    (x, w, y), (_, sliding, groups) = (specs[role] for role in "xwy"), plan.params
    size, taps, counts = x.shape[2:], w.shape[2:], y.shape[2:]
    is_known = x.dtype in (dtypes.float32, dtypes.float64) and len(size) <= convolutions.MAX_RANK
    if not (is_known and x.numel and w.numel and y.numel and min(sliding.padding) >= 0):
        return None
    sizes = x.dtype.itemsize, x.shape[0], groups, w.shape[1], w.shape[0] // groups
    room = sliding.padded_size(size, taps, counts)
    *_, made = specs
    return convolutions.Convolution(
        made,
        *sizes,
        size,
        counts,
        taps,
        sliding.stride,
        sliding.padding,
        sliding.dilation,
        room,
        x_strides,
    )


def _work(plan: Plan) -> int:
    specs = _by_role(plan)
    return hint(specs["y"].numel * math.prod(specs["w"].shape[1:]))


def _kernel(plan: Plan, compute: Rule) -> Kernel:
    specs, conform, params = _by_role(plan), host.conformer(plan.spec), plan.params
    kernel = lambda *arrays: conform(compute(*arrays, *params))
    if _work(plan) < _MIN_NATIVE or (job := native_job(plan, specs["x"].strides)) is None:
        return kernel
    from rushlight._backends.native.eager import EagerKernel

    first = np.ascontiguousarray if plan.primitive is to_input else np.asarray
    return EagerKernel(job, plan.spec, kernel, lambda a, b: (first(a), np.ascontiguousarray(b)))


# What the first two dimensions of each tensor count. Where there are two, groups are the outer.
_AXES = {
    "x": (("samples",), ("groups", "channels")),
    "w": (("groups", "filters"), ("channels",)),
    "y": (("samples",), ("groups", "filters")),
}
_SHARED_BY = {"xy": "samples", "xw": "channels", "wy": "filters"}


def _place(role: str, axis: str, groups: int) -> tuple[int, int]:
    """The dimension that holds an axis, and how many repeats of the axis it holds."""
    dim = int(axis in _AXES[role][1])
    return dim, groups if _AXES[role][dim].index(axis) else 1


def _folded(batch: Tensor, dim: int, repeats: int) -> Tensor:
    """One tensor in which the samples of a batch lie side by side along an axis."""
    split = batch.reshape(replaced(batch.shape, dim + 1, repeats, batch.shape[dim + 1] // repeats))
    return split.movedim(0, dim + 1).flatten(dim, dim + 2)


def _lower(b: Builder, plan: Plan, first: Ref, second: Ref, *params: object) -> Ref | None:
    x_strides = first.strides
    if plan.primitive is to_input:
        first, x_strides = b.contiguous(first), plan.spec.strides
    if (job := native_job(plan, x_strides)) is None:
        return None
    inputs = [first, b.contiguous(second)]
    if not first.is_contiguous:
        return b.library_call(job, inputs, plan.spec)
    return b.convolution(job, inputs, plan.spec, plan.primitive is to_weight, _work(plan))


def _is_depthwise(plan: Plan) -> bool:
    """Whether each group has one channel and one filter, so that there is no matrix to speak of."""
    specs, (_, sliding, groups) = _by_role(plan), plan.params
    if groups == 1 or specs["w"].shape[:2] != (groups, 1) or not plan.spec.dtype.is_floating_point:
        return False
    is_plain = plan.primitive is not to_input or set(sliding.stride) == {1}
    spans = zip(specs["w"].shape[2:], sliding.dilation, sliding.padding, strict=True)
    is_within = all(0 <= padding <= (taps - 1) * step for taps, step, padding in spans)
    is_wide = hint(specs["y"].shape[-1]) >= _MIN_DEPTHWISE_ROW
    return plan.spec.device is CPU and is_plain and is_within and is_wide


def _windows(x: Tensor, taps: Shape, counts: Shape, sliding: Sliding) -> Tensor:
    """The windows of `x` with its padding, as `(..., *taps, *counts)`."""
    room = sliding.padded_size(x.shape[2:], taps, counts)
    x = widened(x)
    steps = (whole := x._spec_.fresh((*x.shape[:2], *room))).strides
    start = sum(step * padding for step, padding in zip(steps[2:], sliding.padding, strict=True))
    padded = views.scattered(x, whole, views.as_strided, x.shape, steps, start)
    moves = [x * y for x, y in zip(steps[2:] * 2, sliding.dilation + sliding.stride, strict=True)]
    shown = call(views.as_strided, padded, (*x.shape[:2], *taps, *counts), (*steps[:2], *moves), 0)
    return shown.contiguous()  # which orders the loops, and is never made


def _depthwise_output(x: Tensor, w: Tensor, size: Shape, sliding: Sliding, groups: int) -> Tensor:
    taps = w.shape[2:]
    windows, factors = _windows(x, taps, size, sliding), w.reshape(groups, *taps, *[1] * len(taps))
    if is_symbolic(*taps) or math.prod(taps) > _MAX_WRITTEN_TAPS:
        return (windows * factors).sum(tuple(range(2, w.ndim)))
    terms = (windows[:, :, *tap] * factors[:, *tap] for tap in np.ndindex(taps))
    return functools.reduce(operator.add, terms)


def _depthwise_input(y: Tensor, w: Tensor, size: Shape, sliding: Sliding, groups: int) -> Tensor:
    spans = zip(w.shape[2:], sliding.dilation, sliding.padding, strict=True)
    back = sliding._replace(padding=tuple((taps - 1) * x - padding for taps, x, padding in spans))
    return _depthwise_output(y, w.flip(tuple(range(2, w.ndim))), size, back, groups)


def _depthwise_weight(x: Tensor, y: Tensor, size: Shape, sliding: Sliding, groups: int) -> Tensor:
    counts = y.shape[2:]
    terms = _windows(x, size, counts, sliding) * y.reshape(*y.shape[:2], *[1] * len(size), *counts)
    # So each plane is read only once, and its rows are added as vectors.
    columns = terms.sum(tuple(range(x.ndim, terms.ndim - 1))) if len(size) > 1 else terms
    return columns.sum(-1).sum(0)


def _bilinear(
    name: str, roles: str, spec: Rule, compute: Rule, depthwise: Rule, *derivatives: Rule
) -> General:
    """One of the three primitives. `roles` has the letters of its operands and its result."""

    def batch(plan: Plan, size: int, operands: list[Any], is_batched: list[bool]) -> Tensor:
        """Folds one batch into an axis that it shares with the result, and two into groups."""
        *params, groups = plan.params
        if not size:
            return operands[is_batched[1]].new_zeros(size, *plan.spec.shape)
        pair = "".join(sorted(roles[is_batched[1]] + roles[2], key="xwy".index))
        axis = "groups" if all(is_batched) else _SHARED_BY[pair]
        folded = [
            _folded(each, *_place(role, axis, groups)) if batched else each
            for each, role, batched in zip(operands, roles, is_batched, strict=False)
        ]
        result = call(plan.primitive, *folded, *params, groups * (size if axis == "groups" else 1))
        (dim, repeats), shape = _place(roles[2], axis, groups), plan.spec.shape
        split = result.reshape(replaced(shape, dim, repeats, size, shape[dim] // repeats))
        return split.movedim(dim + 1, 0).reshape(size, *shape)

    signature = f"{roles[0]}, {roles[1]}; size, sliding, groups"
    return General(
        name,
        signature,
        spec=spec,
        specialise=lambda plan: _kernel(plan, compute),
        derivatives=derivatives,
        batch=batch,
        lower=_lower,
        decompose=depthwise,
        decomposes_if=_is_depthwise,
        is_generated=_is_depthwise,
        linearity="each",
    )


def _made(primitive: General, first: Tensor, second: Tensor, like: Spec, *params: Any) -> Tensor:
    return call(primitive, first, second, like.shape[2:], *params)


convolution: General = _bilinear(
    "convolution",
    "xwy",
    lambda x, w, size, sliding, groups: x.fresh((x.shape[0], w.shape[0], *size)),
    _output,
    _depthwise_output,
    lambda g, w, x_spec, sliding, groups: _made(to_input, g, w.conj(), x_spec, sliding, groups),
    lambda g, x, w_spec, sliding, groups: _made(to_weight, x.conj(), g, w_spec, sliding, groups),
)
to_input: General = _bilinear(
    "convolution_input",
    "ywx",
    lambda y, w, size, sliding, groups: y.fresh((y.shape[0], w.shape[1] * groups, *size)),
    _input,
    _depthwise_input,
    lambda g, w, y_spec, sliding, groups: _made(convolution, g, w.conj(), y_spec, sliding, groups),
    lambda g, y, w_spec, sliding, groups: _made(to_weight, g, y.conj(), w_spec, sliding, groups),
)
to_weight: General = _bilinear(
    "convolution_weight",
    "xyw",
    lambda x, y, size, sliding, groups: x.fresh((y.shape[1], x.shape[1] // groups, *size)),
    _weight,
    _depthwise_weight,
    lambda g, y, x_spec, sliding, groups: _made(to_input, y.conj(), g, x_spec, sliding, groups),
    lambda g, x, y_spec, sliding, groups: _made(convolution, x.conj(), g, y_spec, sliding, groups),
)
