"""What `compile` makes of a module."""

from __future__ import annotations

import functools
from typing import Any

import rushlight
from rushlight._compiler.capture.function import Settings, compile_function
from rushlight.nn.modules.module import Module

_OWN = ("_compiled_call_impl", "_has_call_extras", "_is_full_backward_hook")  # of its own calls


class OptimizedModule(Module):
    """Calls `_orig_mod` through the compiler, and stands in for its attributes."""

    def __init__(self, module: Module, settings: Settings) -> None:
        super().__init__()
        self._modules["_orig_mod"] = module
        self.__dict__.update(_compile_settings=settings, forward=compile_function(module, settings))
        del self.__dict__["training"]

    def __getattr__(self, name: str) -> Any:
        if name == "_modules":
            return super().__getattr__(name)
        module = self._modules["_orig_mod"]
        return module if name == "_orig_mod" else getattr(module, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _OWN:
            self.__dict__[name] = value
        else:
            setattr(self._orig_mod, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._orig_mod, name)

    def __len__(self) -> int:
        return len(self._orig_mod)

    def __bool__(self) -> bool:
        return bool(self._orig_mod)

    def _replicate_for_data_parallel(self) -> Any:
        replica = super()._replicate_for_data_parallel()
        children: Any = replica._modules  # a replica's one call is not worth compiling
        replica.__dict__["forward"] = lambda *args, **kwargs: children["_orig_mod"](*args, **kwargs)
        return replica

    def __reduce__(self) -> tuple[Any, ...]:
        settings = self._compile_settings
        recompile = functools.partial(
            rushlight.compile,
            fullgraph=settings.fullgraph,
            dynamic=settings.dynamic,
            recompile_limit=settings.max_variants,
        )
        return recompile, (self._orig_mod,)
