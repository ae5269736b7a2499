"""Entering a hook in a table, and taking it out again. Modules and optimizers share this."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight.autograd import _nodes

Hook = Callable[..., Any]


class RemovableHandle(_nodes.RemovableHandle):
    """Removes the key `id` from a table of hooks, and from each table in `extra_dict`."""

    __module__ = "rushlight.utils.hooks"  # which need not be loaded when a handle is pickled

    def __init__(self, hooks_dict: dict[int, Any], *, extra_dict: Any = None) -> None:
        super().__init__(hooks_dict)
        self._extras = [extra_dict] if isinstance(extra_dict, dict) else list(extra_dict or ())

    def hooks_dict_ref(self) -> dict[int, Any]:
        """The table of hooks."""
        return self._table

    def remove(self) -> None:
        """Remove the hook. Removing it again does nothing."""
        super().remove()
        for extra in self._extras:
            extra.pop(self.id, None)


def require_callable(hook: Any) -> None:
    if not callable(hook):
        raise TypeError(f"a hook must be callable, not {type(hook).__name__}")


def add_hook(
    table: dict[int, Hook],
    hook: Hook,
    prepend: bool = False,
    *options: tuple[dict[int, bool], bool],
) -> RemovableHandle:
    """Enter a hook in `table`, and in the table of each option that is switched on."""
    require_callable(hook)
    chosen = [option for option, is_on in options if is_on]
    handle = RemovableHandle(table, extra_dict=chosen)
    while handle.id in table:  # an unpickled table has keys from another process
        handle = RemovableHandle(table, extra_dict=chosen)
    older = list(table) if prepend else []
    table[handle.id] = hook
    for key in older:
        table[key] = table.pop(key)
    for option in chosen:
        option[handle.id] = True
    return handle
