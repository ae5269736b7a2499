"""Hooks for every module at once, as profilers use them. They run ahead of a module's own."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any

from rushlight.autograd._hook_tables import Hook, RemovableHandle, add_hook

__all__ = [
    "register_module_backward_hook",
    "register_module_buffer_registration_hook",
    "register_module_forward_hook",
    "register_module_forward_pre_hook",
    "register_module_full_backward_hook",
    "register_module_full_backward_pre_hook",
    "register_module_module_registration_hook",
    "register_module_parameter_registration_hook",
]

_global_forward_pre_hooks: dict[int, Hook] = OrderedDict()
_global_forward_hooks: dict[int, Hook] = OrderedDict()
_global_forward_hooks_with_kwargs: dict[int, bool] = OrderedDict()
_global_forward_hooks_always_called: dict[int, bool] = OrderedDict()
_global_backward_pre_hooks: dict[int, Hook] = OrderedDict()
_global_backward_hooks: dict[int, Hook] = OrderedDict()
_global_legacy_backward_hooks: dict[int, bool] = {}  # which of those are not full ones
_global_buffer_registration_hooks: dict[int, Hook] = OrderedDict()
_global_module_registration_hooks: dict[int, Hook] = OrderedDict()
_global_parameter_registration_hooks: dict[int, Hook] = OrderedDict()
# The keys of all the hooks that take part in a call, so that a call has one table to look at.
any_call_hooks: dict[int, bool] = {}


def _add_to_calls(table: dict[int, Hook], hook: Hook, *options: Any) -> RemovableHandle:
    return add_hook(table, hook, False, (any_call_hooks, True), *options)


def register_module_forward_pre_hook(hook: Hook) -> RemovableHandle:
    """As `Module.register_forward_pre_hook`, for every module."""
    return _add_to_calls(_global_forward_pre_hooks, hook)


def register_module_forward_hook(
    hook: Hook, *, with_kwargs: bool = False, always_call: bool = False
) -> RemovableHandle:
    """As `Module.register_forward_hook`, for every module."""
    return _add_to_calls(
        _global_forward_hooks,
        hook,
        (_global_forward_hooks_with_kwargs, with_kwargs),
        (_global_forward_hooks_always_called, always_call),
    )


def register_module_full_backward_pre_hook(hook: Hook) -> RemovableHandle:
    """As `Module.register_full_backward_pre_hook`, for every module."""
    return _add_to_calls(_global_backward_pre_hooks, hook)


def _add_backward_hook(hook: Hook, is_legacy: bool) -> RemovableHandle:
    if _global_backward_hooks and bool(_global_legacy_backward_hooks) != is_legacy:
        raise RuntimeError("global backward hooks must all be full ones, or none of them")
    return _add_to_calls(_global_backward_hooks, hook, (_global_legacy_backward_hooks, is_legacy))


def register_module_full_backward_hook(hook: Hook) -> RemovableHandle:
    """As `Module.register_full_backward_hook`, for every module."""
    return _add_backward_hook(hook, is_legacy=False)


def register_module_backward_hook(hook: Hook) -> RemovableHandle:
    """As `Module.register_backward_hook`, for every module."""
    return _add_backward_hook(hook, is_legacy=True)


def register_module_buffer_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, buffer)` as any buffer is set. It may return another."""
    return add_hook(_global_buffer_registration_hooks, hook)


def register_module_module_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, child)` as any child is set. It may return another."""
    return add_hook(_global_module_registration_hooks, hook)


def register_module_parameter_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, parameter)` as any parameter is set. It may return another."""
    return add_hook(_global_parameter_registration_hooks, hook)


def enter(module: Any, table: dict[str, Any], name: str, member: Any) -> None:
    """Put in one of a module's tables what the registration hooks make of a member."""
    if table is module._buffers:
        hooks = _global_buffer_registration_hooks
    elif table is module._modules:
        hooks = _global_module_registration_hooks
    else:
        hooks = {} if member is None else _global_parameter_registration_hooks
    for hook in tuple(hooks.values()):
        replacement = hook(module, name, member)
        member = member if replacement is None else replacement
    table[name] = member
