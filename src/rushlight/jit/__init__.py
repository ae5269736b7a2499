"""TorchScript's interface over plain Python, and a reader of the archives that PyTorch saves."""

from typing import TYPE_CHECKING, Final

from rushlight._core.missing import missing_name
from rushlight._core.naming import publish as _publish
from rushlight.futures import Future
from rushlight.jit import annotations
from rushlight.jit._by_value import _rebuild_code, _restore_code
from rushlight.jit._files import load, save
from rushlight.jit._markers import *
from rushlight.jit._markers import __all__ as _MARKERS
from rushlight.jit._script import (
    Attribute,
    RecursiveScriptModule,
    ScriptFunction,
    ScriptModule,
    TopLevelTracedModule,
    TracedModule,
    _rebuild_program,
    _rebuild_scripted,
    freeze,
    optimize_for_inference,
    script,
    trace,
    trace_module,
)

__all__ = [
    "Attribute",
    "Final",
    "Future",
    "RecursiveScriptModule",
    "ScriptFunction",
    "ScriptModule",
    "TopLevelTracedModule",
    "TracedModule",
    "annotations",
    "freeze",
    "load",
    "optimize_for_inference",
    "save",
    "script",
    "trace",
    "trace_module",
]
__all__ += [name for name in _MARKERS if not name.startswith("_")]

_IN_PICKLES = _rebuild_code, _rebuild_program, _rebuild_scripted, _restore_code
_publish(__name__, [*__all__, *(each.__name__ for each in _IN_PICKLES)])

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
