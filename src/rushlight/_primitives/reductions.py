"""Primitives that combine the elements along some dimensions."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight._backends import tuning
from rushlight._backends.arrays import host, sums
from rushlight._core import dtypes
from rushlight._core.dispatch import call
from rushlight._core.geometry import Shape
from rushlight._core.primitive import PRIMITIVES, Kernel, Plan, Rule
from rushlight._core.spec import Spec
from rushlight._core.symbolic import hint
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives.batching import along
from rushlight._primitives.copies import arange, in_double, is_half, widened
from rushlight._primitives.families import General, require_kind
from rushlight._primitives.pointwise import div, select

_SUMMED_BY_BLAS = dtypes.float32, dtypes.float64


@functools.lru_cache(maxsize=256)
def reduced_shape(shape: Shape, dims: Shape, keepdim: bool) -> Shape:
    if keepdim:
        return tuple(1 if dim in dims else size for dim, size in enumerate(shape))
    return tuple(size for dim, size in enumerate(shape) if dim not in dims)


def restored(reduced: Tensor, x_spec: Spec, dims: Shape) -> Tensor:
    """A reduction's result, or its gradient, with the reduced dimensions back as size 1."""
    return reduced.reshape(reduced_shape(x_spec.shape, dims, keepdim=True))


def _suits_blas(x: Spec, dims: Shape, keepdim: bool) -> bool:
    """Whether a sum is one of a matrix's rows or columns, which are not short."""
    is_block = dims in (x.dims[: len(dims)], x.dims[x.ndim - len(dims) :])
    is_long = not x.ndim or hint(x.shape[-1]) >= tuning.MIN_BLAS_SUM_ROW or len(dims) == x.ndim
    return x.is_contiguous and x.dtype in _SUMMED_BY_BLAS and is_block and is_long


def _sum_kernel(plan: Plan) -> Kernel:
    (x,), (dims, keepdim), spec = plan.operands, plan.params, plan.spec
    conform = host.conformer(spec)
    reduce: Any = np.add.reduce
    count = _count(x, dims)
    total = dtypes.for_arithmetic(spec.dtype)
    if not dims:
        return lambda array: host.copied(array, spec)
    is_plain = x.is_contiguous and x.dtype is total
    # NumPy adds pairwise only along the axis that is innermost in memory.
    is_pairwise = is_plain and dims[0] == x.ndim - len(dims)
    is_long = total._differentiable and count > tuning.SHORT_SUM and not is_pairwise
    is_worthwhile = x.numel >= tuning.MIN_BLOCKED_SUM or (is_long and x.numel)
    if (
        is_plain
        and total._kind == "f"
        and is_worthwhile
        and (add := sums.sum_kernel(x.shape, dims))
    ):
        return lambda array: add(array).reshape(spec.shape)
    if is_long:
        total = dtypes.promote_types(total, dtypes.float64)
    if total is spec.dtype and not spec.ndim:
        numpy_total = None if x.dtype is total else total._numpy
        return lambda array: np.asarray(reduce(array, None, numpy_total))
    if is_plain and total is spec.dtype:
        return lambda array: reduce(array, dims, None, None, keepdim)
    return lambda array: conform(reduce(array, dims, total._numpy, None, keepdim))


@functools.lru_cache(maxsize=256)
def _count(x: Spec, dims: Shape) -> int:
    return math.prod(x.shape[dim] for dim in dims)


def _mean_kernel(plan: Plan) -> Kernel:
    total = _sum_kernel(plan)
    count = np.array(_count(plan.operands[0], plan.params[0]), plan.spec.numpy)
    return lambda array: np.divide(result := total(array), count, out=result)


def _decomposed_mean(x: Any, dims: Shape, keepdim: bool) -> Any:
    return call(div, call(sum_, x, dims, keepdim), _count(x._spec_, dims))


def _guarded_mean_kernel(plan: Plan) -> Kernel:
    plain, (dims, keepdim), conform = _mean_kernel(plan), plan.params, host.conformer(plan.spec)
    double = dtypes.promote_types(plan.spec.dtype, dtypes.float64)._numpy

    def kernel(x: Array) -> Array:
        result = plain(x)
        if not x.size or np.count_nonzero(np.isfinite(result)) == result.size:
            return result
        return conform(np.mean(x, dims, double, keepdims=keepdim))

    return kernel


def _decomposed_guarded_mean(x: Tensor, dims: Shape, keepdim: bool) -> Tensor:
    return _decomposed_mean(in_double(x), dims, keepdim).to(x.dtype)


