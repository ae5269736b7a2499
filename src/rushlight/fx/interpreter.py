"""Run a graph a node at a time, on values or, to make another graph, on proxies."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from rushlight.fx._names import member
from rushlight.fx._symbolic_trace import Tracer
from rushlight.fx.graph import Graph
from rushlight.fx.graph_module import GraphModule
from rushlight.fx.node import Argument, Node, rebuild
from rushlight.fx.proxy import Proxy
from rushlight.nn import Module

Args = Sequence[Any]
Kwargs = Mapping[str, Any]


class Interpreter:
    """Runs each node by the method that is named after its op. Subclasses override these."""

    def __init__(
        self, module: Module, garbage_collect_values: bool = True, graph: Graph | None = None
    ) -> None:
        self.module, self.garbage_collect_values = module, garbage_collect_values
        self.graph: Graph = module.graph if graph is None else graph
        self.submodules = dict(module.named_modules())
        self.env: dict[Node, Any] = {}

    def run(self, *args: object, initial_env: dict[Node, Any] | None = None) -> Any:
        """The graph's result. Nodes that have a value in `initial_env` are not run."""
        self.env = {} if initial_env is None else initial_env
        self.args_iter = iter(args)
        last_user = {used: node for node in self.graph.nodes for used in node.all_input_nodes}
        for node in self.graph.nodes:
            if node not in self.env:
                try:
                    self.env[node] = self.run_node(node)
                except Exception as error:
                    error.add_note(f"in the node {node.format_node()}")
                    raise
            if node.op == "output":
                return self.env[node]
            for used in node.all_input_nodes if self.garbage_collect_values else ():
                if last_user.get(used) is node:
                    del self.env[used]
        return None

    def boxed_run(self, args_list: list[object]) -> Any:
        """As `run`, but it empties the list, so that each input is freed after its last use."""
        inputs = self.graph.find_nodes(op="placeholder")
        env = dict(zip(inputs, args_list, strict=True))
        args_list.clear()
        return self.run(initial_env=env)

    def run_node(self, n: Node) -> Any:
        return getattr(self, n.op)(n.target, *self.fetch_args_kwargs_from_env(n))

    def placeholder(self, target: str, args: Args, kwargs: Kwargs) -> Any:
        if target.startswith("*"):
            return {} if target.startswith("**") else tuple(self.args_iter)
        for value in self.args_iter:
            return value
        if not args:
            raise RuntimeError(f"the graph's input {target!r} was not given")
        return args[0]

    def get_attr(self, target: str, args: Args, kwargs: Kwargs) -> Any:
        return self.fetch_attr(target)

    def call_function(self, target: Any, args: Args, kwargs: Kwargs) -> Any:
        return target(*args, **kwargs)

    def call_method(self, target: str, args: Args, kwargs: Kwargs) -> Any:
        return getattr(args[0], target)(*args[1:], **kwargs)

    def call_module(self, target: str, args: Args, kwargs: Kwargs) -> Any:
        return self.fetch_attr(target)(*args, **kwargs)

    def output(self, target: str, args: Args, kwargs: Kwargs) -> Any:
        return args[0]

    def fetch_attr(self, target: str) -> Any:
        return member(self.module, target)

    def fetch_args_kwargs_from_env(self, n: Node) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return self.map_nodes_to_values(n.args, n), self.map_nodes_to_values(n.kwargs, n)

    def map_nodes_to_values(self, args: Argument, n: Node) -> Any:
        def value(x: Argument) -> object:
            if isinstance(x, Node) and x not in self.env:
                raise RuntimeError(f"{n} uses {x}, which has no value yet")
            return self.env[x] if isinstance(x, Node) else x

        return rebuild(args, value)


class Transformer(Interpreter):
    """Runs a graph on proxies. What a subclass's methods do to them is the new graph."""

    def __init__(self, module: GraphModule) -> None:
        super().__init__(module)
        self.tracer = Tracer()
        self.tracer.root = module
        self.tracer.graph = self.new_graph = Graph()

    def placeholder(self, target: str, args: Args, kwargs: Kwargs) -> Proxy:
        return self.tracer.proxy(self.new_graph.create_node("placeholder", target, args))

    def get_attr(self, target: str, args: Args, kwargs: Kwargs) -> Proxy:
        return self.tracer.create_proxy("get_attr", target, args, kwargs)

    def call_function(self, target: Any, args: Args, kwargs: Kwargs) -> Any:
        return self.tracer.create_proxy("call_function", target, args, kwargs)

    def call_method(self, target: str, args: Args, kwargs: Kwargs) -> Any:
        return self.tracer.create_proxy("call_method", target, args, kwargs)

    def call_module(self, target: str, args: Args, kwargs: Kwargs) -> Any:
        return self.tracer.create_proxy("call_module", target, args, kwargs)

    def transform(self) -> GraphModule:
        self.new_graph.output(self.tracer.create_arg(self.run()))
        return GraphModule(self.module, self.new_graph)
