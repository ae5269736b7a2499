"""`script` and `trace`. Their results run the original's own Python, with nothing in between."""

from __future__ import annotations

import copy
import copyreg
import functools
import io
import operator
import types
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex, TypeVar

import rushlight
from rushlight._subclasses.interception import is_function
from rushlight.jit import _calling
from rushlight.jit._by_value import named
from rushlight.jit._checking import call_on, check
from rushlight.nn.modules._compiled import OptimizedModule
from rushlight.nn.modules.lazy import LazyModuleMixin
from rushlight.nn.modules.module import Module

if TYPE_CHECKING:
    from rushlight.jit._files import File

M = TypeVar("M", bound=Module)
_CONTAINERS = (list, tuple, set, dict, OrderedDict)
_EMPTY = types.CellType()


class Attribute(NamedTuple):
    """A module's attribute and its type. In the scripted module it is just the value."""

    value: object
    type: object


class _Saves:
    def save(self, f: File, _extra_files: Mapping[str, str | bytes] | None = None) -> None:
        """The same as `jit.save(self, f)`."""
        rushlight.jit.save(self, f, _extra_files)

    def save_to_buffer(self, _extra_files: Mapping[str, str | bytes] | None = None) -> bytes:
        """The bytes that `save` would write."""
        rushlight.jit.save(self, buffer := io.BytesIO(), _extra_files)
        return buffer.getvalue()


class ScriptFunction(_Saves, functools.partial[Any]):
    """A scripted or traced function. As a `partial`, it adds no Python frame to a call."""

    def __new__(cls, function: Callable[..., object]) -> ScriptFunction:
        self = super().__new__(cls, function)
        self.name = getattr(function, "__name__", type(function).__name__)
        functools.update_wrapper(self, function)
        return self

    name: str

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., object]:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        # As a decorator, this has taken the name by which its function would be pickled.
        name = vars(self).get("__qualname__", "")
        if named(self.__module__, name) is self:
            return name
        return ScriptFunction, (self.func,)


class ScriptModule(_Saves, Module):
    """A module that `jit.save` takes. Programs may derive from it, as they do from `Module`."""

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value.value if isinstance(value, Attribute) else value)

    @property
    def original_name(self) -> str:
        """The name of the class that was scripted."""
        return type(self).__name__


class RecursiveScriptModule(ScriptModule):
    """What `script` and `load` give. The class of each derives from this and the original's."""

    def __init_subclass__(cls, **kwargs: object) -> None:
        """Hides the derived class from the original's hook, which may register or refuse it."""


class TracedModule(RecursiveScriptModule):
    """A module within a traced one."""


class TopLevelTracedModule(TracedModule):
    """What `trace` and `trace_module` give."""


def _with_class(module: Module, cls: type[M]) -> M:
    """An object of another class over the same attributes."""
    other = object.__new__(cls)
    object.__setattr__(other, "__dict__", vars(module))
    return other


def _rebuild_scripted(kind: type[Module], make: Callable[..., Module], *arguments: Any) -> Module:
    module = make.__new__(make, *arguments) if isinstance(make, type) else make(*arguments)
    object.__setattr__(module, "__class__", _derived(kind, type(module)))
    return module


def _rebuild_program(sources: Mapping[str, str], version: int) -> object:
    from rushlight.jit._archive.program import Program

    return Program(sources, version)


def _reduce(self: Module, protocol: SupportsIndex) -> tuple[object, ...]:
    """Pickles the module as its own class would, since the derived class has no name."""
    kind, original = type(self).__bases__
    reduction: Any = _with_class(self, original).__reduce_ex__(max(2, int(protocol)))
    make, arguments, *rest = reduction
    if make is copyreg.__newobj__:  # type: ignore[attr-defined]
        return _rebuild_scripted, (kind, *arguments), *rest
    return _rebuild_scripted, (kind, functools.partial(make), *arguments), *rest


def _deepcopy(self: Module, memo: dict[int, object]) -> Module:
    kind, original = type(self).__bases__
    return _rebuild_scripted(kind, copy.deepcopy, _with_class(self, original), memo)


def _derived(kind: type[Module], original: type[Module]) -> type[Module]:
    """The class of a scripted `original`."""
    for known in type.__subclasses__(original):
        if known.__bases__ == (kind, original):
            return known
    members = {name: getattr(original, name) for name in ("__module__", "__qualname__", "__doc__")}
    members["__reduce_ex__"] = _reduce
    if original.__call__ is Module.__call__:
        members["__call__"] = _calling.call
    if hasattr(original, "__deepcopy__"):
        members["__deepcopy__"] = _deepcopy
    return type.__new__(type(original), original.__name__, (kind, original), members)


def _mirror(root: Module, kind: type[Module], inner_kind: type[Module]) -> Module:
    """A tree of new modules over the same tensors, so that modes and attributes are its own."""
    kept = {id(inner) for each in root.modules() if _is_kept(each) for inner in each.modules()}
    modules = [each for each in root.modules() if id(each) not in kept]
    twins: dict[int, Any] = {
        id(each): object.__new__(_derived(kind if each is root else inner_kind, type(each)))
        for each in modules
    }
    for each in modules:
        vars(twins[id(each)]).update(
            {name: _mirrored(value, twins) for name, value in Module.__getstate__(each).items()}
        )
    return twins.get(id(root), root)


def _is_kept(module: Module) -> bool:
    """Whether it is scripted already, is tied to a compiled call, or has yet to get its sizes."""
    is_waiting = isinstance(module, LazyModuleMixin) and module.has_uninitialized_params()
    return is_waiting or isinstance(module, (ScriptModule, OptimizedModule))


