"""Stand-ins for values, which add a node to a graph for everything that is done to them."""

from __future__ import annotations

import dataclasses
import dis
import enum
import functools
import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rushlight._backends.arrays.generator import Generator
from rushlight._core import dtypes
from rushlight._core.devices import device
from rushlight._core.layouts import layout, memory_format
from rushlight._tensor import Tensor
from rushlight.fx._codegen import COMPARISONS, PREFIXES, REFLECTABLE
from rushlight.fx._names import name_of
from rushlight.fx.graph import Graph
from rushlight.fx.node import Argument, Node, Target, leaves_of

_CONSTANTS = (
    int, float, complex, str, bytes, range, type(None), type(...), enum.Enum, np.generic, Node,
    Tensor, Generator, dtypes.dtype, device, layout, memory_format,
)  # fmt: skip


class TraceError(ValueError):
    """The traced code needs a value that a proxy does not have."""


class TracerBase:
    """Makes the nodes that proxies ask for. Subclasses change how."""

    graph: Graph

    def create_node(
        self,
        kind: str,
        target: Target,
        args: Sequence[Argument],
        kwargs: Mapping[str, Argument],
        name: str | None = None,
        type_expr: object = None,
    ) -> Node:
        return self.graph.create_node(kind, target, args, kwargs, name, type_expr)

    def proxy(self, node: Node) -> Proxy:
        return Proxy(node, self)

    def create_proxy(
        self,
        kind: str,
        target: Target,
        args: Sequence[object],
        kwargs: Mapping[str, object],
        name: str | None = None,
        type_expr: object = None,
        proxy_factory_fn: Callable[[Node], Proxy] | None = None,
    ) -> Proxy:
        """Add a node, whose arguments may hold proxies, and return a proxy for it."""
        args, kwargs = self.create_arg(tuple(args)), self.create_arg(dict(kwargs))
        node = self.create_node(kind, target, args, kwargs, name, type_expr)
        return (proxy_factory_fn or self.proxy)(node)

    def create_arg(self, a: Any) -> Argument:
        """What stands for a value among a node's arguments."""
        if isinstance(a, Proxy):
            return a.node
        if hasattr(type(a), "__fx_create_arg__"):
            return a.__fx_create_arg__(self)
        if isinstance(a, _CONSTANTS):
            return a
        if isinstance(a, tuple) and hasattr(a, "_fields"):
            return self.create_proxy("call_function", type(a), a, {}).node
        if isinstance(a, (tuple, list)):
            return (tuple if isinstance(a, tuple) else list)(map(self.create_arg, a))
        if isinstance(a, dict):
            if any(isinstance(key, Proxy) for key in leaves_of(list(a))):
                raise RuntimeError("a traced value cannot be a key of a dict in a graph")
            return {key: self.create_arg(value) for key, value in a.items()}
        if isinstance(a, slice):
            return slice(*map(self.create_arg, (a.start, a.stop, a.step)))
        if dataclasses.is_dataclass(a) and not isinstance(a, type):
            fields = {x.name: getattr(a, x.name) for x in dataclasses.fields(a) if x.init}
            return self.create_proxy("call_function", type(a), (), fields).node
        if callable(a):
            return a
        raise NotImplementedError(f"a graph cannot hold an argument of type {type(a).__name__}")

    def to_bool(self, obj: Proxy) -> bool:
        raise TraceError(
            f"control flow depends on {obj.node}, which has no value during symbolic tracing; "
            "fix it with `concrete_args`, or move the branch into a function under `fx.wrap`"
        )

    def iter(self, obj: Proxy) -> Iterator[Any]:
        raise TraceError(
            f"{obj.node} cannot be iterated over, since symbolic tracing does not know its length; "
            "index it, or move the loop into a function under `fx.wrap`"
        )

    def keys(self, obj: Proxy) -> Any:
        return Attribute(obj, "keys")()


class GraphAppendingTracer(TracerBase):
    """Lets proxies add to a graph that exists."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph


class Proxy:
    """Stands for the value of a node."""

    __array_ufunc__ = None  # so that NumPy's scalars leave `2.0 * proxy` to it

    def __init__(self, node: Node, tracer: TracerBase | None = None) -> None:
        self.node = node
        self.tracer = GraphAppendingTracer(node.graph) if tracer is None else tracer

    def __repr__(self) -> str:
        return f"Proxy({self.node.name})"

    def __getattr__(self, name: str) -> Attribute:
        if name.startswith("__") or name in ("node", "tracer"):  # as protocols and `copy` ask
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return Attribute(self, name)

    def __call__(self, /, *args: object, **kwargs: object) -> Proxy:
        return self.tracer.create_proxy("call_method", "__call__", (self, *args), kwargs)

    def __iter__(self) -> Iterator[Any]:
        """Only `a, b = proxy` says how many items there are."""
        frame = sys._getframe(1)
        at = next(x for x in dis.get_instructions(frame.f_code) if x.offset >= frame.f_lasti)
        if at.opname == "UNPACK_SEQUENCE":
            return (operator.getitem(self, index) for index in range(at.argval))
        return self.tracer.iter(self)

    def __bool__(self) -> bool:
        return self.tracer.to_bool(self)

    def keys(self) -> Any:
        return self.tracer.keys(self)

    def __len__(self) -> int:
        raise RuntimeError(
            f"len({self.node}) has no value during symbolic tracing; to record the call, "
            "put `torch.fx.wrap('len')` at the top level of the module that makes it"
        )

    @classmethod
    def __torch_function__(
        cls,
        orig_method: Callable[..., Any],
        types: object,
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> Proxy:
        tracer = tracer_among(args, kwargs)
        if tracer is None:
            raise TraceError(f"{name_of(orig_method)} was given a proxy that a graph cannot hold")
        name = getattr(orig_method, "__name__", "")
        if getattr(orig_method, "__qualname__", None) == f"Tensor.{name}":
            return tracer.create_proxy("call_method", name, args, kwargs or {})
        return tracer.create_proxy("call_function", orig_method, args, kwargs or {})


class Attribute(Proxy):
    """An attribute of a proxy. It gets a node only when used, as most are methods to be called."""

    def __init__(self, root: Proxy, attr: str) -> None:
        self.root, self.attr, self.tracer = root, attr, root.tracer

    @functools.cached_property
    def node(self) -> Node:  # type: ignore[override]
        return self.tracer.create_proxy("call_function", getattr, (self.root, self.attr), {}).node

    def __call__(self, /, *args: object, **kwargs: object) -> Proxy:
        return self.tracer.create_proxy("call_method", self.attr, (self.root, *args), kwargs)


def tracer_among(*arguments: object) -> TracerBase | None:
    """That of the proxies among the arguments, if there are any."""
    proxies = [x for x in leaves_of(arguments) if isinstance(x, Proxy)]
    if any(x.tracer.graph is not proxies[0].tracer.graph for x in proxies):
        raise RuntimeError(f"one call was given proxies of different graphs: {proxies}")
    return proxies[0].tracer if proxies else None


def _add_operator(name: str, is_reflected: bool = False) -> None:
    function = vars(operator)[f"__{name}__"]

    def method(self: Proxy, *others: object) -> Proxy:
        args = (*others, self) if is_reflected else (self, *others)
        return self.tracer.create_proxy("call_function", function, args, {})

    setattr(Proxy, f"__{'r' * is_reflected}{name}__", method)


for _name in (*REFLECTABLE, *COMPARISONS, *PREFIXES, "getitem", "abs"):
    _add_operator(_name)
for _name in REFLECTABLE:
    _add_operator(_name, is_reflected=True)
