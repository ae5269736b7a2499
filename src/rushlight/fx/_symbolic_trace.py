"""Symbolic tracing: run a function or a module on proxies, and keep the graph that they make."""

from __future__ import annotations

import builtins
import contextlib
import functools
import inspect
import itertools
import math
import sys
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FunctionType, ModuleType
from typing import Any, TypeVar

import rushlight
from rushlight._core import pytree
from rushlight._tensor import Tensor
from rushlight.fx._pytree import leaf_nodes
from rushlight.fx.graph import Graph
from rushlight.fx.graph_module import GENERATED, GraphModule
from rushlight.fx.node import Argument, has_side_effect
from rushlight.fx.proxy import Proxy, TracerBase, tracer_among
from rushlight.nn import Module, Parameter, Sequential

Function = Callable[..., Any]
Wrapped = TypeVar("Wrapped", bound=Function | str)

_VARIADIC = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}

# The globals and names that `wrap` was given.
_wrapped_names: dict[tuple[int, str], dict[str, Any]] = {}
# Tracing replaces methods of `Module` and globals, so traces on different threads take turns.
_lock = threading.RLock()
_thread = threading.local()


class PHBase:
    """Marks the leaves of a value in `concrete_args` that are still traced."""

    def __repr__(self) -> str:
        return "PH"


PH = PHBase()


def wrap(fn_or_name: Wrapped) -> Wrapped:
    """Record the calls of a global function of this module as nodes, and do not trace into it."""
    name = getattr(fn_or_name, "__name__", fn_or_name)
    if not isinstance(name, str):
        raise RuntimeError(f"wrap takes a function or its name, not {type(fn_or_name).__name__}")
    caller = sys._getframe(1)
    if caller.f_code.co_name != "<module>":
        raise NotImplementedError("wrap works only at the top level of a module")
    _wrapped_names[id(caller.f_globals), name] = caller.f_globals
    return fn_or_name


def is_fx_tracing() -> bool:
    """Whether this thread is in a symbolic trace."""
    return getattr(_thread, "tracer", None) is not None


is_fx_symbolic_tracing = is_fx_tracing


@has_side_effect
def _assert_is_none(value: object, message: str) -> None:
    if (tracer := tracer_among(value)) is not None:
        tracer.create_proxy("call_function", _assert_is_none, (value, message), {})
    elif value is not None:
        raise AssertionError(message)


