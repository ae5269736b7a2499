"""The base class of layers and models.

`compile` traces this package like user code. So the lines that a training step runs are few, read
no tensor's values, and avoid `getattr`, `vars` and `__dict__`, which would widen its guards.
"""

from __future__ import annotations

import textwrap
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, Self

import rushlight
from rushlight._core.deferral import replayer_of as _replayer_of
from rushlight._core.naming import publish as _publish
from rushlight._method_adapters import method
from rushlight._tensor import Tensor
from rushlight.autograd._hook_tables import Hook
from rushlight.nn.modules import _backward_hooks as backward_hooks
from rushlight.nn.modules import _conversion, _global_hooks, _hooks, _paths, _state_dict, _traversal
from rushlight.nn.modules._global_hooks import *  # noqa: F403
from rushlight.nn.modules._global_hooks import any_call_hooks, enter
from rushlight.nn.parameter import Buffer, Parameter

__all__ = ["Module"]
__all__ += _global_hooks.__all__

_HOOK_TABLES = (
    "_backward_pre_hooks",
    "_backward_hooks",
    "_forward_pre_hooks",
    "_forward_pre_hooks_with_kwargs",
    "_forward_hooks",
    "_forward_hooks_with_kwargs",
    "_forward_hooks_always_called",
    "_state_dict_pre_hooks",
    "_state_dict_hooks",
    "_load_state_dict_pre_hooks",
    "_load_state_dict_post_hooks",
)
_TABLES = frozenset({"_parameters", "_buffers", "_modules", *_HOOK_TABLES})

# Pickles name these here.
_InPlaceOnly, _WithModule = _state_dict._InPlaceOnly, _state_dict._WithModule

# Libraries import these from here.
_EXTRA_STATE_KEY_SUFFIX = _state_dict._EXTRA_STATE_KEY_SUFFIX
_IncompatibleKeys = _state_dict._IncompatibleKeys
_global_backward_hooks = _global_hooks._global_backward_hooks
_global_backward_pre_hooks = _global_hooks._global_backward_pre_hooks
_global_forward_hooks = _global_hooks._global_forward_hooks
_global_forward_pre_hooks = _global_hooks._global_forward_pre_hooks


def _addindent(s_: str, numSpaces: int) -> str:
    """Indent every line but the first."""
    first, newline, rest = s_.partition("\n")
    return first + newline + textwrap.indent(rest, " " * numSpaces)


def _unimplemented_forward(self: Module, *args: Any, **kwargs: Any) -> Any:
    """Compute the output. Subclasses define this; callers call the module, which runs its hooks."""
    raise NotImplementedError(f"{type(self).__name__} does not define forward()")