def _mean_transpose(g: Tensor, x_spec: Spec, dims: Shape) -> Tensor:
    """Expands and then divides, so that the gradient has memory of its own, to write or view."""
    return _sum_transpose(g, x_spec, dims) / _count(x_spec, dims)


def _sum_spec(x: Spec, dims: Shape, keepdim: bool) -> Spec:
    dtype = x.dtype if x.dtype._differentiable else dtypes.int64
    return x.fresh(reduced_shape(x.shape, dims, keepdim), dtype)


def _sum_transpose(g: Tensor, x_spec: Spec, dims: Shape) -> Tensor:
    return restored(g, x_spec, dims).expand(x_spec.shape)


def _extreme_spec(name: str, dtype: dtypes.dtype | None = None) -> Callable[..., Spec]:
    def spec(x: Spec, dims: Shape, keepdim: bool) -> Spec:
        require_kind(name, x.dtype, "bif")
        for dim in dims:
            if not x.shape[dim]:
                raise IndexError(f"{name} has nothing to choose from: dimension {dim} has size 0")
        return x.fresh(reduced_shape(x.shape, dims, keepdim), dtype)

    return spec


def is_tied(x: Tensor, y: Tensor) -> Tensor:
    """Where they are equal. NaN counts as equal to NaN."""
    return (x == y) | (x.isnan() & y.isnan())


def shared_among_ties(g: Tensor, x: Tensor, out: Tensor, x_spec: Spec, dims: Shape) -> Tensor:
    """The derivative of an extreme: the elements that equal it get equal shares."""
    tied = is_tied(x, restored(out, x_spec, dims))
    return select(tied, restored(g, x_spec, dims) / call(sum_, tied, dims, True))


def _reduction(
    name: str, spec: Callable[..., Spec], derivative: Rule | None, **traits: Any
) -> General:
    return General(
        name, "x; dims, keepdim", spec=spec, derivatives=[derivative], batch=along("dims"), **traits
    )


def _lowered_as(kind: str, name: str) -> dict[str, Any]:
    """Half precision is reduced in float32."""
    return {
        "lower": lambda b, plan, x, dims, keepdim: b.reduce(kind, x, dims, plan.spec.dtype),
        "decompose": lambda x, dims, keepdim: call(PRIMITIVES[name], widened(x), dims, keepdim),
        "decomposes_if": is_half,
    }


def _extreme(name: str, ufunc: np.ufunc, kind: str) -> General:
    def compute(x: Array, dims: Shape, keepdim: bool) -> Array:
        return ufunc.reduce(host.widened(x), dims, keepdims=keepdim)

    return _reduction(
        name,
        _extreme_spec(name),
        shared_among_ties,
        compute=compute,
        **_lowered_as(kind, name),
        is_generated=True,
        is_exact=True,
    )


def _position_of_extreme(name: str, find: Callable[..., Array], extreme: General) -> General:
    """Its `dims` has one dimension, or none for a 0-dim tensor."""

    def compute(x: Array, dims: Shape, keepdim: bool) -> Array:
        return find(host.widened(x), *dims, keepdims=keepdim) if dims else np.zeros(x.shape)

    def decompose(x: Tensor, dims: Shape, keepdim: bool) -> Tensor:
        if not dims:
            return x.new_zeros(x.shape, dtype=dtypes.int64)
        (dim,), is_best = dims, (x == call(extreme, x, dims, True)) | (x != x)
        positions = call(arange, x.shape[dim], x.device).view(-1, *[1] * (x.ndim - dim - 1))
        return select(is_best, positions, x.shape[dim]).amin(dims)

    spec = _extreme_spec(name, dtypes.int64)
    return _reduction(name, spec, None, compute=compute, decompose=decompose)


def _mean(name: str, kernel: Callable[[Plan], Kernel], decompose: Rule) -> General:
    return _reduction(
        name, _sum_spec, _mean_transpose, specialise=kernel, decompose=decompose, linearity="joint"
    )


sum_ = _reduction(
    "sum",
    _sum_spec,
    _sum_transpose,
    specialise=_sum_kernel,
    **_lowered_as("sum", "sum"),
    is_generated=lambda plan: not _suits_blas(*plan.arguments),
    linearity="joint",
)
# For float32 and wider; the public function widens the rest first.
mean = _mean("mean", _mean_kernel, _decomposed_mean)
# A mean whose sum does not overflow in float32.
guarded_mean = _mean("guarded_mean", _guarded_mean_kernel, _decomposed_guarded_mean)
amax = _extreme("amax", np.maximum, "max")
amin = _extreme("amin", np.minimum, "min")
argmax = _position_of_extreme("argmax", np.ndarray.argmax, amax)
argmin = _position_of_extreme("argmin", np.ndarray.argmin, amin)
