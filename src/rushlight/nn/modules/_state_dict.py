"""Collecting a module's tensors in a flat dictionary, and loading them from one."""

from __future__ import annotations

import weakref
from collections import OrderedDict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from rushlight._core.warn import warn
from rushlight._tensor import Tensor
from rushlight.autograd._hook_tables import Hook, RemovableHandle, add_hook, require_callable
from rushlight.autograd.grad_mode import no_grad
from rushlight.nn.modules._swapping import on_conversion, swap_tensors
from rushlight.nn.parameter import Parameter, is_lazy

if TYPE_CHECKING:
    from rushlight.nn.modules.module import Module

_EXTRA_STATE_KEY_SUFFIX = "_extra_state"


class _IncompatibleKeys(NamedTuple):
    """The keys that only the module has, and those that only the state dict has."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<all keys matched>"
        keys = f"missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys}"
        return f"_IncompatibleKeys({keys})"


def _persistent_tensors(module: Module) -> dict[str, Tensor]:
    tensors = {**module._parameters, **module._buffers}
    return {
        name: tensor
        for name, tensor in tensors.items()
        if tensor is not None and name not in module._non_persistent_buffers_set
    }


def state_dict(
    self: Module, destination: Any = None, prefix: str = "", keep_vars: bool = False
) -> dict[str, Any]:
    """The parameters and persistent buffers by dotted path, detached unless `keep_vars`.

    They share memory with the module's own.
    """
    if destination is None:
        destination = OrderedDict()
        destination._metadata = OrderedDict()
    metadata = {"version": self._version}
    if hasattr(destination, "_metadata"):
        destination._metadata[prefix[:-1]] = metadata
    for hook in tuple(self._state_dict_pre_hooks.values()):
        hook(self, prefix, keep_vars)
    self._save_to_state_dict(destination, prefix, keep_vars)
    for name, child in self._modules.items():
        if child is not None:
            child.state_dict(
                destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars
            )
    for hook in tuple(self._state_dict_hooks.values()):
        replacement = hook(self, destination, prefix, metadata)
        destination = destination if replacement is None else replacement
    return destination


def get_extra_state(self: Module) -> Any:
    """Define this, and `set_extra_state`, to keep any picklable object in the state dict."""
    raise RuntimeError(f"{self._get_name()} does not define get_extra_state()")


def set_extra_state(self: Module, state: Any) -> None:
    """Define this to take back what `get_extra_state` gave."""
    raise RuntimeError(f"{self._get_name()} does not define set_extra_state()")


def save_own_state(self: Module, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
    """Add this module's own tensors, and the result of `get_extra_state` if it has one."""
    for name, tensor in _persistent_tensors(self).items():
        destination[prefix + name] = tensor if keep_vars or is_lazy(tensor) else tensor.detach()
    if type(self).get_extra_state is not get_extra_state:
        destination[prefix + _EXTRA_STATE_KEY_SUFFIX] = self.get_extra_state()


def load_state_dict(
    self: Module, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
) -> _IncompatibleKeys:
    """Copy tensors into the parameters and buffers, or with `assign` put them in their place.

    If `strict`, a missing or unexpected key is an error.
    """
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"state_dict must be a mapping, not {type(state_dict).__name__}")
    metadata = getattr(state_dict, "_metadata", None) or {}
    keys = _IncompatibleKeys([], [])
    errors: list[str] = []

    def load(module: Module, entries: dict[str, Any], prefix: str) -> None:
        own_metadata = dict(metadata.get(prefix[:-1], {}))
        if assign:
            own_metadata["assign_to_params_buffers"] = True
        module._load_from_state_dict(entries, prefix, own_metadata, True, *keys, errors)
        for name, child in module._modules.items():
            if child is not None:
                path = f"{prefix}{name}."
                load(child, {key: entries[key] for key in entries if key.startswith(path)}, path)
        for hook in tuple(module._load_state_dict_post_hooks.values()):
            if hook(module, keys) is not None:
                raise AssertionError(
                    "a load post-hook must edit the lists of keys, and return None"
                )

    whole: Any = OrderedDict(state_dict)  # a copy, which hooks and subclasses may edit
    whole._metadata = metadata
    load(self, whole, "")
    for kind, found in (("unexpected", keys.unexpected_keys), ("missing", keys.missing_keys)):
        if strict and found:
            errors.insert(0, f"{kind} keys: {', '.join(map(repr, found))}")
    if errors:
        raise RuntimeError(
            "\n  ".join([f"the state dict does not fit {self._get_name()}:", *errors])
        )
    return keys


