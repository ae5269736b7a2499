"""A linear layer as one primitive, which spares a transpose, a sum and two views their Python.

It is for host tensors while no interpreter is open. Those see the primitives that it stands for.
"""

from __future__ import annotations

import math

from rushlight._core import dtypes
from rushlight._core.devices import CPU
from rushlight._core.dispatch import call
from rushlight._core.primitive import Kernel, Plan
from rushlight._core.spec import Spec
from rushlight._core.state import runs_plainly
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives import pointwise, views
from rushlight._primitives.batching import unbatchable
from rushlight._primitives.families import General
from rushlight._primitives.matmul import matmul


def fits(x: Tensor, weight: Tensor, bias: Tensor) -> bool:
    if x._array_ is None or weight._array_ is None or bias._array_ is None:
        return False
    rows, matrix, vector = x._spec_, weight._spec_, bias._spec_
    return (
        runs_plainly()
        and rows.dtype is matrix.dtype is vector.dtype in (dtypes.float32, dtypes.float64)
        and rows.device is matrix.device is vector.device is CPU
        and rows.is_contiguous  # or else its gradient, or the weight's, takes its layout
        and matrix.is_contiguous
        and rows.ndim >= 2
        and vector.ndim == 1
        and matrix.shape == (vector.shape[0], rows.shape[-1])
        and rows.numel * matrix.numel > 0
    )


def _as_rows(shape: tuple[int, ...]) -> tuple[int, int]:
    return math.prod(shape[:-1]), shape[-1]


def _kernel(plan: Plan) -> Kernel:
    (x, weight, bias), result = plan.operands, plan.spec.shape
    rows = x.fresh(_as_rows(x.shape))
    product = matmul.plan((rows, weight.strided(weight.shape[::-1], weight.strides[::-1])))
    multiply = product.kernel
    add = pointwise.add.writer(pointwise.add.plan((product.spec, bias)), product.spec, True)

    def kernel(x: Array, weight: Array, bias: Array) -> Array:
        total = multiply(x.reshape(rows.shape), weight.T)
        add(total, total, bias)
        return total if total.ndim == len(result) else total.reshape(result)

    return kernel


def _rows(x: Tensor) -> Tensor:
    return x if x._spec_.ndim == 2 else x.reshape(_as_rows(x._spec_.shape))


def _spec(x: Spec, weight: Spec, bias: Spec) -> Spec:
    return x.fresh((*x.shape[:-1], weight.shape[0]))


def _in_steps(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return x @ weight.transpose(0, 1) + bias


def _weight_gradient(g: Tensor, x: Tensor) -> Tensor:
    return call(views.permute, _rows(g), (1, 0)) @ _rows(x)


linear = General(
    "linear",
    "x, weight, bias",
    spec=_spec,
    specialise=_kernel,
    derivatives=[lambda g, weight: g @ weight, _weight_gradient, lambda g: g],
    batch=unbatchable("vmap batches the product and the sum instead"),
    decompose=_in_steps,
)
