"""Programs as graphs: trace a module, edit its graph, and generate Python from the result."""

from typing import TYPE_CHECKING

from rushlight._core.missing import explain_missing_names_in as _explain_missing_names_in
from rushlight._core.missing import lazy_submodules as _lazy_submodules
from rushlight._core.naming import publish as _publish
from rushlight.fx._symbolic_trace import PH, Tracer, symbolic_trace, wrap
from rushlight.fx.graph import Graph
from rushlight.fx.graph_module import GraphModule
from rushlight.fx.interpreter import Interpreter, Transformer
from rushlight.fx.node import Node, has_side_effect, map_arg
from rushlight.fx.proxy import Proxy
from rushlight.fx.subgraph_rewriter import replace_pattern

__all__ = [
    "PH",
    "Graph",
    "GraphModule",
    "Interpreter",
    "Node",
    "Proxy",
    "Tracer",
    "Transformer",
    "has_side_effect",
    "map_arg",
    "replace_pattern",
    "symbolic_trace",
    "wrap",
]

_publish(__name__, __all__)

if not TYPE_CHECKING:
    __getattr__ = _lazy_submodules(__name__)
    _explain_missing_names_in(__name__)
