"""The hooks that run before and after a module's `forward`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rushlight._core.warn import warn
from rushlight.autograd._hook_tables import Hook, RemovableHandle, add_hook
from rushlight.autograd.grad_mode import is_grad_enabled
from rushlight.nn.modules import _global_hooks as shared
from rushlight.nn.modules._backward_hooks import FullHooks
from rushlight.nn.modules._legacy_hooks import hook_last_operation
from rushlight.nn.modules._legacy_operands import TapMode, active_tap_mode

if TYPE_CHECKING:
    from rushlight.nn.modules.module import Module


def register_forward_pre_hook(
    self: Module, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
) -> RemovableHandle:
    """Call `hook(module, args)` before `forward`. What it returns, unless None, replaces `args`.

    With `with_kwargs` it is `hook(module, args, kwargs)`, and returns None or both.
    """
    option = self._forward_pre_hooks_with_kwargs, with_kwargs
    return add_hook(self._forward_pre_hooks, hook, prepend, option)


def register_forward_hook(
    self: Module,
    hook: Hook,
    *,
    prepend: bool = False,
    with_kwargs: bool = False,
    always_call: bool = False,
) -> RemovableHandle:
    """Call `hook(module, args, output)` after `forward`. Unless None, its result is the output.

    With `with_kwargs` it is `hook(module, args, kwargs, output)`. With `always_call` it also runs
    when the call raises.
    """
    return add_hook(
        self._forward_hooks,
        hook,
        prepend,
        (self._forward_hooks_with_kwargs, with_kwargs),
        (self._forward_hooks_always_called, always_call),
    )


def call_with_hooks(module: Module, /, *args: Any, **kwargs: Any) -> Any:
    """Call `forward`, with every kind of hook around it."""
    output, called, full, legacy = None, set(), None, ()
    if module._has_call_extras or shared.any_call_hooks:
        full, legacy = _backward_hooks_of(module)
        if legacy and is_grad_enabled() and active_tap_mode() is None:
            with TapMode():
                return call_with_hooks(module, *args, **kwargs)
    try:
        for key, hook in _joined(shared._global_forward_pre_hooks, module._forward_pre_hooks):
            args, kwargs = _run_before(module, key, hook, args, kwargs)
        if full is not None:
            args = full.tap_inputs(args)
        output = module.forward(*args, **kwargs)
        for key, hook in _joined(shared._global_forward_hooks, module._forward_hooks):
            called.add(key)
            output = _run_after(module, key, hook, args, kwargs, output)
    except Exception:
        always = shared._global_forward_hooks_always_called | module._forward_hooks_always_called
        for key, hook in _joined(shared._global_forward_hooks, module._forward_hooks):
            if key in always and key not in called:
                try:
                    output = _run_after(module, key, hook, args, kwargs, output)
                except Exception as error:
                    warn(f"a forward hook raised {error!r} while an earlier error was on its way")
        raise
    if full is not None:
        output = full.tap_output(output)
    if legacy:
        hook_last_operation(module, output, legacy)
    return output


def _joined(first: dict[int, Hook], second: dict[int, Hook]) -> tuple[tuple[int, Hook], ...]:
    """A copy, because a hook may remove itself."""
    return (*first.items(), *second.items())


def _backward_hooks_of(module: Module) -> tuple[FullHooks | None, Any]:
    before = [*shared._global_backward_pre_hooks.values(), *module._backward_pre_hooks.values()]
    full: list[Hook] = []
    legacy: list[Hook] = []
    for table, is_full in (
        (shared._global_backward_hooks, not shared._global_legacy_backward_hooks),
        (module._backward_hooks, module._is_full_backward_hook),
    ):
        (full if is_full else legacy).extend(table.values())
    return FullHooks(module, before, full) if before or full else None, legacy


def _run_before(module: Module, key: int, hook: Hook, args: Any, kwargs: Any) -> tuple[Any, Any]:
    if key not in module._forward_pre_hooks_with_kwargs:
        result = hook(module, args)
        if result is not None:
            args = result if isinstance(result, tuple) else (result,)
        return args, kwargs
    result = hook(module, args, kwargs)
    if result is None:
        return args, kwargs
    if not isinstance(result, tuple) or len(result) != 2:
        raise RuntimeError(
            f"a pre-hook with with_kwargs=True must return None or (args, kwargs), not {result!r}"
        )
    return result


def _run_after(module: Module, key: int, hook: Hook, args: Any, kwargs: Any, output: Any) -> Any:
    if key in module._forward_hooks_with_kwargs or key in shared._global_forward_hooks_with_kwargs:
        result = hook(module, args, kwargs, output)
    else:
        result = hook(module, args, output)
    return output if result is None else result