def load_own_state(
    self: Module,
    state_dict: dict[str, Any],
    prefix: str,
    local_metadata: dict[str, Any],
    strict: bool,
    missing_keys: list[str],
    unexpected_keys: list[str],
    error_msgs: list[str],
) -> None:
    """Load this module's own tensors, and add what goes wrong to the three lists."""
    reports = missing_keys, unexpected_keys, error_msgs
    for hook in tuple(self._load_state_dict_pre_hooks.values()):
        hook(state_dict, prefix, local_metadata, strict, *reports)
    expected = list(_persistent_tensors(self))
    assign = local_metadata.get("assign_to_params_buffers", False)
    for name in expected:
        if prefix + name in state_dict:
            try:
                _load_tensor(self, name, state_dict[prefix + name], assign)
            except (RuntimeError, TypeError) as error:
                error_msgs.append(f"{prefix}{name}: {error}")
    if type(self).set_extra_state is not set_extra_state:
        expected.append(_EXTRA_STATE_KEY_SUFFIX)
        if prefix + _EXTRA_STATE_KEY_SUFFIX in state_dict:
            self.set_extra_state(state_dict[prefix + _EXTRA_STATE_KEY_SUFFIX])
    if strict:
        missing_keys += [prefix + name for name in expected if prefix + name not in state_dict]
        for key in state_dict:
            name, dot, _ = key.removeprefix(prefix).partition(".")
            if key.startswith(prefix) and name not in (self._modules if dot else expected):
                unexpected_keys.append(key)


def _load_tensor(module: Module, name: str, value: Any, assign: bool) -> None:
    current = (module._parameters if name in module._parameters else module._buffers)[name]
    assert current is not None
    if not isinstance(value, Tensor):
        raise TypeError(f"expected a tensor, not {type(value).__name__}")
    if is_lazy(value):
        if not is_lazy(current):
            raise RuntimeError("the state dict was saved before this lazy tensor had values")
        return
    if is_lazy(current):
        current.materialize(value.shape)  # type: ignore[attr-defined]
    if not current.ndim and value.shape == (1,):  # how old checkpoints hold scalars
        value = value[0]
    if value.shape != current.shape:
        raise RuntimeError(
            f"size mismatch: the state dict has shape {tuple(value.shape)}, "
            f"and the module has {tuple(current.shape)}"
        )
    if not assign:
        if current.is_meta and not value.is_meta:
            warn(
                f"{name} is on the meta device, which keeps no values, so loading does nothing to "
                "it; call to_empty() first, or load with assign=True"
            )
        with no_grad():
            current.copy_(value)
    elif on_conversion.swaps:
        loaded, is_parameter = value.detach(), isinstance(current, Parameter)
        swap_tensors(current, Parameter(loaded, current.requires_grad) if is_parameter else loaded)
    elif isinstance(current, Parameter):
        parameter = value if isinstance(value, Parameter) else Parameter(value, False)
        setattr(module, name, parameter.requires_grad_(current.requires_grad))
    else:
        setattr(module, name, value)


class _WithModule:
    """A hook whose first argument is its module, which it does not keep alive."""

    def __init__(self, hook: Hook, module: Module) -> None:
        require_callable(hook)
        self.hook, self.module = hook, weakref.ref(module)

    def __call__(self, *args: Any) -> Any:
        return self.hook(self.module(), *args)

    def __getstate__(self) -> tuple[Any, ...]:
        return self.hook, self.module()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.hook, self.module = state[0], weakref.ref(state[1])


class _InPlaceOnly:
    """A hook that may edit the state dict, but not replace it."""

    def __init__(self, hook: Hook) -> None:
        require_callable(hook)
        self.hook = hook

    def __call__(self, *args: Any) -> None:
        if self.hook(*args) is not None:
            raise RuntimeError("a state dict post-hook must edit the state dict, and return None")


def register_state_dict_pre_hook(self: Module, hook: Hook) -> RemovableHandle:
    """Call `hook(module, prefix, keep_vars)` before the module's state is collected."""
    return add_hook(self._state_dict_pre_hooks, hook)


def register_state_dict_post_hook(self: Module, hook: Hook) -> RemovableHandle:
    """Then call `hook(module, state_dict, prefix, local_metadata)`, which may edit the dict."""
    return add_hook(self._state_dict_hooks, _InPlaceOnly(hook))


def register_replacing_hook(self: Module, hook: Hook) -> RemovableHandle:
    """As `register_state_dict_post_hook`, but the outermost module's may return another dict."""
    return add_hook(self._state_dict_hooks, hook)


def register_loading_hook(self: Module, hook: Hook, with_module: bool = False) -> RemovableHandle:
    """Before loading, call `hook` with the arguments of `_load_from_state_dict`."""
    return add_hook(
        self._load_state_dict_pre_hooks, _WithModule(hook, self) if with_module else hook
    )


def register_load_state_dict_pre_hook(self: Module, hook: Hook) -> RemovableHandle:
    """Before loading, call `hook` with the module and the arguments of `_load_from_state_dict`."""
    return register_loading_hook(self, hook, with_module=True)


def register_load_state_dict_post_hook(self: Module, hook: Hook) -> RemovableHandle:
    """After loading, call `hook(module, incompatible_keys)`, which may edit the two lists."""
    return add_hook(self._load_state_dict_post_hooks, hook)
