"""Symbolic tracing: run a function or a module on proxies, and keep the graph that they make."""

from __future__ import annotations

import functools
import inspect
import itertools
import math
import threading
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType, MethodType, ModuleType
from typing import Any

import rushlight
from rushlight import autograd
from rushlight._core import pytree
from rushlight._tensor import Tensor
from rushlight.fx._compatibility import compatibility as compatibility
from rushlight.fx._patching import Patcher
from rushlight.fx._patching import wrap as wrap
from rushlight.fx._pytree import leaf_nodes
from rushlight.fx.graph import Graph
from rushlight.fx.graph_module import GraphModule
from rushlight.fx.node import Argument, has_side_effect
from rushlight.fx.proxy import Proxy, TracerBase, tracer_among
from rushlight.nn import Module, Parameter, Sequential

Function = Callable[..., Any]

_VARIADIC: dict[int, str] = {
    inspect.Parameter.VAR_POSITIONAL: "*",
    inspect.Parameter.VAR_KEYWORD: "**",
}

_thread = threading.local()
_orig_apply = vars(autograd.Function)["apply"]

# Tracers that have a `trace` of their own are written with these.
_orig_module_call, _orig_module_getattr = Module.__call__, Module.__getattr__
_Patcher, _patch_wrapped_functions, _autowrap_check = (
    Patcher,
    Patcher.wrap_registered,
    Patcher.autowrap,
)
ScriptObject = getattr(rushlight, "ScriptObject")  # noqa: B009 - a name that only exists


class PHBase:
    """Marks the leaves of a value in `concrete_args` that are still traced."""

    def __repr__(self) -> str:
        return "PH"


PH = PHBase()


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
        self.root = root if isinstance(root, Module) else Module()
        self.graph = Graph(tracer_cls=type(self))
        function = root.forward if isinstance(root, Module) else root
        call, args = self.create_args_for_root(function, False, concrete_args)
        with Patcher() as self._patcher:
            self._patcher.patch_method(_thread, "tracer", self)
            self._patcher.patch_method(Module, "__call__", _call_module)
            self._patcher.patch_method(Module, "__getattr__", _get_member)
            self._patcher.patch_method(autograd.Function, "apply", classmethod(_apply))
            self._patcher.wrap_registered()
            for module in self._autowrap_search:
                self._patcher.autowrap(vars(module), self._autowrap_function_ids)
            self._autowrap(function)
            result = self.create_arg(call(*args))
        self.create_node("output", "output", (result,), {})
        return self.graph

    def _autowrap(self, function: Function) -> None:
        self._patcher.autowrap(getattr(function, "__globals__", {}), self._autowrap_function_ids)

    @property
    def root(self) -> Module:
        """The module whose members the graph names."""
        return self._root

    @root.setter
    def root(self, root: Module) -> None:
        self._root = root
        self._read: dict[str, Proxy] = {}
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

    def create_args_for_root(
        self, root_fn: Function, is_module: bool, concrete_args: Mapping[str, object] | None = None
    ) -> tuple[Function, list[object]]:
        """Add the inputs, and return what to call and its arguments.

        With `is_module`, the function's first parameter is for the root.
        """
        function, concrete = (
            MethodType(root_fn, self.root) if is_module else root_fn,
            concrete_args or {},
        )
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
        by_position = (x.name for x in parameters if not flat and x.kind is not x.KEYWORD_ONLY)
        args = list(map(inputs.pop, by_position))
        call = functools.partial(flat or function, **inputs)
        vars(call)["__annotations__"] = getattr(function, "__annotations__", {})
        return call, args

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


def _call_module(module: Module, /, *args: object, **kwargs: object) -> object:
    forward = functools.partial(_orig_module_call, module)
    if not is_fx_tracing():
        return forward(*args, **kwargs)
    _thread.tracer._autowrap(module.forward)
    return _thread.tracer.call_module(module, forward, args, kwargs)


def _get_member(module: Module, name: str) -> object:
    value = _orig_module_getattr(module, name)
    return _thread.tracer.getattr(name, value, _thread.tracer._read) if is_fx_tracing() else value


def _apply(cls: type, /, *args: object, **kwargs: object) -> object:
    """A custom `Function` is one node, since its `forward` alone would lose its derivative."""
    apply, tracer = _orig_apply.__get__(None, cls), tracer_among(args, kwargs)
    if tracer is None:
        return apply(*args, **kwargs)
    return tracer.create_proxy("call_function", apply, args, kwargs)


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
