"""Counts the multiplications and additions of matrix products and convolutions."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from rushlight._core.missing import missing_name
from rushlight._subclasses.handlers import TorchDispatchMode

__all__ = ["FlopCounterMode"]

# For each primitive, from its result and arguments, how many products it sums.
_PRODUCTS: dict[str, Callable[..., int]] = {
    **dict.fromkeys(("mm", "bmm", "matmul"), lambda result, x, y: result.numel() * x.shape[-1]),
    "convolution": lambda y, x, w, *_: y.numel() * math.prod(w.shape[1:]),
    "convolution_input": lambda x, y, w, *_: y.numel() * math.prod(w.shape[1:]),
    "convolution_weight": lambda w, x, y, *_: y.numel() * math.prod(w.shape[1:]),
}


def _flops(name: str, result: Any, args: Sequence[Any]) -> int:
    products = _PRODUCTS.get(name)
    return 0 if products is None else 2 * products(result, *args)


class FlopCounterMode(TorchDispatchMode):
    """Counts within the block, backward passes included. With `display` it prints a table."""

    def __init__(self, display: bool = True, **others: Any) -> None:
        if asked := sorted(name for name, value in others.items() if value):
            raise NotImplementedError(f"FlopCounterMode's {', '.join(asked)} is not implemented")
        super().__init__()
        self.display = display
        self._counts: collections.Counter[Any] = collections.Counter()

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if func.overloadpacket.__name__ in _PRODUCTS:
            self._counts[func.overloadpacket] += _flops(func.overloadpacket.__name__, result, args)
        return result

    def __enter__(self) -> Any:
        self._counts.clear()
        return super().__enter__()

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        if self.display:
            print(self.get_table())

    def get_total_flops(self) -> int:
        """The count so far."""
        return self._counts.total()

    def get_flop_counts(self) -> dict[str, dict[Any, int]]:
        """The count for each operator, under "Global"."""
        return {"Global": dict(self._counts)}

    def get_table(self) -> str:
        """The counts as text."""
        rows = [*self._counts.most_common(), ("total", self.get_total_flops())]
        return "\n".join(f"{name!s:32} {count:>20,}" for name, count in rows)


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
