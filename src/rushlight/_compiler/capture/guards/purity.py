"""Which things written in C are known to depend only on their arguments, and to have no effects."""

from __future__ import annotations

import operator
import types

import numpy as np

PURE_MODULES = {
    "_bisect", "_collections", "_functools", "_heapq", "_operator", "bisect", "builtins", "cmath",
    "collections", "functools", "itertools", "math", "ml_dtypes", "operator", "types", "typing",
}  # fmt: skip
_IMPURE_BUILTINS = {
    "__import__", "breakpoint", "compile", "dir", "eval", "exec", "globals", "hash", "id", "input",
    "locals", "open", "print",
}  # fmt: skip
_IMPURE_IN_NUMPY = (
    "save",
    "load",
    "set",
    "get",
    "from",
    "genfrom",
    "memmap",
    "datetime",
    "print",
    "show",
    "info",
    "rand",
    "array2string",
)
# These reach attributes whose names are not in the bytecode.
_REFLECTIVE = (getattr, hasattr, setattr, delattr, vars, operator.attrgetter, operator.methodcaller)
_DUCK_TYPED = (np.shape, np.ndim, np.size, np.real, np.imag, np.dtype)
REFLECTIVE_NAMES = {"__dict__", "__getattribute__", "format", "format_map"}
REFLECTIVE_NAMES |= {"__getstate__", "__reduce__", "__reduce_ex__"}
UNGUARDABLE_NAMES = {"__globals__", "__subclasses__", "__closure__", "tofile", "dump"}

_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8
_C_METHODS = (types.WrapperDescriptorType, types.MethodDescriptorType)


def is_reflective(value: object) -> bool:
    return any(value is each for each in (*_REFLECTIVE, *_DUCK_TYPED))


def is_pure(module: object, name: str) -> bool:
    """Whether the function or class `name`, which `module` defines without traced code, is pure."""
    package, _, rest = str(module).partition(".")
    if package == "numpy":
        return not rest.startswith("random") and not name.startswith(_IMPURE_IN_NUMPY)
    return package in PURE_MODULES and not (package == "builtins" and name in _IMPURE_BUILTINS)


def is_written_in_c(cls: type) -> bool:
    if cls.__flags__ & _IMMUTABLE_TYPE or not cls.__flags__ & _HEAP_TYPE:
        return True
    return any(
        isinstance(each, _C_METHODS) and each.__objclass__ is cls for each in vars(cls).values()
    )
