"""Run a graph, and note on each node what its result was like."""

from __future__ import annotations

from typing import Any, NamedTuple

from rushlight._core import dtypes, layouts
from rushlight._core.geometry import Size
from rushlight._tensor import Tensor
from rushlight.fx.interpreter import Interpreter
from rushlight.fx.node import Node, leaves_of, map_aggregate

_FORMATS = layouts.contiguous_format, layouts.channels_last, layouts.channels_last_3d


class TensorMetadata(NamedTuple):
    shape: Size
    dtype: dtypes.dtype
    requires_grad: bool
    stride: tuple[int, ...]
    memory_format: layouts.memory_format | None
    is_quantized: bool
    qparams: dict[str, object]


def _extract_tensor_metadata(x: Tensor) -> TensorMetadata:
    form = next((each for each in _FORMATS if x.is_contiguous(memory_format=each)), None)
    return TensorMetadata(x.shape, x.dtype, x.requires_grad, x.stride(), form, False, {})


class ShapeProp(Interpreter):
    """Sets `meta["type"]` of every node, and `meta["tensor_meta"]` of those that give tensors."""

    def run_node(self, n: Node) -> Any:
        result = super().run_node(n)
        if any(isinstance(x, Tensor) for x in leaves_of(result)):
            n.meta["tensor_meta"] = map_aggregate(
                result, lambda x: _extract_tensor_metadata(x) if isinstance(x, Tensor) else x
            )
        n.meta["type"] = type(result)
        return result

    def propagate(self, *args: object) -> Any:
        return self.run(*args)
