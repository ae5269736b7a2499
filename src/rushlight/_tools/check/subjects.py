"""A call to check: of a custom `Function`, or of any other callable."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

from rushlight._tools.check.findings import Location
from rushlight._tools.check.locations import definition_of, here
from rushlight.autograd.function import Function


def is_checked(function: Any) -> bool:
    """Whether to check a `Function`: any but the library's private ones."""
    path = function.__module__.split(".")
    is_hidden = any(part.startswith("_") for part in (*path, function.__name__))
    return not (path[0] in ("rushlight", "torch") and is_hidden)


def identity_of(target: Any) -> Location:
    """Where it is written. A class that a function makes anew on each call is one subject."""
    rules = (getattr(target, name, None) for name in ("backward", "vjp", "forward"))
    locations = (definition_of(each) for each in (*rules, target) if callable(each))
    return next(filter(None, locations), Location("", 0))


class Subject:
    def __init__(self, target: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        if inspect.ismethod(target) and target.__func__ is Function.apply.__func__:  # type: ignore[attr-defined]
            target = target.__self__
        self.target, self.args, self.kwargs = target, tuple(args), kwargs
        self.is_function = isinstance(target, type) and issubclass(target, Function)
        self.run = target.apply if self.is_function else target
        self.name: str = getattr(target, "__name__", type(target).__name__)
        self.is_first_call = True
        self.call_site = here()
        self.identity = identity_of(target)
        self.loc = self.definition("forward")

    def definition(self, rule: str) -> Location:
        """Where a rule is written or, if that is in the library, where the subject was called."""
        return definition_of(getattr(self.target, rule, self.target)) or self.call_site
