"""Replaces parts of the library for good, in the process of a dry run."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any


def patch(owner: object, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replace a function by one that is given the original as its first argument."""

    def replace(wrapper: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def replacement(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        setattr(owner, name, staticmethod(replacement) if name == "__new__" else replacement)

    return replace