class Module:
    """A layer or model. It registers the parameters and modules assigned to its attributes."""

    call_super_init = False  # whether `__init__` goes on to the next base class
    _version = 1  # saved with a state dict, so that a class can read its older layouts

    training: bool
    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Module | None]
    _non_persistent_buffers_set: set[str]
    _backward_pre_hooks: dict[int, Hook]
    _backward_hooks: dict[int, Hook]
    _is_full_backward_hook: bool | None
    _forward_pre_hooks: dict[int, Hook]
    _forward_pre_hooks_with_kwargs: dict[int, bool]
    _forward_hooks: dict[int, Hook]
    _forward_hooks_with_kwargs: dict[int, bool]
    _forward_hooks_always_called: dict[int, bool]
    _state_dict_pre_hooks: dict[int, Hook]
    _state_dict_hooks: dict[int, Hook]
    _load_state_dict_pre_hooks: dict[int, Hook]
    _load_state_dict_post_hooks: dict[int, Hook]
    _compiled_call_impl: Callable[..., Any] | None = None
    _has_call_extras = False  # backward hooks or `compile`, in one flag for the sake of speed

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if (args or kwargs) and not self.call_super_init:
            raise TypeError(f"{type(self).__name__} passed arguments to Module, which takes none")
        for name, value in _fresh_attributes().items():
            object.__setattr__(self, name, value)
        if self.call_super_init:
            super().__init__(*args, **kwargs)

    forward: Callable[..., Any] = _unimplemented_forward

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if (
            self._forward_hooks
            or self._forward_pre_hooks
            or self._has_call_extras
            or any_call_hooks
        ):
            return (self._compiled_call_impl or self._call_impl)(*args, **kwargs)
        replay = _replayer_of(self)
        return self.forward(*args, **kwargs) if replay is None else replay(self, args, kwargs)

    def compile(self, **settings: Any) -> None:
        """Compile the calls of this module, in place. The settings are `rushlight.compile`'s."""
        self._compiled_call_impl = rushlight.compile(self._call_impl, **settings)
        self._has_call_extras = True

    _call_impl = method(_hooks.call_with_hooks)
    register_forward_hook = method(_hooks.register_forward_hook)
    register_forward_pre_hook = method(_hooks.register_forward_pre_hook)
    register_backward_hook = method(backward_hooks.register_backward_hook)
    register_full_backward_hook = method(backward_hooks.register_full_backward_hook)
    register_full_backward_pre_hook = method(backward_hooks.register_full_backward_pre_hook)

    get_buffer = method(_paths.get_buffer)
    get_parameter = method(_paths.get_parameter)
    get_submodule = method(_paths.get_submodule)
    set_submodule = method(_paths.set_submodule)

    buffers = method(_traversal.buffers)
    children = method(_traversal.children)
    modules = method(_traversal.modules)
    parameters = method(_traversal.parameters)
    named_buffers = method(_traversal.named_buffers)
    named_children = method(_traversal.named_children)
    named_modules = method(_traversal.named_modules)
    named_parameters = method(_traversal.named_parameters)
    _named_members = method(_traversal.named_members)

    state_dict = method(_state_dict.state_dict)
    load_state_dict = method(_state_dict.load_state_dict)
    get_extra_state = method(_state_dict.get_extra_state)
    set_extra_state = method(_state_dict.set_extra_state)
    register_state_dict_pre_hook = method(_state_dict.register_state_dict_pre_hook)
    register_state_dict_post_hook = method(_state_dict.register_state_dict_post_hook)
    register_load_state_dict_pre_hook = method(_state_dict.register_load_state_dict_pre_hook)
    register_load_state_dict_post_hook = method(_state_dict.register_load_state_dict_post_hook)
    _register_state_dict_hook = method(_state_dict.register_replacing_hook)
    _register_load_state_dict_pre_hook = method(_state_dict.register_loading_hook)
    _save_to_state_dict = method(_state_dict.save_own_state)
    _load_from_state_dict = method(_state_dict.load_own_state)

    _apply = method(_conversion.convert_tensors)
    to = method(_conversion.to)
    to_empty = method(_conversion.to_empty)
    type = method(_conversion.type_)
    cpu = method(_conversion.cpu)
    cuda = method(_conversion.cuda)
    share_memory = method(_conversion.share_memory)
    bfloat16 = method(_conversion.bfloat16)
    double = method(_conversion.double)
    float = method(_conversion.float_)
    half = method(_conversion.half)

    # Members

    def __getattr__(self, name: str) -> Any:
        if name in _TABLES:
            raise AttributeError(f"{type(self).__name__} must call super().__init__() first")
        try:
            if name in self._parameters:
                return self._parameters[name]
            if name in self._modules:
                return self._modules[name]
            if name in self._buffers:
                return self._buffers[name]
        except AttributeError:
            pass  # there are no tables yet, as while unpickling
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        table = self._table_with(name)
        if isinstance(value, Parameter):
            self._release(name, self._parameters)
            self.register_parameter(name, value)
        elif table is not None and table is self._parameters:
            self.register_parameter(name, value)
        elif isinstance(value, Module):
            self._release(name, self._modules)
            enter(self, self._modules, name, value)
        elif isinstance(value, Buffer) and table is not self._modules:
            self.register_buffer(name, value, value.persistent)
        elif table is None:
            super().__setattr__(name, value)
        else:
            _require(name, value, Tensor if table is self._buffers else Module)
            enter(self, table, name, value)

    def __delattr__(self, name: str) -> None:
        table = self._table_with(name)
        if table is None:
            super().__delattr__(name)
        else:
            del table[name]
            self._non_persistent_buffers_set.discard(name)

    def __dir__(self) -> list[str]:
        names = {*super().__dir__(), *self._parameters, *self._buffers, *self._modules}
        return sorted(name for name in names if not name[0].isdigit())

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in self.__dict__.items() if name != "_compiled_call_impl"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(_fresh_attributes() | self.__dict__ | state)  # old ones lack tables
        if self._backward_hooks or self._backward_pre_hooks:
            self.__dict__["_has_call_extras"] = True

    def _replicate_for_data_parallel(self) -> Self:
        """A shallow copy with its own tables of members, which the caller refills."""
        replica = object.__new__(type(self))
        replica.__dict__.update(Module.__getstate__(self), _is_replica=True)
        for name in ("_parameters", "_buffers", "_modules"):
            replica.__dict__[name] = dict(self.__dict__[name])
        return replica

    def _table_with(self, name: str) -> dict[str, Any] | None:
        try:
            tables: Any = self._parameters, self._buffers, self._modules
        except AttributeError:
            return None  # plain attributes may be set before `__init__`
        for table in tables:
            if name in table:
                return table
        return None

    def _release(self, name: str, keep: dict[str, Any]) -> None:
        """Free a name for a member of another kind."""
        for table in (self.__dict__, self._parameters, self._buffers, self._modules):
            if table is not keep:
                table.pop(name, None)
        self._non_persistent_buffers_set.discard(name)

    def _check_name(self, name: str, table: dict[str, Any]) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a member's name must be a string, not {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"a member's name cannot be empty or contain a dot, as {name!r} does")
        if name not in table and hasattr(self, name):
            raise KeyError(f"{type(self).__name__} already has an attribute {name!r}")

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter. None reserves the name."""
        self._check_name(name, self._parameters)
        _require(name, param, Parameter)
        if param is not None and not param.is_leaf:
            raise ValueError(f"parameter {name!r} must be a leaf; compute the value in forward()")
        enter(self, self._parameters, name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that moves with the module and, if `persistent`, is saved with it."""
        self._check_name(name, self._buffers)
        _require(name, tensor, Tensor)
        enter(self, self._buffers, name, tensor)
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child."""
        self._check_name(name, self._modules)
        _require(name, module, Module)
        enter(self, self._modules, name, module)

    def register_module(self, name: str, module: Module | None) -> None:
        """Add a child, as `add_module` does."""
        self.add_module(name, module)

    # Training

    def apply(self, fn: Callable[[Module], Any]) -> Self:
        """Call `fn` on every descendant, children first, and then on this module."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Set `training`, here and in every descendant."""
        if not isinstance(mode, bool):
            raise ValueError(f"the training mode must be a bool, not {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """The same as `train(False)`."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or unfreeze every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradient of every parameter, or fill it with zeros."""
        for parameter in self.parameters():
            if set_to_none:
                parameter.grad = None
            elif parameter.grad is not None:
                if parameter.grad.requires_grad:
                    parameter.grad.detach_()
                parameter.grad.zero_()

    # Printing

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        """The settings to show in the module's repr."""
        return ""

    def _child_reprs(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        settings, children = self.extra_repr(), self._child_reprs()
        if not children and "\n" not in settings:
            return f"{self._get_name()}({settings})"
        body = "\n".join([settings, *children] if settings else children)
        return f"{self._get_name()}(\n{textwrap.indent(body, '  ')}\n)"


def _fresh_attributes() -> dict[str, Any]:
    attributes: dict[str, Any] = {name: OrderedDict() for name in _HOOK_TABLES}
    attributes.update(_parameters={}, _buffers={}, _modules={}, _non_persistent_buffers_set=set())
    attributes.update(_is_full_backward_hook=None, training=True)
    return attributes


def _require(name: str, value: Any, kind: type) -> None:
    if value is not None and not isinstance(value, kind):
        raise TypeError(f"{name!r} must be a {kind.__name__} or None, not {type(value).__name__}")


_publish(__name__, [*__all__, "_IncompatibleKeys", "_InPlaceOnly", "_WithModule"])