def _mirrored(value: Any, twins: dict[int, Any]) -> Any:
    """An attribute that leads to the twins, wherever it led to their originals."""
    if id(value) in twins:
        return twins[id(value)]
    match value:
        case Attribute():
            return _mirrored(value.value, twins)
        case types.MethodType() if id(value.__self__) in twins:
            return types.MethodType(value.__func__, twins[id(value.__self__)])
        case functools.partial() if type(value) is functools.partial:
            function, *args = _mirrored((value.func, *value.args), twins)
            return functools.partial(function, *args, **_mirrored(value.keywords, twins))
        case types.CellType() if value != _EMPTY and id(value.cell_contents) in twins:
            return types.CellType(twins[id(value.cell_contents)])
        case types.FunctionType() if value.__closure__:
            cells = _mirrored(value.__closure__, twins)
            if all(map(operator.is_, cells, value.__closure__)):
                return value
            twin = types.FunctionType(value.__code__, value.__globals__, None, None, cells)
            twin.__defaults__, twin.__kwdefaults__ = value.__defaults__, value.__kwdefaults__
            return functools.update_wrapper(twin, value)
        case tuple() | set() if type(value) in _CONTAINERS:
            return type(value)(_mirrored(each, twins) for each in value)
        case list() if type(value) in _CONTAINERS:
            twins[id(value)] = []
            twins[id(value)] += [_mirrored(each, twins) for each in value]
        case dict() if type(value) in _CONTAINERS:
            twins[id(value)] = type(value)()
            twins[id(value)] |= {key: _mirrored(each, twins) for key, each in value.items()}
    return twins.get(id(value), value)


def script(
    obj: Any,
    optimize: bool | None = None,
    _frames_up: int = 0,
    _rcb: object = None,
    example_inputs: object = None,
) -> Any:
    """A module as a `ScriptModule`, a function as a `ScriptFunction`, and anything else itself.

    The scripted module shares the original's parameters and buffers.
    """
    if isinstance(obj, Module):
        return _mirror(obj, RecursiveScriptModule, RecursiveScriptModule)
    return ScriptFunction(obj) if is_function(obj) or isinstance(obj, types.MethodType) else obj


def trace(
    func: Callable[..., object],
    example_inputs: object = None,
    optimize: bool | None = None,
    check_trace: bool = True,
    check_inputs: Sequence[object] | None = None,
    check_tolerance: float = 1e-5,
    strict: bool = True,
    _force_outplace: bool = False,
    _module_class: object = None,
    _compilation_unit: object = None,
    example_kwarg_inputs: Mapping[str, object] | None = None,
    _store_inputs: bool = True,
) -> Any:
    """As `script`, after a call on the examples. Nothing is fixed by that call.

    With `check_trace`, it warns if calls on each of `check_inputs`, or else on the examples, do
    not agree with each other.
    """
    if isinstance(func, (ScriptModule, ScriptFunction)):
        return func
    by_name = example_inputs is None
    if by_name and example_kwarg_inputs is None:
        raise RuntimeError("trace needs example_inputs or example_kwarg_inputs")
    inputs = example_kwarg_inputs if by_name else example_inputs
    if isinstance(owner := getattr(func, "__self__", None), Module):
        if func != owner.forward:
            raise AttributeError("to trace a method other than forward, use trace_module")
        func = owner
    if isinstance(func, Module):
        others = None if check_inputs is None else [{"forward": x} for x in check_inputs]
        checks = check_trace, others, check_tolerance
        return trace_module(
            func, {"forward": inputs}, None, *checks, example_inputs_is_kwarg=by_name
        )
    call_on(func, inputs, by_name)
    if check_trace:
        for each in [inputs] if check_inputs is None else check_inputs:
            check(func, each, by_name, check_tolerance)
    return ScriptFunction(func)


def trace_module(
    mod: Module,
    inputs: Mapping[str, object],
    optimize: bool | None = None,
    check_trace: bool = True,
    check_inputs: Sequence[Mapping[str, object]] | None = None,
    check_tolerance: float = 1e-5,
    strict: bool = True,
    _force_outplace: bool = False,
    _module_class: object = None,
    _compilation_unit: object = None,
    example_inputs_is_kwarg: bool = False,
    _store_inputs: bool = True,
) -> Any:
    """As `trace`, for each method that `inputs` has examples for."""
    if not isinstance(mod, Module):
        raise AttributeError(f"trace_module needs a module, not {type(mod).__name__}")
    if not isinstance(inputs, Mapping):
        raise AttributeError("trace_module needs a dict from the names of methods to their inputs")
    for name, examples in inputs.items():
        method = mod if name == "forward" else getattr(mod, name)
        call_on(method, examples, example_inputs_is_kwarg)
        if check_trace:
            for each in [inputs] if check_inputs is None else check_inputs:
                if not isinstance(each, Mapping):
                    raise RuntimeError("each of check_inputs must be a dict, as `inputs` is")
                if name in each:
                    check(method, each[name], example_inputs_is_kwarg, check_tolerance)
    return _mirror(mod, TopLevelTracedModule, TracedModule)


def freeze(
    mod: M, preserved_attrs: Sequence[str] | None = None, optimize_numerics: bool = True
) -> M:
    """A copy for inference, whose parameters need no gradients. It keeps every attribute."""
    if not isinstance(mod, ScriptModule):
        raise RuntimeError("freeze needs a ScriptModule; pass the module to script() or trace()")
    if mod.training:
        raise RuntimeError("freeze needs a module in eval mode; call eval() first")
    return copy.deepcopy(mod).requires_grad_(False)


def optimize_for_inference(mod: M, other_methods: Sequence[str] | None = None) -> M:
    """`freeze` of the module in eval mode."""
    return freeze(mod.eval() if isinstance(mod, ScriptModule) else mod)
