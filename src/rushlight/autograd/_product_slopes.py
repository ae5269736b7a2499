"""The gradients of large float32 products, by a division wherever their values allow one.

`_primitives/scans.py` has formulas that hold at zeros and at any magnitude, but take many passes.
They serve for all other values, and their pullbacks for higher orders.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from rushlight._core import marks
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives import scans
from rushlight._primitives.batching import along
from rushlight._primitives.families import General
from rushlight.autograd._loops import on_arrays
from rushlight.autograd._pullback import pulled_back


def _of_product(g: Array, x: Array, dim: int) -> Array:
    return g * np.multiply.reduce(x, dim, np.float64, keepdims=True) / x


def _of_running_products(g: Array, x: Array, dim: int) -> Array:
    terms = np.multiply.accumulate(x, dim, np.float64)
    terms *= g
    backwards = np.flip(terms, dim)
    np.add.accumulate(backwards, dim, out=backwards)
    return np.divide(terms, x, out=terms)


def _slope(name: str, formula: Callable[..., Tensor], divided: Callable[..., Array]) -> General:
    @marks.traced_as(marks.Tracing.KERNEL)
    def compute(g: Array, x: Array, dim: int) -> Array:
        if x.all() and scans.stays_in_range(x, dim) and np.isfinite(g).all():
            return divided(g, x, dim)
        return on_arrays(lambda g, x: [formula(g, x, dim)], (g, x))[0]

    def gradients(
        seed: Tensor, g: Tensor, x: Tensor, dim: int, wanted: list[bool]
    ) -> list[Tensor | None]:
        return pulled_back(lambda g, x: [formula(g, x, dim)], wanted, lambda back: back(g, x, seed))

    return General(
        name,
        "g, x; dim",
        spec=lambda g, x, dim: x.fresh(),
        compute=compute,
        derivatives=[gradients, gradients],
        batch=along("dim"),
    )


_slope("prod_slope", scans.prod_slope, _of_product)
_slope("cumprod_slope", scans.cumprod_slope, _of_running_products)
