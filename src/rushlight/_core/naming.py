"""The module that a tensor class claims to be from. Libraries choose their back end by it."""

from __future__ import annotations

_HOMES: dict[type, tuple[str, str]] = {}  # its own module, and PyTorch's
_is_aliased = False


def also_known_from(cls: type, module: str) -> None:
    _HOMES[cls] = cls.__module__, module
    if _is_aliased:
        cls.__module__ = module


def take_pytorchs_names() -> None:
    """Only the alias calls this. Without it, `__module__` stays honest."""
    global _is_aliased
    _is_aliased = True
    for cls, (_, module) in _HOMES.items():
        cls.__module__ = module


def home_of(cls: type) -> str:
    """The module that really defines a class."""
    return next((home for known, (home, _) in _HOMES.items() if known is cls), cls.__module__)
