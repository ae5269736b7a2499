"""The `_foreach_*` functions, each of which applies one method along lists of tensors.

A form that works in place returns the list that it was given, and any other returns a tuple.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from rushlight._core import dtypes, layouts
from rushlight._core import marks as _marks
from rushlight._core.missing import missing_name
from rushlight._core.tensor import Tensor
from rushlight._ops._support import Operand, named
from rushlight._ops.linalg.norms import vector_norm

__calls__ = _marks.Calls.PAST_OVERRIDES

Tensors = Sequence[Tensor]
Operands = Operand | Sequence[Operand]


def _checked(name: str, tensors: Tensors) -> Tensors:
    if not isinstance(tensors, (tuple, list)) or not all(isinstance(x, Tensor) for x in tensors):
        raise TypeError(f"_foreach_{name} needs a list or tuple of tensors")
    if not tensors:
        raise RuntimeError(f"_foreach_{name} needs at least one tensor")
    return tensors


def _rows(name: str, tensors: Tensors, *others: Operands) -> list[tuple[Any, ...]]:
    """The operands of each call. A number or a 0-dim tensor serves for them all."""
    count, columns = len(_checked(name, tensors)), []
    for other in others:
        if isinstance(other, Tensor) and other.ndim:
            raise RuntimeError(
                f"_foreach_{name} takes a list or a 0-dim tensor, not {other._spec_}"
            )
        column = other if isinstance(other, (tuple, list)) else [other] * count
        if len(column) != count:
            raise RuntimeError(f"_foreach_{name} got lists of {count} and {len(column)} entries")
        columns.append(column)
    return list(zip(tensors, *columns, strict=True))


def _returned(name: str, tensors: Tensors, results: list[Tensor]) -> Tensors:
    return tensors if name.endswith("_") else tuple(results)


def _define(function: Callable[..., Tensors], name: str, method: str) -> None:
    """Make `function` this module's `_foreach_<name>`."""
    name = f"_foreach_{name}"
    globals()[name] = named(function, name, f"`{method}` of each tensor in a list.")


def _define_unary(name: str) -> None:
    def each(self: Tensors) -> Tensors:
        return _returned(name, self, [getattr(x, name)() for x in _checked(name, self)])

    _define(each, name, name)


def _define_binary(name: str, method: str = "") -> None:
    method = method or name

    def each(self: Tensors, other: Any = None, **keywords: Any) -> Tensors:
        for spelling in ("scalar", "scalars", "exponent"):
            if other is None:
                other = keywords.pop(spelling, None)
        if other is None:
            raise TypeError(f"_foreach_{name} needs a second operand")
        results = [getattr(x, method)(y, **keywords) for x, y in _rows(name, self, other)]
        return _returned(name, self, results)

    _define(each, name, method)


def _define_scaled(name: str) -> None:
    def each(
        self: Tensors, tensor1: Tensors, tensor2: Tensors, value: Any = 1, *, scalars: Any = None
    ) -> Tensors:
        factors = value if scalars is None else scalars
        if isinstance(factors, Tensor) and factors.ndim == 1:
            factors = factors.unbind()
        rows = _rows(name, self, _checked(name, tensor1), _checked(name, tensor2), factors)
        return _returned(name, self, [getattr(x, name)(y, z, value=v) for x, y, z, v in rows])

    _define(each, name, name)


def _foreach_pow(self: Any, exponent: Any) -> Tensors:
    """Each tensor to a power, or one number to the power of each tensor."""
    if isinstance(self, dtypes.NUMBER_TYPES):
        return tuple(self**x for x in _checked("pow", exponent))
    return tuple(x.pow(y) for x, y in _rows("pow", self, exponent))


def _define_lerp(name: str) -> None:
    def each(
        self: Tensors, tensors1: Tensors, weight: Any = None, *, weights: Any = None
    ) -> Tensors:
        rows = _rows(name, self, _checked(name, tensors1), weight if weights is None else weights)
        return _returned(name, self, [getattr(x, name)(end, share) for x, end, share in rows])

    _define(each, name, name)


def _foreach_copy_(self: Tensors, src: Tensors, non_blocking: bool = False) -> Tensors:
    """Overwrite each tensor with its partner in `src`."""
    for target, source in _rows("copy_", self, _checked("copy_", src)):
        target.copy_(source, non_blocking)
    return self


def _foreach_clone(self: Tensors, *, memory_format: layouts.memory_format | None = None) -> Tensors:
    """A copy of each tensor."""
    wanted = memory_format or layouts.preserve_format
    return tuple(x.clone(memory_format=wanted) for x in _checked("clone", self))


def _foreach_max(self: Tensors) -> Tensors:
    """The largest element of each tensor."""
    return tuple(x.max() for x in _checked("max", self))


def _foreach_norm(self: Tensors, ord: float = 2, dtype: dtypes.dtype | None = None) -> Tensors:
    """The norm of each tensor, taken as one vector."""
    return tuple(vector_norm(x, ord, dtype=dtype) for x in _checked("norm", self))


def _foreach_powsum(self: Tensors, ord: float = 2, dtype: dtypes.dtype | None = None) -> Tensors:
    """`sum(abs(x) ** ord)` for each tensor."""
    return tuple(x.to(dtype).abs().pow(ord).sum() for x in _checked("powsum", self))


_UNARY = (
    "abs", "acos", "asin", "atan", "ceil", "cos", "cosh", "erf", "erfc", "exp", "expm1", "floor",
    "frac", "lgamma", "log", "log10", "log1p", "log2", "neg", "reciprocal", "round", "rsqrt",
    "sigmoid", "sign", "sin", "sinh", "sqrt", "tan", "tanh", "trunc",
)  # fmt: skip

for _suffix in ("", "_"):
    for _name in _UNARY:
        _define_unary(_name + _suffix)
    for _name in ("add", "sub", "mul", "div", "clamp_max", "clamp_min"):
        _define_binary(_name + _suffix)
    _define_binary(f"maximum{_suffix}", f"clamp_min{_suffix}")
    _define_binary(f"minimum{_suffix}", f"clamp_max{_suffix}")
    _define_scaled(f"addcdiv{_suffix}")
    _define_scaled(f"addcmul{_suffix}")
    _define_lerp(f"lerp{_suffix}")
_define_unary("zero_")
_define_binary("pow_")

__all__ = sorted(name for name in globals() if name.startswith("_foreach_"))

if not TYPE_CHECKING:
    __getattr__ = missing_name("rushlight")  # users ask the top level for these names
