"""The gradients of long float32 products, by a division wherever their values allow one.

`_primitives/scans.py` has formulas that hold at zeros and at any magnitude, but take many passes.
They serve for all other values, and their pullbacks for higher orders.
"""

from __future__ import annotations

from collections.abc import Callable

from rushlight._backends.arrays import products
from rushlight._core import marks
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives import scans
from rushlight._primitives.batching import along
from rushlight._primitives.families import General
from rushlight.autograd._loops import on_arrays
from rushlight.autograd._pullback import pulled_back


def _slope(name: str, formula: Callable[..., Tensor], is_running: bool) -> General:
    @marks.traced_as(marks.Tracing.KERNEL)
    def compute(g: Array, x: Array, dim: int) -> Array:
        if (divided := products.in_double(x, dim, is_running, g)) is not None:
            return divided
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


_slope("prod_slope", scans.prod_slope, is_running=False)
_slope("cumprod_slope", scans.cumprod_slope, is_running=True)
