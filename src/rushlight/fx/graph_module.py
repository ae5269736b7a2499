"""A module whose `forward` is generated from a graph."""

from __future__ import annotations

import builtins
import itertools
import linecache
import re
import types
import weakref
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

from rushlight._core import marks
from rushlight._tensor import Tensor
from rushlight.fx._codegen import PythonCode
from rushlight.fx._names import member
from rushlight.fx.graph import Graph
from rushlight.nn import Module, Parameter

__tracing__ = marks.Tracing.LIKE_USER_CODE  # so that guards compare only the members that are used

# Generated code is in no module of the library, so `compile` guards it as it does the user's.
GENERATED = "<fx>"
_USER_PRESERVED_ATTRIBUTES_KEY = "_user_preserved_attributes"  # in `meta`, for subclasses

_serial_numbers = itertools.count()


class GraphModule(Module):
    """Runs a graph as plain Python. It takes from `root` the members that the graph names.

    `root` is a module, or a dict by dotted paths. Call `recompile` after an edit of the graph.
    """

    _own_class: ClassVar[type[GraphModule]]
    _graph: ClassVar[Graph]
    _code: ClassVar[str]

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        """Each has a class of its own for its `forward`, and its graph, where no guard walks it."""
        base = cls.__bases__[0] if "_own_class" in vars(cls) else cls
        own: Any = type(base.__name__, (base,), {"__module__": __name__})
        own._own_class = own
        return super().__new__(own)

    def __init__(
        self, root: Module | Mapping[str, object], graph: Graph, class_name: str = "GraphModule"
    ) -> None:
        super().__init__()
        type(self).__name__ = class_name
        paths = dict.fromkeys(x.target for x in graph.nodes if x.op in ("get_attr", "call_module"))
        if isinstance(root, Module):
            self.training = root.training
            for path in paths:
                _copy_attr(root, self, path)
        elif isinstance(root, Mapping):
            for path in sorted(paths, key=lambda path: path.count(".")):
                if path not in root:
                    raise RuntimeError(f"the graph refers to {path!r}, which `root` lacks")
                self._place(path, root[path])
        else:
            raise RuntimeError(f"root must be a module or a dict, not {type(root).__name__}")
        self.meta: dict[str, Any] = {}
        self.graph = graph

    def _owner_of(self, path: str) -> tuple[object, str]:
        """What holds the last name of a path, with empty modules made on the way, and that name."""
        *parents, last = path.split(".")
        owner = self
        for name in parents:
            if getattr(owner, name, None) is None:
                setattr(owner, name, Module())
            owner = getattr(owner, name)
        return owner, last

    def _place(self, path: str, value: object, persistent: bool = True) -> None:
        owner, name = self._owner_of(path)
        if value is not None and getattr(owner, name, None) is value:
            return  # it came with its parent
        is_plain = isinstance(value, Tensor) and not isinstance(value, Parameter)
        if is_plain and isinstance(owner, Module):
            owner.register_buffer(name, value, persistent)  # type: ignore[arg-type]
        else:
            setattr(owner, name, value)

    @property
    def graph(self) -> Graph:
        return self._graph

    @graph.setter
    def graph(self, graph: Graph) -> None:
        if not isinstance(graph, Graph):
            raise TypeError(f"graph must be a Graph, not {type(graph).__name__}")
        self._own_class._graph, graph.owning_module = graph, self
        self.recompile()

    @property
    def code(self) -> str:
        """The source of `forward`."""
        return self._code

    def recompile(self) -> PythonCode:
        """Generate `forward` from the graph as it is now."""
        code = self._graph.python_code("self")
        self._own_class._code = code.src
        self._own_class.forward = forward_from(code.src, code.globals)
        return code

    # Children

    def add_submodule(self, target: str, m: Module) -> bool:
        """Add a descendant by its dotted path. False if something else is in the way."""
        owner, name = self._owner_of(target)
        if isinstance(owner, Module):
            owner.add_module(name, m)
        return isinstance(owner, Module)

    def delete_submodule(self, target: str) -> bool:
        """Remove a descendant by its dotted path. False if there is none."""
        try:
            self.get_submodule(target)
        except AttributeError:
            return False
        delattr(*self._owner_of(target))
        return True

    def delete_all_unused_submodules(self) -> None:
        """Remove the descendants that no node names, and that neither hold nor are in any such."""
        used = {f"{x.target}." for x in self.graph.nodes if x.op in ("get_attr", "call_module")}
        for path, _ in list(self.named_modules(remove_duplicate=False))[1:]:
            if not any(x.startswith(f"{path}.") or f"{path}.".startswith(x) for x in used):
                self.delete_submodule(path)

    # Text and copies

    def print_readable(self, print_output: bool = True) -> str:
        """The source of a class with this `forward`."""
        lines = [f"class {type(self).__name__}(torch.nn.Module):", *self._code.splitlines()]
        text = "\n    ".join(lines)
        if print_output:
            print(text)
        return text

    def __str__(self) -> str:
        return f"{self!r}\n\n{self._code}"

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self._own_class.__bases__[0], type(self).__name__
        return empty_graph_module, arguments, self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_graph": self._graph}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.graph = vars(self).pop("_graph")

    def __copy__(self) -> GraphModule:
        result = GraphModule(self, self.graph, type(self).__name__)
        result.meta = self.meta
        return result


