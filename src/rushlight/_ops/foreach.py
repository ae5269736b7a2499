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
from rushlight._ops._support import Operand
from rushlight._ops.linalg.norms import vector_norm

__calls__ = _marks.Calls.PAST_OVERRIDES

__all__ = [
    "_foreach_abs",
    "_foreach_abs_",
    "_foreach_acos",
    "_foreach_acos_",
    "_foreach_add",
    "_foreach_add_",
    "_foreach_addcdiv",
    "_foreach_addcdiv_",
    "_foreach_addcmul",
    "_foreach_addcmul_",
    "_foreach_asin",
    "_foreach_asin_",
    "_foreach_atan",
    "_foreach_atan_",
    "_foreach_ceil",
    "_foreach_ceil_",
    "_foreach_clamp_max",
    "_foreach_clamp_max_",
    "_foreach_clamp_min",
    "_foreach_clamp_min_",
    "_foreach_clone",
    "_foreach_copy_",
    "_foreach_cos",
    "_foreach_cos_",
    "_foreach_cosh",
    "_foreach_cosh_",
    "_foreach_div",
    "_foreach_div_",
    "_foreach_erf",
    "_foreach_erf_",
    "_foreach_erfc",
    "_foreach_erfc_",
    "_foreach_exp",
    "_foreach_exp_",
    "_foreach_expm1",
    "_foreach_expm1_",
    "_foreach_floor",
    "_foreach_floor_",
    "_foreach_frac",
    "_foreach_frac_",
    "_foreach_lerp",
    "_foreach_lerp_",
    "_foreach_lgamma",
    "_foreach_lgamma_",
    "_foreach_log",
    "_foreach_log1p",
    "_foreach_log1p_",
    "_foreach_log2",
    "_foreach_log2_",
    "_foreach_log10",
    "_foreach_log10_",
    "_foreach_log_",
    "_foreach_max",
    "_foreach_maximum",
    "_foreach_maximum_",
    "_foreach_minimum",
    "_foreach_minimum_",
    "_foreach_mul",
    "_foreach_mul_",
    "_foreach_neg",
    "_foreach_neg_",
    "_foreach_norm",
    "_foreach_pow",
    "_foreach_pow_",
    "_foreach_powsum",
    "_foreach_reciprocal",
    "_foreach_reciprocal_",
    "_foreach_round",
    "_foreach_round_",
    "_foreach_rsqrt",
    "_foreach_rsqrt_",
    "_foreach_sigmoid",
    "_foreach_sigmoid_",
    "_foreach_sign",
    "_foreach_sign_",
    "_foreach_sin",
    "_foreach_sin_",
    "_foreach_sinh",
    "_foreach_sinh_",
    "_foreach_sqrt",
    "_foreach_sqrt_",
    "_foreach_sub",
    "_foreach_sub_",
    "_foreach_tan",
    "_foreach_tan_",
    "_foreach_tanh",
    "_foreach_tanh_",
    "_foreach_trunc",
    "_foreach_trunc_",
    "_foreach_zero_",
]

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


def _named(function: Callable[..., Tensors], name: str, method: str) -> Callable[..., Tensors]:
    function.__name__ = function.__qualname__ = f"_foreach_{name}"
    function.__doc__ = f"`{method}` of each tensor in a list."
    return function


def _unary(name: str) -> Callable[..., Tensors]:
    def each(self: Tensors) -> Tensors:
        return _returned(name, self, [getattr(x, name)() for x in _checked(name, self)])

    return _named(each, name, name)


def _binary(name: str, method: str = "") -> Callable[..., Tensors]:
    method = method or name

    def each(self: Tensors, other: Any = None, **keywords: Any) -> Tensors:
        for spelling in ("scalar", "scalars", "exponent"):
            if other is None:
                other = keywords.pop(spelling, None)
        if other is None:
            raise TypeError(f"_foreach_{name} needs a second operand")
        results = [getattr(x, method)(y, **keywords) for x, y in _rows(name, self, other)]
        return _returned(name, self, results)

    return _named(each, name, method)


def _scaled(name: str) -> Callable[..., Tensors]:
    def each(
        self: Tensors, tensor1: Tensors, tensor2: Tensors, value: Any = 1, *, scalars: Any = None
    ) -> Tensors:
        factors = value if scalars is None else scalars
        if isinstance(factors, Tensor) and factors.ndim == 1:
            factors = factors.unbind()
        rows = _rows(name, self, _checked(name, tensor1), _checked(name, tensor2), factors)
        return _returned(name, self, [getattr(x, name)(y, z, value=v) for x, y, z, v in rows])

    return _named(each, name, name)


