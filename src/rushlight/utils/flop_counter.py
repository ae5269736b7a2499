"""Counts the multiplications and additions of matrix products and convolutions."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from rushlight._core.missing import missing_name
from rushlight._subclasses.handlers import TorchDispatchMode
from rushlight.utils.module_tracker import ModuleTracker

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
    """Counts within the block, backward passes included, in all and for each module.

    With `display` it prints a table, of modules down to `depth` levels. `mods` is not needed, since
    modules are noticed as they are called.
    """

    def __init__(
        self,
        mods: object = None,
        depth: int = 2,
        display: bool = True,
        custom_mapping: dict[Any, Any] | None = None,
    ) -> None:
        if custom_mapping:
            raise NotImplementedError("FlopCounterMode's custom_mapping is not implemented")
        super().__init__()
        self.depth, self.display, self.mod_tracker = depth, display, ModuleTracker()
        self.flop_counts: dict[str, collections.Counter[Any]] = collections.defaultdict(
            collections.Counter
        )

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if (name := func.overloadpacket.__name__) in _PRODUCTS:
            for path in self.mod_tracker.parents:
                self.flop_counts[path][func.overloadpacket] += _flops(name, result, args)
        return result

    def __enter__(self) -> Any:
        self.flop_counts.clear()
        self.mod_tracker.__enter__()
        return super().__enter__()

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        self.mod_tracker.__exit__()
        if self.display:
            print(self.get_table())

    def get_total_flops(self) -> int:
        """The count so far."""
        return self.flop_counts["Global"].total()

    def get_flop_counts(self) -> dict[str, dict[Any, int]]:
        """The count for each operator, under "Global" and under the path of each module."""
        return {path: dict(counts) for path, counts in self.flop_counts.items()}

    def get_table(self, depth: int | None = None) -> str:
        """The counts as text: by operator, by module and in all."""
        depth = self.depth if depth is None else depth
        paths = [x for x in sorted(self.flop_counts) if x != "Global" and x.count(".") < depth]
        rows = self.flop_counts["Global"].most_common()
        rows += [(path, self.flop_counts[path].total()) for path in paths]
        rows.append(("total", self.get_total_flops()))
        return "\n".join(f"{name!s:32} {count:>20,}" for name, count in rows)


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
