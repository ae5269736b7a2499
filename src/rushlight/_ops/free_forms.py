"""Functions that stand for a method: in-place and copying forms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._core import dtypes
from rushlight._core.dispatch import call
from rushlight._core.layouts import contiguous_format
from rushlight._core.tensor import Tensor
from rushlight._ops import shapes, splitting
from rushlight._ops._support import into_each, into_exactly, spec_of
from rushlight._primitives import views
from rushlight.autograd._attributes import detach

__all__ = [
    "abs_",
    "acos_",
    "acosh_",
    "addmv_",
    "alias_copy",
    "arccos_",
    "arccosh_",
    "arcsin_",
    "arcsinh_",
    "arctan_",
    "arctanh_",
    "as_strided_",
    "as_strided_copy",
    "asin_",
    "asinh_",
    "atan_",
    "atanh_",
    "ceil_",
    "clamp_",
    "clamp_max_",
    "clamp_min_",
    "clip_",
    "conj_physical_",
    "cos_",
    "cosh_",
    "deg2rad_",
    "detach_",
    "detach_copy",
    "diagonal_copy",
    "erf_",
    "erfc_",
    "exp2_",
    "exp_",
    "expand_copy",
    "expm1_",
    "fill_",
    "fix_",
    "floor_",
    "frac_",
    "gcd_",
    "i0_",
    "index_put_",
    "lcm_",
    "ldexp_",
    "log1p_",
    "log2_",
    "log10_",
    "log_",
    "logit_",
    "nan_to_num_",
    "narrow_copy",
    "neg_",
    "negative_",
    "permute_copy",
    "rad2deg_",
    "reciprocal_",
    "relu_",
    "resize_as_",
    "round_",
    "rsqrt_",
    "select_copy",
    "sigmoid_",
    "sin_",
    "sinc_",
    "sinh_",
    "slice_copy",
    "split_copy",
    "split_with_sizes_copy",
    "sqrt_",
    "square_",
    "squeeze_copy",
    "t_copy",
    "tan_",
    "tanh_",
    "transpose_copy",
    "trunc_",
    "unbind_copy",
    "unfold_copy",
    "unsqueeze_copy",
    "view_as_complex_copy",
    "view_as_real_copy",
    "view_copy",
    "xlogy_",
    "zero_",
]


def apply_(self: Tensor, callable: Callable[[Any], Any]) -> Tensor:
    """Replace each element by a Python function of it. This reads the values, and is slow."""
    if not self.is_cpu:
        raise TypeError(f"apply_ needs a tensor on the cpu, not on {self.device}")
    if self.requires_grad:
        raise RuntimeError("apply_ has no gradient; use detach().apply_() on this tensor")
    results = list(map(callable, self.flatten().tolist()))
    for result in results:
        if not isinstance(result, (Tensor, *dtypes.NUMBER_TYPES)):
            raise TypeError(f"apply_'s function must give a number, not {type(result).__name__}")
    return self.copy_(self.new_tensor(results).view(self.shape))


def _in_place(name: str) -> Callable[..., Tensor]:
    def write(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        spec_of(input)
        return getattr(input, name)(*args, **kwargs)

    write.__name__ = write.__qualname__ = name
    write.__doc__ = f"`input.{name}(...)`, which works in place."
    return write


def _copying(name: str, view: Callable[..., Any]) -> Callable[..., Any]:
    def copy(input: Tensor, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        spec_of(input)
        shown = view(input, *args, **kwargs)
        if isinstance(shown, Tensor):
            return into_exactly(copy.__name__, out, shown.clone(memory_format=contiguous_format))
        return tuple(into_each(out, [x.clone(memory_format=contiguous_format) for x in shown]))

    copy.__name__ = copy.__qualname__ = f"{name}_copy"
    copy.__doc__ = f"The elements that `{name}` shows, in new contiguous memory."
    return copy


def _slice(
    input: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    return call(views.slice_, input, *shapes.slice_params(input, dim, slice(start, end, step)))


def _narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    if dim >= input.ndim:  # of the type that PyTorch raises here, unlike in `narrow`
        raise RuntimeError(f"narrow_copy has no dimension {dim} in {input._spec_}")
    return shapes.narrow(input, dim, start, length)


def _view_or_reshape(input: Tensor, size: Any = None, dtype: dtypes.dtype | None = None) -> Tensor:
    if dtype is None and not isinstance(size, dtypes.dtype):
        return shapes.reshape(input, size)
    return shapes.view(input, dtype=dtype or size)


alias_copy = _copying("alias", lambda input: input)
as_strided_copy = _copying("as_strided", shapes.as_strided)
detach_copy = _copying("detach", detach)
diagonal_copy = _copying("diagonal", shapes.diagonal)
expand_copy = _copying("expand", shapes.expand)
narrow_copy = _copying("narrow", _narrow)
permute_copy = _copying("permute", shapes.permute)
select_copy = _copying("select", shapes.select)
slice_copy = _copying("slice", _slice)
split_copy = _copying("split", splitting.unsafe_split)
split_with_sizes_copy = _copying("split_with_sizes", splitting.split_with_sizes)
squeeze_copy = _copying("squeeze", shapes.squeeze)
t_copy = _copying("t", shapes.t)
transpose_copy = _copying("transpose", shapes.transpose)
unbind_copy = _copying("unbind", splitting.unbind)
unfold_copy = _copying("unfold", shapes.unfold)
unsqueeze_copy = _copying("unsqueeze", shapes.unsqueeze)
view_copy = _copying("view", _view_or_reshape)
view_as_complex_copy = _copying("view_as_complex", shapes.view_as_complex)
view_as_real_copy = _copying("view_as_real", shapes.view_as_real)

abs_ = _in_place("abs_")
acos_ = _in_place("acos_")
acosh_ = _in_place("acosh_")
addmv_ = _in_place("addmv_")
arccos_ = _in_place("arccos_")
arccosh_ = _in_place("arccosh_")
arcsin_ = _in_place("arcsin_")
arcsinh_ = _in_place("arcsinh_")
arctan_ = _in_place("arctan_")
arctanh_ = _in_place("arctanh_")
as_strided_ = _in_place("as_strided_")
asin_ = _in_place("asin_")
asinh_ = _in_place("asinh_")
atan_ = _in_place("atan_")
atanh_ = _in_place("atanh_")
ceil_ = _in_place("ceil_")
clamp_ = _in_place("clamp_")
clamp_max_ = _in_place("clamp_max_")
clamp_min_ = _in_place("clamp_min_")
clip_ = _in_place("clip_")
conj_physical_ = _in_place("conj_physical_")
cos_ = _in_place("cos_")
cosh_ = _in_place("cosh_")
deg2rad_ = _in_place("deg2rad_")
detach_ = _in_place("detach_")
erf_ = _in_place("erf_")
erfc_ = _in_place("erfc_")
exp2_ = _in_place("exp2_")
exp_ = _in_place("exp_")
expm1_ = _in_place("expm1_")
fill_ = _in_place("fill_")
fix_ = _in_place("fix_")
floor_ = _in_place("floor_")
frac_ = _in_place("frac_")
gcd_ = _in_place("gcd_")
i0_ = _in_place("i0_")
index_put_ = _in_place("index_put_")
lcm_ = _in_place("lcm_")
ldexp_ = _in_place("ldexp_")
log10_ = _in_place("log10_")
log1p_ = _in_place("log1p_")
log2_ = _in_place("log2_")
log_ = _in_place("log_")
logit_ = _in_place("logit_")
nan_to_num_ = _in_place("nan_to_num_")
neg_ = _in_place("neg_")
negative_ = _in_place("negative_")
rad2deg_ = _in_place("rad2deg_")
reciprocal_ = _in_place("reciprocal_")
relu_ = _in_place("relu_")
resize_as_ = _in_place("resize_as_")
round_ = _in_place("round_")
rsqrt_ = _in_place("rsqrt_")
sigmoid_ = _in_place("sigmoid_")
sin_ = _in_place("sin_")
sinc_ = _in_place("sinc_")
sinh_ = _in_place("sinh_")
sqrt_ = _in_place("sqrt_")
square_ = _in_place("square_")
tan_ = _in_place("tan_")
tanh_ = _in_place("tanh_")
trunc_ = _in_place("trunc_")
xlogy_ = _in_place("xlogy_")
zero_ = _in_place("zero_")