def _copy_attr(from_module: Module, to_module: GraphModule, target: str) -> None:
    owner, _, name = target.rpartition(".")
    transient = getattr(member(from_module, owner), "_non_persistent_buffers_set", ())
    to_module._place(target, member(from_module, target), name not in transient)


class _CodeOnlyModule(Module):
    """A module with these attributes, to be the root of a `GraphModule`."""

    def __init__(self, body: dict[str, Any]) -> None:
        self.__setstate__(body)


def forward_from(source: str, namespace: Mapping[str, object]) -> Callable[..., Any]:
    """The function `forward` that `source` defines. Tracebacks and `inspect` show its lines."""
    file = f"<fx graph {next(_serial_numbers)}>"
    scope: dict[str, Any] = {**namespace, "__name__": GENERATED}
    exec(compile(source, file, "exec", dont_inherit=True), scope)
    forward: Callable[..., Any] = scope.pop("forward")
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    weakref.finalize(forward.__code__, linecache.cache.pop, file, None)
    return forward


def empty_graph_module(cls: type[GraphModule], name: str) -> GraphModule:
    """Pickles call this, and then give the result its state."""
    module = cls.__new__(cls)
    type(module).__name__ = name
    return module


def reduce_graph_module(body: dict[str, Any], import_block: str) -> GraphModule:
    """PyTorch's pickles call this. They hold only the source, which is traced again."""
    from rushlight.fx._symbolic_trace import Tracer  # which needs this module

    class Retracer(Tracer):
        def is_leaf_module(self, m: Module, module_qualified_name: str) -> bool:
            return True

    def importer(name: str, *args: Any) -> object:
        return __import__(re.sub(r"^torch\b", "rushlight", name), *args)

    source = import_block + "\n" + (body.get("_code") or body["code"])
    forward = forward_from(source, {"__builtins__": vars(builtins) | {"__import__": importer}})
    root = _CodeOnlyModule(body)
    root.forward = types.MethodType(forward, root)
    tracer = Retracer()
    tracer.proxy_buffer_attributes = True
    result = GraphModule(root, tracer.trace(root), body.get("_graphmodule_cls_name", "GraphModule"))
    for table in ("_parameters", "_buffers", "_modules"):  # with those that the graph does not use
        vars(result)[table] = body[table]
    vars(result).update({name: x for name, x in body.items() if name[0] != "_" and name != "code"})
    return result
