"""Running sums and products. No derivative here divides, so zeros need no special case."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight.arrays import host
from rushlight.core import dtypes
from rushlight.core.dispatch import call
from rushlight.core.geometry import replaced
from rushlight.core.spec import Spec
from rushlight.core.tensor_base import Array, Tensor
from rushlight.primitives import copies
from rushlight.primitives.families import General


def _wide(x: Array) -> Any:
    """The dtype to accumulate in. A scan cannot add pairwise, so it takes double precision."""
    return dtypes.promote_types(dtypes.from_numpy(x.dtype), dtypes.float64)._numpy


def _accumulated(ufunc: np.ufunc, x: Array, dim: int) -> Array:
    is_exact = x.dtype.kind in "biu"
    return ufunc.accumulate(host.widened(x), dim, x.dtype if is_exact else _wide(x))


def _shifted(products: Tensor, dim: int) -> Tensor:
    """From the products up to and including each element, those of the elements before it."""
    length = products.shape[dim]
    one = products.new_ones(replaced(products.shape, dim, 1))
    return call(copies.cat, one, products, dim).narrow(dim, 0, length)


def _cumsum_transpose(g: Tensor, dim: int) -> Tensor:
    return call(cumsum, g.flip(dim), dim).flip(dim)


def _prod_slope(g: Tensor, x: Tensor, dim: int) -> Tensor:
    before = _shifted(call(cumprod, x, dim), dim)
    after = _shifted(call(cumprod, x.flip(dim), dim), dim).flip(dim)
    return g * (before * after).conj()


def _cumprod_slope(g: Tensor, x: Tensor, out: Tensor, dim: int) -> Tensor:
    """Solve `total[i] = g[i] + x[i + 1] * total[i + 1]`, doubling the reach in each round."""
    length = g.shape[dim]
    total, links, reach = g, x.conj(), 1  # links[i] multiplies the `reach` elements from i on
    while reach < length:
        near = length - reach
        if reach > 1:
            links = links.narrow(dim, 0, near + 1) * links.narrow(dim, reach // 2, near + 1)
        carried = links.narrow(dim, 1, near) * total.narrow(dim, reach, near)
        total = total.slice_scatter(total.narrow(dim, 0, near) + carried, dim, 0, near)
        reach *= 2
    return total * _shifted(out, dim).conj()


def _same_shape(x: Spec, dim: int) -> Spec:
    return x.fresh()


# The operands of these three have at least one dimension, and already the dtype of the result.
cumsum: General = General(
    "cumsum",
    "x; dim",
    spec=_same_shape,
    compute=lambda x, dim: _accumulated(np.add, x, dim),
    derivatives=[_cumsum_transpose],
    linearity="joint",
)
cumprod: General = General(
    "cumprod",
    "x; dim",
    spec=_same_shape,
    compute=lambda x, dim: _accumulated(np.multiply, x, dim),
    derivatives=[_cumprod_slope],
)
prod = General(
    "prod",
    "x; dim",
    spec=lambda x, dim: x.fresh(replaced(x.shape, dim, 1)),
    compute=lambda x, dim: np.multiply.reduce(host.widened(x), dim, keepdims=True),
    derivatives=[_prod_slope],
)
