"""Building a module without spending time on its starting values."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any, TypeVar

from rushlight._core.missing import missing_name
from rushlight.nn.modules.module import Module

__all__ = ["skip_init"]

M = TypeVar("M", bound=Module)


def skip_init(module_cls: type[M], *args: Any, **kwargs: Any) -> M:
    """Build a module whose tensors have memory but arbitrary values. It must take `device`."""
    if not (isinstance(module_cls, type) and issubclass(module_cls, Module)):
        raise RuntimeError(f"skip_init needs a subclass of Module, not {module_cls!r}")
    if "device" not in inspect.signature(module_cls).parameters:
        raise RuntimeError(f"skip_init needs {module_cls.__name__} to take a 'device' argument")
    device = kwargs.pop("device", None)
    module = module_cls(*args, **kwargs, device="meta")
    return module.to_empty(device="cpu" if device is None else device)


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
