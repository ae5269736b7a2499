"""The hooks that run before and after a module's `forward`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rushlight.autograd.graph import RemovableHandle
from rushlight.core.warn import warn

if TYPE_CHECKING:
    from rushlight.nn.modules.module import Module

Hook = Callable[..., Any]


class HookHandle(RemovableHandle):
    """Removes a hook, and its entries in the tables of options."""

    def __init__(self, table: dict[int, Hook], options: list[dict[int, bool]]) -> None:
        super().__init__(table)
        self._options = options

    def remove(self) -> None:
        """Remove the hook. Removing it again does nothing."""
        super().remove()
        for option in self._options:
            option.pop(self.id, None)


def add_hook(
    table: dict[int, Hook],
    hook: Hook,
    prepend: bool = False,
    *options: tuple[dict[int, bool], bool],
) -> RemovableHandle:
    """Enter a hook in `table`, and in the table of each option that is switched on."""
    if not callable(hook):
        raise TypeError(f"a hook must be callable, not {type(hook).__name__}")
    chosen = [option for option, is_on in options if is_on]
    handle = HookHandle(table, chosen)
    while handle.id in table:  # an unpickled module has keys from another process
        handle = HookHandle(table, chosen)
    older = list(table) if prepend else []
    table[handle.id] = hook
    for key in older:
        table[key] = table.pop(key)
    for option in chosen:
        option[handle.id] = True
    return handle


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


def call_with_hooks(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    output, called = None, set()
    try:
        # The tables are copied, because a hook may remove itself.
        for key, hook in tuple(module._forward_pre_hooks.items()):
            args, kwargs = _run_before(module, key, hook, args, kwargs)
        output = module.forward(*args, **kwargs)
        for key, hook in tuple(module._forward_hooks.items()):
            called.add(key)
            output = _run_after(module, key, hook, args, kwargs, output)
    except Exception:
        for key, hook in tuple(module._forward_hooks.items()):
            if key in module._forward_hooks_always_called and key not in called:
                try:
                    output = _run_after(module, key, hook, args, kwargs, output)
                except Exception as error:
                    warn(f"a forward hook raised {error!r} while an earlier error was on its way")
        raise
    return output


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
    if key in module._forward_hooks_with_kwargs:
        result = hook(module, args, kwargs, output)
    else:
        result = hook(module, args, output)
    return output if result is None else result