class Tracer(TracerBase):
    """Traces through the user's modules, and records the calls of `nn`'s as single nodes.

    The functions of `autowrap_modules` and `autowrap_functions` are treated as by `wrap`.
    """

    proxy_buffer_attributes = False  # whether work on buffers alone is recorded, or done at once
    root: Module

    def __init__(
        self,
        autowrap_modules: Sequence[ModuleType] = (math,),
        autowrap_functions: Sequence[Function] = (),
        param_shapes_constant: bool = False,
    ) -> None:
        public = (x for m in autowrap_modules for name, x in vars(m).items() if name[0] != "_")
        self._autowrap_function_ids = {id(x) for x in (*public, *autowrap_functions) if callable(x)}
        self._autowrap_search = list(autowrap_modules)
        self.param_shapes_constant = param_shapes_constant

    def trace(
        self, root: Module | Function, concrete_args: Mapping[str, object] | None = None
    ) -> Graph:
        """The graph of a module or function. The arguments in `concrete_args` are fixed."""
        if not callable(root):
            raise TypeError(f"only a module or a function can be traced, not {type(root).__name__}")
        self._begin(root if isinstance(root, Module) else Module())
        function = root.forward if isinstance(root, Module) else root
        call = self._with_placeholders(function, concrete_args or {})
        with _lock, contextlib.ExitStack() as self._patches:
            self._patch(function)
            result = self.create_arg(call())
        self.create_node("output", "output", (result,), {})
        return self.graph

    def _begin(self, root: Module) -> None:
        self.root, self.graph = root, Graph(tracer_cls=type(self))
        self._read: dict[str, Proxy] = {}
        self._searched: set[int] = set()
        self.submodule_paths = {module: path for path, module in root.named_modules()}
        loose = (
            (f"{path}.{name}".removeprefix("."), value)
            for path, module in root.named_modules()
            for name, value in vars(module).items()
            if isinstance(value, Tensor)
        )
        # By id. Holding the value keeps its id taken.
        self._paths: dict[int, tuple[str, object]] = {}
        for path, value in itertools.chain(
            root.named_parameters(), root.named_buffers(), root.named_modules(), loose
        ):
            self._paths.setdefault(id(value), (path, value))

    # What subclasses change

    def is_leaf_module(self, m: Module, module_qualified_name: str) -> bool:
        """Whether a call of this module is one node."""
        package, _, rest = type(m).__module__.partition(".")
        is_layer = package in ("rushlight", "torch") and rest.partition(".")[0] == "nn"
        return is_layer and not isinstance(m, Sequential)

    def path_of_module(self, mod: Module) -> str:
        if mod not in self.submodule_paths:
            raise NameError(f"a {type(mod).__name__} is called, but is no part of what is traced")
        return self.submodule_paths[mod]

    def call_module(
        self, m: Module, forward: Function, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> Any:
        """Record the call of a leaf, and trace through any other module."""
        path = self.path_of_module(m)
        if self.is_leaf_module(m, path):
            return self.create_proxy("call_module", path, args, kwargs)
        return forward(*args, **kwargs)

    def getattr(self, attr: str, attr_val: Any, parameter_proxy_cache: dict[str, Proxy]) -> Any:
        """What traced code gets for a member of a module: a proxy, if it is a parameter."""
        kind = Tensor if self.proxy_buffer_attributes else Parameter
        if not isinstance(attr_val, kind) or id(attr_val) not in self._paths:
            return attr_val
        path = self._paths[id(attr_val)][0]
        if path not in parameter_proxy_cache:
            proxy = parameter_proxy_cache[path] = self.create_proxy("get_attr", path, (), {})
            if self.param_shapes_constant:
                for name in ("shape", "size", "ndim", "dim", "numel", "nelement"):
                    setattr(proxy, name, getattr(attr_val, name))
        return parameter_proxy_cache[path]

    def create_arg(self, a: Any) -> Argument:
        """A tensor or module is read from the root, which is given any tensor that it lacks."""
        if not isinstance(a, (Tensor, Module)):
            return super().create_arg(a)
        if id(a) not in self._paths:
            if isinstance(a, (Parameter, Module)):
                raise NameError(f"a {type(a).__name__} is used, but is no part of what is traced")
            name = self.get_fresh_qualname("_tensor_constant")
            setattr(self.root, name, a)
            self._paths[id(a)] = name, a
        return self.create_node("get_attr", self._paths[id(a)][0], (), {})

    def get_fresh_qualname(self, prefix: str) -> str:
        """A name that the root does not have."""
        names = (f"{prefix}{number}" for number in itertools.count())
        return next(name for name in names if not hasattr(self.root, name))

    # Inputs

    def _with_placeholders(
        self, function: Function, concrete: Mapping[str, object]
    ) -> Callable[[], object]:
        """Add the inputs, and return the call of `function` on their proxies."""
        parameters = list(inspect.signature(function).parameters.values())
        spelled = {x.name: _VARIADIC.get(x.kind, "") + x.name for x in parameters}
        if unknown := concrete.keys() - {*spelled, *spelled.values()}:
            raise RuntimeError(f"concrete_args names {sorted(unknown)}, which are not parameters")
        flat = _without_stars(function) if any(x.kind in _VARIADIC for x in parameters) else None
        parameters = [x for x in parameters if flat or x.kind not in _VARIADIC]
        inputs: dict[str, object] = {}
        for each in parameters:
            default = () if each.default is each.empty else (each.default,)
            kind = None if each.annotation is each.empty else each.annotation
            if isinstance(
                each.default, Tensor
            ):  # which must not be a node, as it precedes them all
                node = self.create_node("placeholder", each.name, default, {}, type_expr=kind)
                inputs[each.name] = self.proxy(node)
            else:
                inputs[each.name] = self.create_proxy(
                    "placeholder", spelled[each.name], default, {}, type_expr=kind
                )
        for name, value in concrete.items():
            inputs[name.lstrip("*")] = self._specialised(inputs[name.lstrip("*")], name, value)
        if flat:
            return functools.partial(flat, **inputs)
        args = [inputs.pop(x.name) for x in parameters if x.kind is not x.KEYWORD_ONLY]
        return functools.partial(function, *args, **inputs)

    def _specialised(self, proxy: Any, name: str, value: object) -> object:
        """The value, with proxies for `PH`. The graph checks the numbers and texts in it."""
        leaves, spec = pytree.tree_flatten(value)
        for at, node in enumerate(leaf_nodes(proxy.node, spec)):
            leaf, message = leaves[at], f"the graph was traced for {name} = {value!r}"
            if isinstance(leaf, PHBase):
                leaves[at] = self.proxy(node)
            elif leaf is None:
                _assert_is_none(self.proxy(node), message)
            elif type(leaf) in (bool, int, float, str):
                rushlight._assert(self.proxy(node) == leaf, message)
        return spec.unflatten(leaves)

    # What is replaced during a trace

    def _patch(self, function: Function) -> None:
        self._replace(_thread, "tracer", self)
        if Module.__call__ is not _call_module:  # as it is in a trace within a trace
            _plain.update(call=Module.__call__, getattr=Module.__getattr__)
            self._replace(Module, "__call__", _call_module)
            self._replace(Module, "__getattr__", _get_member)
        for (_, name), namespace in list(_wrapped_names.items()):
            self._wrap(namespace, [name])
        for module in self._autowrap_search:
            self._autowrap(vars(module))
        self._autowrap(getattr(function, "__globals__", {}))

    def _replace(self, owner: object, name: str, value: object) -> None:
        self._patches.callback(setattr, owner, name, getattr(owner, name, None))
        setattr(owner, name, value)

    def _autowrap(self, namespace: dict[str, Any]) -> None:
        if namespace and id(namespace) not in self._searched:
            self._searched.add(id(namespace))
            is_generated = namespace.get("__name__") == GENERATED  # its calls were nodes before
            self._wrap(namespace, [
                name for name, value in namespace.items()
                if id(value) in self._autowrap_function_ids
                or (is_generated and callable(value) and not isinstance(value, type))
            ])  # fmt: skip

    def _wrap(self, namespace: dict[str, Any], names: Iterable[str]) -> None:
        for name in names:
            if name in namespace:
                function = namespace[name]
                self._patches.callback(namespace.__setitem__, name, function)
            elif name in vars(builtins):
                function = vars(builtins)[name]
                self._patches.callback(namespace.pop, name)
            else:
                continue  # its module is still being imported
            if not isinstance(function, _Recorded):
                namespace[name] = _Recorded(function)


class _Recorded:
    """A function that becomes a node when it is given a proxy."""

    def __init__(self, function: Function) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        tracer = tracer_among(args, kwargs)
        if tracer is None:
            return self._function(*args, **kwargs)
        proxy = tracer.create_proxy("call_function", self._function, args, kwargs)
        proxy.node.meta["is_wrapped"] = True
        return proxy


_plain: dict[str, Function] = {}  # the methods of `Module` that these two stand in for


def _call_module(module: Module, /, *args: object, **kwargs: object) -> object:
    forward = functools.partial(_plain["call"], module)
    if not is_fx_tracing():
        return forward(*args, **kwargs)
    _thread.tracer._autowrap(getattr(module.forward, "__globals__", {}))
    return _thread.tracer.call_module(module, forward, args, kwargs)


def _get_member(module: Module, name: str) -> object:
    value = _plain["getattr"](module, name)
    return _thread.tracer.getattr(name, value, _thread.tracer._read) if is_fx_tracing() else value


def _without_stars(function: Function) -> Function | None:
    """A copy that takes every parameter as a keyword, so that one proxy can be its `*args`.

    There is none for what is not plain Python, or is behind a decorator.
    """
    plain = getattr(function, "__func__", function)
    if not isinstance(plain, FunctionType) or hasattr(plain, "__wrapped__"):
        return None
    code, stars = plain.__code__, inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
    code = code.replace(
        co_argcount=code.co_argcount + code.co_kwonlyargcount + (code.co_flags & stars).bit_count(),
        co_posonlyargcount=0,
        co_kwonlyargcount=0,
        co_flags=code.co_flags & ~stars,
    )
    flat = FunctionType(code, plain.__globals__, closure=plain.__closure__)
    return functools.partial(flat, function.__self__) if inspect.ismethod(function) else flat


def symbolic_trace(
    root: Module | Function, concrete_args: Mapping[str, object] | None = None
) -> GraphModule:
    """Trace a module or function, and return a module that runs its graph."""
    tracer = Tracer()
    graph = tracer.trace(root, concrete_args)
    name = type(root).__name__ if isinstance(root, Module) else getattr(root, "__name__", "Graph")
    return GraphModule(tracer.root, graph, name)
