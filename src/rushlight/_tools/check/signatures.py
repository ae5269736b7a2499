"""What tells one call from another."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Hashable
from types import FunctionType
from typing import Any

from rushlight._core import devices, dtypes
from rushlight._core.symbolic import hint
from rushlight._core.tensor import Tensor
from rushlight._tools.check.sandbox import needs_gradient
from rushlight.nn.modules.module import Module

_CHOICES = (bool, str, type(None), enum.Enum, dtypes.dtype, devices.device)
_DEPTH, _MOST_ITEMS, _SMALL = 5, 40, 8


class Detail(enum.Enum):
    """How much of a call's sizes and numbers a signature holds."""

    OPTIONS = enum.auto()  # ranks, sizes below 2, small whole numbers and signs
    PATTERN = enum.auto()  # also which sizes are equal, odd or large
    EXACT = enum.auto()


def signature_of(values: object, detail: Detail) -> Hashable:
    seen: dict[int, int] = {}

    def of_size(size: int) -> Hashable:
        if detail is Detail.PATTERN:
            return min(size, 2), size % 2, size.bit_length() // 6, seen.setdefault(size, len(seen))
        return size if detail is Detail.EXACT else min(size, 2)

    def of(value: Any, depth: int) -> Hashable:
        cls = type(value)
        if issubclass(cls, Tensor):
            spec = value._spec_
            shape = tuple(of_size(hint(each)) for each in spec.shape)
            return shape, spec.dtype, spec.device, needs_gradient(value)
        if issubclass(cls, _CHOICES):
            return value
        if cls in (int, float):
            is_exact = detail is Detail.EXACT or (abs(value) <= _SMALL and value == int(value))
            return repr(value) if is_exact else (cls.__name__, value > 0, abs(value) > 1)
        if depth and issubclass(cls, Module):
            fields = {
                k: x for k, x in vars(value).items() if isinstance(x, (*_CHOICES, int, float))
            }
            return cls.__name__, *(
                of(x, depth) for x in (fields, value._parameters, value._modules)
            )
        if depth and issubclass(cls, (tuple, list, dict)):
            items = itertools.islice(
                value.values() if issubclass(cls, dict) else value, _MOST_ITEMS
            )
            names = [x for x in itertools.islice(value, _MOST_ITEMS) if type(x) is str]
            return *names, *(of(each, depth - 1) for each in items)
        return value.__code__ if cls is FunctionType else cls.__name__

    return of(values, _DEPTH)
