"""Splits a spec or a plan into a pattern and the integers in it, and joins the two again.

Calls that differ only in their sizes have one pattern. So work that was compiled is found again by
comparing patterns, and its symbols are read from the integers.
"""

from __future__ import annotations

import array
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from rushlight._core.primitive import Plan
from rushlight._core.spec import Spec, make_spec
from rushlight._core.symbolic import Binding, Symbolic

T = TypeVar("T")
_MAX_PATTERNS = 2**15
_LARGEST = 2**62  # a larger integer is no size, and stays in the pattern

_array = array.array
_PATTERNS: dict[Hashable, object] = {}


def packed(*integers: int) -> bytes:
    return array.array("q", integers).tobytes()


def erase(value: Plan | Spec) -> object:
    """Set `pattern` and `sizes`, and return the first. Sizes 0 and 1 have rules of their own."""
    key: list[Hashable]
    if isinstance(value, Spec):
        shape = value.shape
        key = [value.dtype, value.device, len(shape)]
        key += [size < 2 and size + 1 for size in shape] if 1 in shape or not value.numel else ()
        value.sizes = _array("q", shape + value.strides).tobytes()
    else:
        # The dtypes that it computes in may follow from the default.
        key, sizes = [value.primitive, value.spec.dtype, getattr(value, "common", None)], b""
        for each in value.arguments:
            if type(each) is Spec:  # `split_sizes`, written out for speed
                key.append(each.pattern or erase(each))
                sizes += each.sizes
            else:
                parts: list[bytes] = []
                key.append(_erased(each, parts))
                sizes += b"".join(parts)
        value.sizes = sizes
    if len(_PATTERNS) > _MAX_PATTERNS:
        _PATTERNS.clear()
    value.pattern = _PATTERNS.get(whole := tuple(key)) or _PATTERNS.setdefault(whole, object())
    return value.pattern


def split_sizes(value: object) -> tuple[Hashable, bytes]:
    """The pattern and the sizes of specs and parameters."""
    if type(value) is Spec:
        return value.pattern or erase(value), value.sizes
    parts: list[bytes] = []
    return _erased(value, parts), b"".join(parts)


def _erased(value: object, parts: list[bytes]) -> Hashable:
    if type(value) is Spec:
        pattern = value.pattern or erase(value)
        parts.append(value.sizes)
        return pattern
    if type(value) is int and -_LARGEST < value < _LARGEST:
        parts.append(packed(value))
        return ...
    if isinstance(value, (tuple, list)):
        return tuple([_erased(each, parts) for each in value])
    return value


def map_sizes(value: T, function: Callable[[Any], Any]) -> T:
    """The same spec, plan or sequence of them with other integers, in the order of `sizes`."""
    item: Any = value
    kind = type(item)
    if (kind is int and -_LARGEST < item < _LARGEST) or isinstance(item, Symbolic):
        item = function(item)
    elif kind is Spec:
        shape, strides = [*map(function, item.shape)], [*map(function, item.strides)]
        item = make_spec(shape, item.dtype, item.device, strides)
    elif kind is Plan:
        item = item.primitive.plan(map_sizes(item.arguments, function))
    elif isinstance(item, (tuple, list)):
        item = getattr(kind, "_make", kind)([map_sizes(each, function) for each in item])
    return item  # type: ignore[no-any-return]


def has_symbols(value: object) -> bool:
    if isinstance(value, Plan):
        return has_symbols(value.arguments)
    if isinstance(value, (tuple, list)):
        return any(map(has_symbols, value))
    return value.hinted is not None if isinstance(value, Spec) else isinstance(value, Symbolic)


class Substitution(Binding):
    """Puts the symbols' values into specs, plans and sequences of them."""

    def __init__(self, values: Sequence[Any]) -> None:
        super().__init__(values)
        self._done: dict[Spec | Plan, object] = {}

    def of(self, value: T) -> T:
        if not self.values:
            return value
        if not isinstance(value, (Spec, Plan)):
            return map_sizes(value, self.number)
        if value not in self._done:
            self._done[value] = map_sizes(value, self.number) if has_symbols(value) else value
        return self._done[value]  # type: ignore[return-value]
