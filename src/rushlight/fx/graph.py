"""A list of nodes in the order in which they run, and the ways to edit it."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rushlight.fx._codegen import PythonCode, python_code
from rushlight.fx._names import Namespace, member, name_of
from rushlight.fx.node import OPS, Argument, Link, Node, Target, map_arg
from rushlight.nn import Module

if TYPE_CHECKING:
    from rushlight.fx.graph_module import GraphModule

Args = Sequence[Argument] | None
Kwargs = Mapping[str, Argument] | None

_NO_DEFAULT = object()


class _Nodes:
    """The nodes of a graph, which may be edited during a loop over them."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def _walk(self, direction: str) -> Iterator[Node]:
        link: Link = self._graph._ends
        while isinstance(link := getattr(link, direction), Node):
            if not link._erased:
                yield link

    def __iter__(self) -> Iterator[Node]:
        return self._walk("_next")

    def __reversed__(self) -> Iterator[Node]:
        return self._walk("_prev")

    def __len__(self) -> int:
        return self._graph._length


class _Ends(Link):
    """What comes before the first node and after the last. Passes know it by its `op`."""

    op, name, target = "root", "", ""

    def __init__(self) -> None:
        self._prev = self._next = self


class Graph:
    """A function as nodes. New nodes go at the end, unless an insertion point is set."""

    def __init__(
        self,
        owning_module: GraphModule | None = None,
        tracer_cls: type | None = None,
        tracer_extras: dict[str, Any] | None = None,
    ) -> None:
        self.owning_module = owning_module
        self._tracer_cls, self._tracer_extras = tracer_cls, tracer_extras
        self._ends, self._length, self._namespace = _Ends(), 0, Namespace()
        self._point: tuple[Link, bool] = self._ends, False  # a place, and whether to go after it

    @property
    def nodes(self) -> _Nodes:
        return _Nodes(self)

    def find_nodes(self, *, op: str, target: Target | None = None, sort: bool = True) -> list[Node]:
        """The nodes with this op, and this target if one is given, in order."""
        return [x for x in self.nodes if x.op == op and (target is None or x.target == target)]

    def output_node(self) -> Node:
        for node in reversed(self.nodes):
            if node.op == "output":
                return node
        raise RuntimeError("the graph has no output node")

    # Adding nodes

    def create_node(
        self,
        op: str,
        target: Target,
        args: Args = None,
        kwargs: Kwargs = None,
        name: str | None = None,
        type_expr: object = None,
    ) -> Node:
        """Add a node at the insertion point. Its name is made unique."""
        if not isinstance(args, (tuple, list, type(None))):
            raise TypeError(f"a node's args must be a tuple, not {type(args).__name__}")
        node = Node(self, name or name_of(target), op, target, args or (), kwargs or {}, type_expr)
        return self._insert(node)

    def _insert(self, node: Node) -> Node:
        node.graph, node.name = self, self._namespace.create_name(node.name)
        place, is_after = self._point
        while place._erased:
            place = place._prev if is_after else place._next
        node._link_before(place._next if is_after else place)
        self._length += 1
        return node

    def placeholder(
        self, name: str, type_expr: object = None, default_value: object = _NO_DEFAULT
    ) -> Node:
        """An input."""
        args = () if default_value is _NO_DEFAULT else (default_value,)
        return self.create_node("placeholder", name, args, type_expr=type_expr)

    def get_attr(self, qualified_name: str, type_expr: object = None) -> Node:
        """A member of the owning module, by its dotted path."""
        return self.create_node("get_attr", qualified_name, type_expr=type_expr)

    def call_function(
        self,
        the_function: Callable[..., Any],
        args: Args = None,
        kwargs: Kwargs = None,
        type_expr: object = None,
        name: str | None = None,
    ) -> Node:
        return self.create_node("call_function", the_function, args, kwargs, name, type_expr)

    def call_method(
        self, method_name: str, args: Args = None, kwargs: Kwargs = None, type_expr: object = None
    ) -> Node:
        """A call of a method of `args[0]`."""
        return self.create_node("call_method", method_name, args, kwargs, type_expr=type_expr)

    def call_module(
        self, module_name: str, args: Args = None, kwargs: Kwargs = None, type_expr: object = None
    ) -> Node:
        """A call of a descendant of the owning module, by its dotted path."""
        return self.create_node("call_module", module_name, args, kwargs, type_expr=type_expr)

    def output(self, result: Argument, type_expr: object = None) -> Node:
        return self.create_node("output", "output", (result,), type_expr=type_expr)

    def node_copy(
        self, node: Node, arg_transform: Callable[[Node], Argument] = lambda x: x
    ) -> Node:
        """Add a copy of a node. `arg_transform` gives what stands for each of its inputs here."""
        args, kwargs = map_arg((node.args, node.kwargs), arg_transform)
        result = self.create_node(node.op, node.target, args, kwargs, node.name, node.type)
        result.meta = copy.copy(node.meta)
        return result

    def graph_copy(
        self, g: Graph, val_map: dict[Node, Argument], return_output_node: bool = False
    ) -> Argument:
        """Add copies of the nodes of `g` that `val_map` lacks, to both. Returns what `g` would."""
        for node in g.nodes:
            if node in val_map:
                continue
            if node.op == "output":
                result = map_arg(node.args[0], val_map.__getitem__)
                return (result, node) if return_output_node else result
            val_map[node] = self.node_copy(node, val_map.__getitem__)
        return None

    # Insertion points

    def inserting_before(self, n: Node | None = None) -> contextlib.ExitStack:
        """Put new nodes before `n`, or first of all. In a `with`, that lasts for the block."""
        return self._insert_at(n, n is None)

    def inserting_after(self, n: Node | None = None) -> contextlib.ExitStack:
        """Put each new node just after `n`, or last of all."""
        return self._insert_at(n, n is not None)

    def _insert_at(self, node: Node | None, is_after: bool) -> contextlib.ExitStack:
        if isinstance(node, Node):
            self._require_own(node)
        block = contextlib.ExitStack()
        block.callback(setattr, self, "_point", self._point)
        self._point = node or self._ends, is_after
        return block

    # Removing nodes

    def erase_node(self, to_erase: Node) -> None:
        """Remove a node that has no users."""
        self._require_own(to_erase)
        if to_erase.users:
            raise RuntimeError(f"{to_erase} cannot be erased: {list(to_erase.users)} still use it")
        if not to_erase._erased:
            to_erase._unlink()
            to_erase._set_arguments(*map_arg((to_erase.args, to_erase.kwargs), lambda _: None))
            to_erase._erased = True
            self._length -= 1

    def eliminate_dead_code(self, is_impure_node: Callable[[Node], bool] | None = None) -> bool:
        """Erase the pure nodes that the output does not need. Returns whether there were any."""
        self.lint()
        before, is_impure = self._length, is_impure_node or Node.is_impure
        for node in reversed(self.nodes):
            if not node.users and not is_impure(node):
                self.erase_node(node)
        return self._length < before

    # Checks

    def _require_own(self, node: Node) -> None:
        if node.graph is not self:
            raise RuntimeError(f"the node {node} belongs to another graph")

    def lint(self) -> None:
        """Raise unless names are unique, uses follow definitions, and targets exist."""
        defined: dict[str, Node] = {}
        for node in self.nodes:
            if node.op not in OPS:
                raise RuntimeError(f"the node {node} has the unknown op {node.op!r}")
            for used in node.all_input_nodes:
                self._require_own(used)
                if defined.get(used.name) is not used:
                    raise RuntimeError(f"{node} uses {used} before it is defined")
            if defined.setdefault(node.name, node) is not node:
                raise RuntimeError(f"two nodes are named {node}")
            if self.owning_module is not None and node.op in ("get_attr", "call_module"):
                try:
                    found = member(self.owning_module, node.target)
                except AttributeError as error:
                    raise RuntimeError(f"the node {node} has no target: {error}") from None
                if node.op == "call_module" and not isinstance(found, Module):
                    raise RuntimeError(f"{node} calls {node.target!r}, which is not a module")

    # Text and copies

    def python_code(self, root_module: str) -> PythonCode:
        """The graph as a function, which finds members on the object named `root_module`."""
        return python_code(list(self.nodes), root_module)

    def __str__(self) -> str:
        return "\n    ".join(["graph():", *(node.format_node() for node in self.nodes)])

    def print_tabular(self) -> None:
        """Print a row for each node."""
        rows = [["opcode", "name", "target", "args", "kwargs"]]
        rows += [list(map(str, (x.op, x.name, x.target, x.args, x.kwargs))) for x in self.nodes]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        for row in rows:
            print("  ".join(map(str.ljust, row, widths)).rstrip())

    def __deepcopy__(self, memo: dict[int, object]) -> Graph:
        """New nodes, which share their targets, constants and the values in `meta` with these."""
        result = Graph(None, self._tracer_cls, self._tracer_extras)
        copies: dict[Node, Node] = {}
        for node in self.nodes:
            memo[id(node)] = copies[node] = result.node_copy(node, copies.__getitem__)
        return result

    def __getstate__(self) -> dict[str, list[Node]]:
        return {"nodes": list(self.nodes)}

    def __setstate__(self, state: dict[str, list[Node]]) -> None:
        Graph.__init__(self)
        for node in state["nodes"]:
            self._insert(node)
