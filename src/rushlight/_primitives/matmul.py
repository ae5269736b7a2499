"""Matrix products."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from rushlight._backends.arrays import blas, host
from rushlight._backends.tuning import MAX_SMALL_MATRIX
from rushlight._core import dtypes
from rushlight._core.batching import with_sample_rank
from rushlight._core.devices import CPU
from rushlight._core.dispatch import call
from rushlight._core.primitive import Kernel, Plan
from rushlight._core.spec import Spec
from rushlight._core.symbolic import hint
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives import complex_numbers, views
from rushlight._primitives.batching import along, vectorized
from rushlight._primitives.copies import cat, is_half, stack, stack_kernel, widened
from rushlight._primitives.families import General, require_kind

if TYPE_CHECKING:
    from rushlight._compiler.ir import Ref
    from rushlight._compiler.ir.builder import Builder

Values = TypeVar("Values", Array, Tensor)

# Multiplications. From here on BLAS would wake its own threads, which then spin against the pool's.
_MIN_NATIVE = 2**18
_MIN_THREADED = 2**13  # for complex numbers or a vector, it may wake them from here on
_MIN_COMPLEX_ROWS = 4
_TINY_WEIGHT = 8  # NumPy calls BLAS for each matrix of a stack
_MIN_MATRIX = 2**10  # in each product of a batch; BLAS is quicker at smaller ones


def _product_spec(x: Spec, y: Spec) -> Spec:
    if x.dtype is not y.dtype:
        raise RuntimeError(f"a matrix product needs one dtype, not {x.dtype} and {y.dtype}")
    require_kind("a matrix product", x.dtype, "ifc")
    if x.shape[-1] != y.shape[-2] or x.shape[:-2] != y.shape[:-2]:
        raise RuntimeError(f"shapes {x.shape} and {y.shape} cannot be multiplied as matrices")
    return x.fresh((*x.shape[:-1], y.shape[-1]))


def _suits_blas(spec: Spec) -> bool:
    (rows, columns), (down, across) = spec.shape[-2:], spec.strides[-2:]
    return spec.is_contiguous or (across == 1 and down >= columns) or (down == 1 and across >= rows)


def _product_kernel(plan: Plan) -> Kernel:
    (x, y), spec = plan.operands, plan.spec
    kernel = _numpy_kernel(plan)
    if spec.numel * x.shape[-1] >= _MIN_THREADED:
        kernel = blas.with_fitting_threads(kernel, plan)
    sizes = *spec.shape[-2:], x.shape[-1]
    is_large = spec.numel * x.shape[-1] >= _MIN_NATIVE and math.prod(sizes) >= _MIN_MATRIX
    if not is_large or 1 in sizes or spec.dtype not in (dtypes.float32, dtypes.float64):
        return kernel
    from rushlight._backends.native import eager, products

    job = products.Product(spec.dtype.itemsize, spec.shape, x.shape[-1], x.strides, y.strides)
    return eager.EagerKernel(job, spec, kernel)


def _numpy_kernel(plan: Plan) -> Kernel:
    x, y = plan.operands
    wide, conform = dtypes.for_arithmetic(x.dtype), host.conformer(plan.spec)
    if x.shape[-1] == 1 and wide is x.dtype:
        return lambda a, b: np.multiply(a, b, order="C")  # BLAS is slow at outer products
    if wide is x.dtype and _suits_blas(x) and _suits_blas(y):
        return np.matmul if x.ndim == 2 else lambda a, b: conform(np.matmul(a, b))

    def kernel(*arrays: Array) -> Array:
        return conform(np.matmul(*(np.asarray(array, wide._numpy, "C") for array in arrays)))

    return kernel


def _left_transpose(g: Tensor, y: Tensor, x_spec: Spec) -> Tensor:
    return _laid_out_like(x_spec, g, y.mH)


def _right_transpose(g: Tensor, x: Tensor, y_spec: Spec) -> Tensor:
    return _laid_out_like(y_spec, x.mH, g)


def is_by_columns(spec: Spec) -> bool:
    return spec.strides[-2] == 1 and not spec.is_contiguous


def _laid_out_like(spec: Spec, x: Tensor, y: Tensor) -> Tensor:
    """`x @ y`. A transposed weight gets a transposed gradient, which then needs no reordering."""
    if is_by_columns(spec):
        return call(matmul, y.mT, x.mT).mT
    return call(matmul, x, y)


def _batch_product(plan: Plan, size: int, operands: list[Any], is_batched: list[bool]) -> Tensor:
    """Against a shared matrix, folds the samples into the rows of a single product."""
    x, y = operands
    if plan.spec.ndim > 2 or all(is_batched):
        return vectorized(plan, size, operands, is_batched)
    return x @ y if is_batched[0] else (y.mT @ x.mT).mT


def _batch_dot(plan: Plan, size: int, operands: list[Any], is_batched: list[bool]) -> Tensor:
    x, y = operands if is_batched[0] else operands[::-1]
    return (x.unsqueeze(1) @ y.unsqueeze(2)).view(size) if all(is_batched) else x @ y


def _lower_product(b: Builder, plan: Plan, x: Ref, y: Ref) -> Ref | None:
    is_supported = x.dtype.is_floating_point and len(x.shape) <= _MAX_LOWERED_RANK
    return b.product(x, y) if is_supported else None


def as_real(x: Tensor) -> Tensor:
    """With the two parts of each element side by side in the last dimension."""
    return call(views.view_as_real, x).flatten(-2)


def as_complex(x: Tensor) -> Tensor:
    return call(views.view_as_complex, x.unflatten(-1, (-1, 2)))


def _decomposed_product(x: Tensor, y: Tensor) -> Tensor:
    """In float32 for half precision. For complex numbers, each row of `y` also comes times i."""
    if not x.is_complex():
        return call(matmul, widened(x), widened(y))
    turned = call(complex_numbers.complex_, -y.imag, y.real)
    rows = call(cat, y.unsqueeze(-2), turned.unsqueeze(-2), y.ndim - 1).flatten(-3, -2)
    return as_complex(call(matmul, as_real(x), as_real(rows)))


def _is_converted(plan: Plan) -> bool:
    """A complex product with few rows would spend more on `y` than on the arithmetic."""
    has_rows = plan.spec.device is CPU and hint(plan.spec.shape[-2]) >= _MIN_COMPLEX_ROWS
    return is_half(plan) or (has_rows and plan.spec.dtype in (dtypes.complex64, dtypes.complex128))


def _is_tiny_stack(plan: Plan) -> bool:
    sizes = *plan.spec.shape[-2:], plan.operands[0].shape[-1]
    return max(map(hint, sizes)) <= MAX_SMALL_MATRIX and plan.spec.dtype.is_floating_point


def _generated_weight(plan: Plan) -> int:
    is_outer = hint(plan.operands[0].shape[-1]) == 1 and plan.spec.dtype.is_floating_point
    if _is_tiny_stack(plan):
        return _TINY_WEIGHT
    return is_outer or _is_converted(plan)


_MAX_LOWERED_RANK = 6  # the product kernels take four batch dimensions
# Both operands have the same leading dimensions, if any.
matmul: General = General(
    "mm",
    "x, y",
    spec=_product_spec,
    specialise=_product_kernel,
    derivatives=[_left_transpose, _right_transpose],
    linearity="each",
    batch=_batch_product,
    lower=_lower_product,
    decompose=_decomposed_product,
    decomposes_if=_is_converted,
    is_generated=_generated_weight,
)


def half_affine(x: Tensor, y: Tensor, bias: Tensor) -> Tensor:
    """`x @ y + bias` for half-precision matrices, rounded once. It saves no float32 copies."""
    product = call(matmul, widened(x.detach()), widened(y.detach()))
    return call(_affine, product, x, y, bias)


def _batch_affine(plan: Plan, size: int, operands: list[Any], is_batched: list[bool]) -> Tensor:
    _, x, y, bias = operands
    bias = with_sample_rank(bias, 2) if is_batched[3] else bias
    return (widened(x) @ widened(y) + widened(bias)).to(x.dtype)


# `product` is that of `x` and `y`, in float32. Its gradient goes straight to them.
_affine = General(
    "half_affine",
    "product, x, y, bias",
    spec=lambda product, x, y, bias: product.fresh(dtype=x.dtype),
    compute=lambda product, x, y, bias: product + host.widened(bias),
    derivatives=[None, _left_transpose, _right_transpose, lambda g: g],
    decompose=lambda product, x, y, bias: product + widened(bias),
    rounds_once=True,
    batch=_batch_affine,
)


def _dot_kernel(plan: Plan) -> Kernel:
    dtype = plan.spec.numpy
    if dtypes.for_arithmetic(plan.spec.dtype) is plan.spec.dtype:
        return lambda x, y: np.asarray(x.dot(y))
    return lambda x, y: np.asarray(host.widened(x).dot(host.widened(y)), dtype)


def _dot_spec(x: Spec, y: Spec) -> Spec:
    return _product_spec(x.fresh((1, *x.shape)), y.fresh((*y.shape, 1))).fresh(())


dot = General(
    "dot",
    "x, y",
    spec=_dot_spec,
    specialise=_dot_kernel,
    derivatives=[lambda g, y: g * y.conj(), lambda g, x: g * x.conj()],
    decompose=lambda x, y: (x.to(dtypes.for_arithmetic(x.dtype)) * y).sum().to(x.dtype),
    linearity="each",
    batch=_batch_dot,
)


def _cross_spec(x: Spec, y: Spec, dim: int) -> Spec:
    require_kind("cross", x.dtype, "ifc")
    return x.fresh()


_FEW_CROSSED = 256  # elements


def _crossed(x: Values, y: Values, dim: int) -> list[Values]:
    keys: list[Any] = [(*[slice(None)] * dim, at) for at in range(3)]
    a, b = [x[key] for key in keys], [y[key] for key in keys]
    return [a[at - 2] * b[at - 1] - a[at - 1] * b[at - 2] for at in range(3)]


def _cross_kernel(plan: Plan) -> Kernel:
    join, (dim,) = stack_kernel(plan), plan.params
    if plan.spec.numel <= _FEW_CROSSED:  # then fewer calls of NumPy beat fewer copies
        ahead, behind = np.array([1, 2, 0]), np.array([2, 0, 1])
        return lambda x, y: (
            x.take(ahead, dim) * y.take(behind, dim) - x.take(behind, dim) * y.take(ahead, dim)
        )
    return lambda x, y: join(*_crossed(x, y, dim))


# Both operands have one shape and dtype, which is not a half.
cross: General = General(
    "linalg_cross",
    "x, y; dim",
    spec=_cross_spec,
    specialise=_cross_kernel,
    derivatives=[
        lambda g, y, dim: call(cross, y.conj(), g, dim),
        lambda g, x, dim: call(cross, g, x.conj(), dim),
    ],
    decompose=lambda x, y, dim: call(stack, *_crossed(x, y, dim), dim),
    is_generated=lambda plan: plan.spec.dtype.is_floating_point,
    is_exact=True,
    linearity="each",
    batch=along("dim"),
)
