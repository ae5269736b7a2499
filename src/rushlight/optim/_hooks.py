"""The hooks around an optimizer's step, and around saving and loading its state."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Self

from rushlight._core import deferral
from rushlight.autograd._hook_tables import Hook, RemovableHandle, add_hook

_before_every_step: dict[int, Hook] = {}
_after_every_step: dict[int, Hook] = {}
_TABLES = tuple(
    f"_optimizer_{event}_{moment}_hooks"
    for event in ("step", "state_dict", "load_state_dict")
    for moment in ("pre", "post")
)


def register_optimizer_step_pre_hook(hook: Hook) -> RemovableHandle:
    """As `Optimizer.register_step_pre_hook`, for every optimizer and ahead of its own hooks."""
    return add_hook(_before_every_step, hook)


def register_optimizer_step_post_hook(hook: Hook) -> RemovableHandle:
    """As `Optimizer.register_step_post_hook`, for every optimizer and after its own hooks."""
    return add_hook(_after_every_step, hook)


def _with_hooks(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def hooked_step(*args: Any, **kwargs: Any) -> Any:
        self = args[0]
        if self._outermost_step is not token:  # this is a subclass's call of `super().step()`
            return step(*args, **kwargs)
        if _before_every_step or self._optimizer_step_pre_hooks:
            for hook in (*_before_every_step.values(), *self._optimizer_step_pre_hooks.values()):
                args, kwargs = _replaced(hook(self, args, kwargs), args, kwargs)
        result = step(*args, **kwargs)
        deferral.end_step()
        if _after_every_step or self._optimizer_step_post_hooks:
            for hook in (*self._optimizer_step_post_hooks.values(), *_after_every_step.values()):
                hook(self, args, kwargs)
        return result

    token = vars(hooked_step)["_step_token"] = object()
    return hooked_step


def _replaced(result: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
    if result is None:
        return args, kwargs
    if not isinstance(result, tuple) or len(result) != 2:
        raise RuntimeError(f"a step pre-hook must return None or (args, kwargs), not {result!r}")
    return result


class Hooked:
    """The base of `Optimizer`. It makes each subclass's `step` run the hooks, once."""

    _optimizer_step_pre_hooks: dict[int, Hook]
    _optimizer_step_post_hooks: dict[int, Hook]
    _optimizer_state_dict_pre_hooks: dict[int, Hook]
    _optimizer_state_dict_post_hooks: dict[int, Hook]
    _optimizer_load_state_dict_pre_hooks: dict[int, Hook]
    _optimizer_load_state_dict_post_hooks: dict[int, Hook]
    _outermost_step: object
    step: Callable[..., Any]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # Here, because wrappers such as Lookahead never call `__init__`, and nor does unpickling.
        self = super().__new__(cls)
        vars(self).update({name: {} for name in _TABLES})
        # A compiled step guards an optimizer's attributes, and not this module's globals.
        vars(self)["_global_step_hooks"] = _before_every_step, _after_every_step
        return self

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if not hasattr(cls.step, "_step_token"):
            cls.step = _with_hooks(cls.step)
        cls._outermost_step = cls.step._step_token  # type: ignore[attr-defined]

    def register_step_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` before each step. It may return both anew.

        `args` begins with the optimizer itself.
        """
        return add_hook(self._optimizer_step_pre_hooks, hook)

    def register_step_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` after each step."""
        return add_hook(self._optimizer_step_post_hooks, hook)

    def register_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer)` at the start of `state_dict`."""
        return add_hook(self._optimizer_state_dict_pre_hooks, hook, prepend)

    def register_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` on what `state_dict` gives. It may return another."""
        return add_hook(self._optimizer_state_dict_post_hooks, hook, prepend)

    def register_load_state_dict_pre_hook(
        self, hook: Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` before loading. It may return another to load."""
        return add_hook(self._optimizer_load_state_dict_pre_hooks, hook, prepend)

    def register_load_state_dict_post_hook(
        self, hook: Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(optimizer)` after loading."""
        return add_hook(self._optimizer_load_state_dict_post_hooks, hook, prepend)

    def _passed_through(self, hooks: dict[int, Hook], state_dict: dict[str, Any]) -> dict[str, Any]:
        for hook in tuple(hooks.values()):
            changed = hook(self, state_dict)
            state_dict = state_dict if changed is None else changed
        return state_dict
