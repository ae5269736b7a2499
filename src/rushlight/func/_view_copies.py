"""A view and a copy of it as one primitive, for graphs in which no two tensors share memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight._backends.arrays import host
from rushlight._core.dispatch import call
from rushlight._core.primitive import Kernel, Plan, Primitive
from rushlight._core.spec import Spec
from rushlight._core.tensor import Storage, Tensor
from rushlight._primitives import copies
from rushlight._primitives.families import General, ViewOf
from rushlight.autograd._pullback import Pullback

Params = tuple[Any, ...]


def _contiguous_copy(x: Tensor) -> Tensor:
    return call(copies.convert, x, x._spec_.fresh())


def _kernel(plan: Plan) -> Kernel:
    (x,), (view, params) = plan.operands, plan.params
    window, spec = view.plan((x, *params)), plan.spec
    return lambda x: host.copied(Storage(np.ravel(x, "K")).window(window.spec, window.shift), spec)


def _gradient(g: Tensor, x_spec: Spec, view: Primitive, params: Params) -> Tensor:
    pullback = Pullback(lambda x: [call(view, x, *params)], 1, (0,))
    return pullback(call(copies.convert, g.new_zeros(x_spec.shape), x_spec), g)[0]


def _batch(plan: Plan, size: int, operands: list[Any], is_batched: list[bool]) -> Tensor:
    view: ViewOf = plan.params[0]
    of_one = view.plan((*plan.operands, *plan.params[1]))
    return _contiguous_copy(view.batch(of_one, size, operands, is_batched))


# Its operand has no gaps.
view_copy = General(
    "view_copy",
    "x; view, params",
    spec=lambda x, view, params: view.plan((x, *params)).spec.fresh(),
    specialise=_kernel,
    derivatives=[_gradient],
    linearity="joint",
    batch=_batch,
    decompose=lambda x, view, params: _contiguous_copy(call(view, x, *params)),
)