_foreach_abs = _unary("abs")
_foreach_abs_ = _unary("abs_")
_foreach_acos = _unary("acos")
_foreach_acos_ = _unary("acos_")
_foreach_asin = _unary("asin")
_foreach_asin_ = _unary("asin_")
_foreach_atan = _unary("atan")
_foreach_atan_ = _unary("atan_")
_foreach_ceil = _unary("ceil")
_foreach_ceil_ = _unary("ceil_")
_foreach_cos = _unary("cos")
_foreach_cos_ = _unary("cos_")
_foreach_cosh = _unary("cosh")
_foreach_cosh_ = _unary("cosh_")
_foreach_erf = _unary("erf")
_foreach_erf_ = _unary("erf_")
_foreach_erfc = _unary("erfc")
_foreach_erfc_ = _unary("erfc_")
_foreach_exp = _unary("exp")
_foreach_exp_ = _unary("exp_")
_foreach_expm1 = _unary("expm1")
_foreach_expm1_ = _unary("expm1_")
_foreach_floor = _unary("floor")
_foreach_floor_ = _unary("floor_")
_foreach_frac = _unary("frac")
_foreach_frac_ = _unary("frac_")
_foreach_lgamma = _unary("lgamma")
_foreach_lgamma_ = _unary("lgamma_")
_foreach_log = _unary("log")
_foreach_log_ = _unary("log_")
_foreach_log10 = _unary("log10")
_foreach_log10_ = _unary("log10_")
_foreach_log1p = _unary("log1p")
_foreach_log1p_ = _unary("log1p_")
_foreach_log2 = _unary("log2")
_foreach_log2_ = _unary("log2_")
_foreach_neg = _unary("neg")
_foreach_neg_ = _unary("neg_")
_foreach_reciprocal = _unary("reciprocal")
_foreach_reciprocal_ = _unary("reciprocal_")
_foreach_round = _unary("round")
_foreach_round_ = _unary("round_")
_foreach_rsqrt = _unary("rsqrt")
_foreach_rsqrt_ = _unary("rsqrt_")
_foreach_sigmoid = _unary("sigmoid")
_foreach_sigmoid_ = _unary("sigmoid_")
_foreach_sign = _unary("sign")
_foreach_sign_ = _unary("sign_")
_foreach_sin = _unary("sin")
_foreach_sin_ = _unary("sin_")
_foreach_sinh = _unary("sinh")
_foreach_sinh_ = _unary("sinh_")
_foreach_sqrt = _unary("sqrt")
_foreach_sqrt_ = _unary("sqrt_")
_foreach_tan = _unary("tan")
_foreach_tan_ = _unary("tan_")
_foreach_tanh = _unary("tanh")
_foreach_tanh_ = _unary("tanh_")
_foreach_trunc = _unary("trunc")
_foreach_trunc_ = _unary("trunc_")
_foreach_zero_ = _unary("zero_")

_foreach_add = _binary("add")
_foreach_add_ = _binary("add_")
_foreach_sub = _binary("sub")
_foreach_sub_ = _binary("sub_")
_foreach_mul = _binary("mul")
_foreach_mul_ = _binary("mul_")
_foreach_div = _binary("div")
_foreach_div_ = _binary("div_")
_foreach_clamp_max = _binary("clamp_max")
_foreach_clamp_max_ = _binary("clamp_max_")
_foreach_clamp_min = _binary("clamp_min")
_foreach_clamp_min_ = _binary("clamp_min_")
_foreach_maximum = _binary("maximum", "clamp_min")
_foreach_maximum_ = _binary("maximum_", "clamp_min_")
_foreach_minimum = _binary("minimum", "clamp_max")
_foreach_minimum_ = _binary("minimum_", "clamp_max_")
_foreach_pow_ = _binary("pow_")

_foreach_addcdiv = _scaled("addcdiv")
_foreach_addcdiv_ = _scaled("addcdiv_")
_foreach_addcmul = _scaled("addcmul")
_foreach_addcmul_ = _scaled("addcmul_")


def _foreach_pow(self: Any, exponent: Any) -> Tensors:
    """Each tensor to a power, or one number to the power of each tensor."""
    if isinstance(self, dtypes.NUMBER_TYPES):
        return tuple(self**x for x in _checked("pow", exponent))
    return tuple(x.pow(y) for x, y in _rows("pow", self, exponent))


def _lerp(name: str) -> Callable[..., Tensors]:
    def each(
        self: Tensors, tensors1: Tensors, weight: Any = None, *, weights: Any = None
    ) -> Tensors:
        rows = _rows(name, self, _checked(name, tensors1), weight if weights is None else weights)
        return _returned(name, self, [getattr(x, name)(end, share) for x, end, share in rows])

    return _named(each, name, name)


_foreach_lerp = _lerp("lerp")
_foreach_lerp_ = _lerp("lerp_")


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


if not TYPE_CHECKING:
    __getattr__ = missing_name("rushlight")  # users ask the top level for these names
