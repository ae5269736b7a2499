"""A call to check: of a custom `Function`, an operator, a module, or any other callable."""

from __future__ import annotations

import contextlib
import inspect
import os
import reprlib
from collections.abc import Sequence
from typing import Any

from rushlight._core.tensor import Tensor
from rushlight._tools.check.findings import KINDS, Location
from rushlight._tools.check.locations import definition_of, here
from rushlight.autograd.function import Function
from rushlight.nn.modules.module import Module

_MODULE_KINDS = ("gradient", "second-order", "fake", "device", "dtype")
_OPERATOR_KINDS = ("gradient", "second-order", "dtype", "autocast")  # `opcheck` has the others
_NO_PLACE = Location("", 0)


def _is_operator(target: object) -> bool:
    """Whether it stands for a `Function`, with the rules of an operator from `torch.library`."""
    return type(target).__module__ == "rushlight.library._rules"


def is_checked(target: Any) -> bool:
    """Whether to check it: not the library's private `Function`s, nor modules of its own layers."""
    if isinstance(target, Module):
        return any(definition_of(type(each).forward) for each in target.modules())
    if _is_operator(target):
        return True
    path = target.__module__.split(".")
    is_hidden = any(part.startswith("_") for part in (*path, target.__name__))
    return not (path[0] in ("rushlight", "torch") and is_hidden)


def name_of(target: object) -> str:
    return (
        type(target).__name__
        if isinstance(target, Module)
        else getattr(target, "__name__", type(target).__name__)
    )


def identity_of(target: Any) -> Location:
    """Where it is written. A class that a function makes anew on each call is one subject."""
    if isinstance(target, Module):
        return definition_of(type(target).forward) or _NO_PLACE
    rules = [getattr(target, name, None) for name in ("backward", "vjp", "forward")]
    rules = target.recipe[1][1:] if _is_operator(target) else [*rules, target]
    locations = (definition_of(each) for each in rules if callable(each))
    return next(filter(None, locations), _NO_PLACE)


class _Brief(reprlib.Repr):
    """It calls no `__repr__` of the user's, which may be slow or have effects."""

    def repr_instance(self, value: object, level: int) -> str:
        if isinstance(value, Tensor):
            return f"{value._spec_}{' (requires grad)' * (value._node_ is not None)}"
        is_plain = type(value).__module__.partition(".")[0] in ("builtins", "rushlight", "torch")
        is_plain &= not callable(value)
        return super().repr_instance(value, level) if is_plain else f"<{name_of(value)}>"


class Subject:
    """With `is_as_called`, the program made the call, and so chose what to differentiate by."""

    def __init__(
        self, target: Any, args: Sequence[Any], kwargs: dict[str, Any], is_as_called: bool = False
    ) -> None:
        if inspect.ismethod(target) and target.__func__ is Function.apply.__func__:  # type: ignore[attr-defined]
            target = target.__self__
        self.target, self.args, self.kwargs = target, tuple(args), dict(kwargs)
        self.is_operator = _is_operator(target)
        self.is_function = self.is_operator or (
            isinstance(target, type) and issubclass(target, Function)
        )
        self.is_as_called = is_as_called and not self.is_function
        self.is_module = is_as_called and isinstance(target, Module)
        self.is_in_program = is_as_called
        self.run = target.apply if self.is_function else target
        self.roots = target.recipe[1] if self.is_operator else [target]  # of its state
        self.name, self.identity = name_of(target), identity_of(target)
        self.kinds: Sequence[str] = list(KINDS)
        if self.is_module or self.is_operator:
            self.kinds = _MODULE_KINDS if self.is_module else _OPERATOR_KINDS
        self.is_first_call = True
        self.trains_all_inputs = False  # whatever the program does
        self.enclosing: Subject | None = None  # the outermost call that this one is a part of
        self.call_site = here()
        self.loc = self.definition("forward")
        self.test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0]

    def definition(self, rule: str) -> Location:
        """Where a rule is written or, if that is in the library, where the subject was called."""
        if self.is_operator:
            return self.identity
        return definition_of(getattr(self.target, rule, self.target)) or self.call_site

    @property
    def argument_names(self) -> list[str]:
        names: list[str] = []
        with contextlib.suppress(TypeError, ValueError):
            parameters = inspect.signature(getattr(self.target, "forward", self.target)).parameters
            names = [x.name for x in parameters.values() if x.kind <= x.POSITIONAL_OR_KEYWORD]
        names = names[self.is_function and not self.target._defines("setup_context") :]
        return [names[at] if at < len(names) else "" for at in range(len(self.args))]

    @property
    def arguments(self) -> str:
        pairs = *zip(self.argument_names, self.args, strict=True), *self.kwargs.items()
        return ", ".join(f"{name}{'=' * bool(name)}{_Brief().repr(x)}" for name, x in pairs)
