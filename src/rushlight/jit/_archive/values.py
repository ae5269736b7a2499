"""TorchScript's operators on numbers, strings, lists and dicts. Many serve tensors too."""

from __future__ import annotations

import cmath
import copy
import math
import operator
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._tensor import Tensor
from rushlight.jit import _markers
from rushlight.jit._archive.enums import DTYPES

Function = Callable[..., Any]


def _method(name: str) -> Function:
    return lambda self, *args: getattr(self, name)(*args)


def _listing(name: str) -> Function:
    return lambda self, *args: list(getattr(self, name)(*args))


def _searching(name: str) -> Function:
    def search(self: Any, part: Any, start: int = 0, end: int = -1) -> int:
        if isinstance(self, str):  # here -1 stands for the end itself
            return getattr(self, name)(part, start, end + 1 + len(self) if end < 0 else end)
        return getattr(self, name)(part)

    return search


def _as_in_c(function: Function) -> Function:
    """Gives NaN or infinity where Python's `math` would raise."""

    def run(*numbers: complex) -> complex:
        with np.errstate(all="ignore"):
            return function(*[each * 1.0 for each in numbers]).item()

    return run


def _comparable(value: object) -> object:
    """Python callers give dtypes for their numbers, and tuples for lists."""
    if isinstance(value, dtypes.dtype):
        return DTYPES.numbers[value]
    return list(value) if isinstance(value, tuple) else value


def _equal(first: object, second: object) -> bool:
    return _comparable(first) == _comparable(second)


def _add(first: Any, second: Any) -> object:
    return [*first, *second] if isinstance(first, (list, tuple)) else first + second


def _slice(self: Any, start: int | None = None, end: int | None = None, step: int = 1) -> object:
    return _comparable(self[start:end:step])


def _sort(self: list[Any], reverse: bool = False) -> None:
    self.sort(reverse=reverse)


def _split(self: str, separator: str | None = None, most: int = -1) -> list[str]:
    return self.split(separator, most)


def _format(self: str, *values: object) -> str:
    first, *rest = self.split("{}")
    return first + "".join([f"{value}{text}" for value, text in zip(values, rest, strict=False)])


def _log(number: complex, base: complex | None = None) -> complex:
    log = _as_in_c(np.log)
    return log(number) if base is None else log(number) / log(base)


def _extreme(choose: Function) -> Function:
    def run(*values: Any) -> object:
        is_mixed = float in [type(each) for each in values]
        return float(choose(*values)) if is_mixed else choose(*values)

    return run


def _raise(message: str, cls: str | None = None) -> None:
    raise _markers.Error(f"{cls or 'RuntimeError'}: {message}")


_ELEMENTARY = {
    **{name: name for name in ("cos", "cosh", "exp", "expm1", "log10", "log1p", "sin", "sinh")},
    **{name: name for name in ("sqrt", "tan", "tanh", "copysign", "degrees", "radians", "fabs")},
    **{f"a{name}": f"arc{name}" for name in ("cos", "cosh", "sin", "sinh", "tan", "tanh", "tan2")},
    "angle": "angle", "fmod": "fmod", "pow": "power", "div": "divide",
}  # fmt: skip
_METHODS = """
    append capitalize center clear endswith expandtabs extend get insert isalnum isalpha isdecimal
    isdigit isidentifier islower isnumeric isprintable isspace istitle isupper join ljust lower
    lstrip partition pop popitem remove replace reverse rjust rpartition rsplit rstrip setdefault
    splitlines startswith strip swapcase title update upper zfill
"""
_FROM_OPERATOR = """
    __and__ __contains__ __getitem__ __lshift__ __not__ __or__ __rshift__ __xor__ floordiv ge gt le
    lt mul neg sub
"""
_FROM_MATH = "ceil erf erfc factorial floor frexp gamma gcd ldexp lgamma modf"
_BUILTINS = all, any, bin, chr, dict, divmod, hash, hex, len, list, oct, ord, sorted, str, sum

ATEN: dict[str, Function] = {
    **{name: _as_in_c(getattr(np, ufunc)) for name, ufunc in _ELEMENTARY.items()},
    **{name: _method(name) for name in _METHODS.split()},
    **{name: _listing(name) for name in ("items", "keys", "values")},
    **{name: _searching(name) for name in ("count", "find", "index", "rfind", "rindex")},
    **{name: getattr(operator, name) for name in _FROM_OPERATOR.split()},
    **{name: getattr(math, name) for name in _FROM_MATH.split()},
    **{name: getattr(cmath, name) for name in ("isfinite", "isinf", "isnan")},
    **{each.__name__: each for each in _BUILTINS},
    "Complex": complex,
    "Delete": operator.delitem,
    "__derive_index": lambda index, start, step: start + index * step,
    "__is__": operator.is_,
    "__isnot__": operator.is_not,
    "__range_length": lambda start, stop, step: len(range(start, stop, step)),
    "__round_to_zero_floordiv": lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1),
    "_set_item": operator.setitem,
    "_unwrap_optional": _markers._unwrap_optional,
    "add": _add,
    "add_": operator.iadd,
    "copy": copy.copy,
    "eq": _equal,
    "format": _format,
    "is_scripting": lambda: True,
    "log": _log,
    "mathremainder": math.remainder,
    "mul_": operator.imul,
    "ne": lambda first, second: not _equal(first, second),
    "percentFormat": lambda self, *values: self % values,
    "polar": cmath.rect,
    "remainder": operator.mod,
    "round": lambda number: float(np.rint(number)),
    "select": operator.getitem,
    "slice": _slice,
    "sort": _sort,
    "split": _split,
    "wait": _markers.wait,
    "warn": lambda message, stacklevel=2: warnings.warn(message, stacklevel=2),
}

PRIM: dict[str, Function] = {
    "RaiseException": _raise,
    "StringIndex": operator.getitem,
    "TupleIndex": operator.getitem,
    "abs": abs,
    "id": lambda value: 0 if value is None else id(value),
    "index": lambda device: device.index,
    "max": _extreme(max),
    "min": _extreme(min),
    "rangelist": lambda count: list(range(count)),
    "type": lambda device: device.type,
    "unchecked_unwrap_optional": lambda value: value,
}


def number_of(value: object) -> object:
    """What a tensor that is given for a number stands for."""
    return value.item() if isinstance(value, Tensor) else value


def is_instance(value: object, cls: object) -> bool:
    """As `jit.isinstance`, but a bool is no int."""
    if isinstance(value, bool):
        return bool in (cls if isinstance(cls, tuple) else getattr(cls, "__args__", (cls,)))
    return _markers.isinstance(value, cls)
