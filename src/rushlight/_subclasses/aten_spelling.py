"""How a call of a primitive is shown to a handler: as the ATen call that comes to the same.

A row returns None where no such call exists. Then, as for a primitive without a row, the handler
gets the primitive itself, from `ops.rushlight`, with its operands and then its parameters.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rushlight._backends.arrays.generator import default_for
from rushlight._core.layouts import contiguous_format
from rushlight._core.primitive import Plan, Primitive
from rushlight._core.spec import Spec
from rushlight._core.tensor import Tensor
from rushlight._primitives.families import Pointwise
from rushlight._subclasses.aten import OpOverload, aten, is_atens, primitives


class Spelling(NamedTuple):
    name: str  # such as "add.Tensor"; the overload "default" is left out
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def _as(name: str, *args: Any, **kwargs: Any) -> Spelling:
    return Spelling(name, args, kwargs)


def _unless(default: Any, value: Any) -> tuple[Any, ...]:
    """A last argument, which ATen leaves out when it has its default."""
    return () if value == default else (value,)


def _is_tensor(value: Any) -> bool:
    return isinstance(value, Tensor)


# Pointwise


def _by_operands(name: str, both: str, first: str, second: str) -> Callable[..., Spelling]:
    """The overloads for when both operands are tensors, or only the first, or only the second."""

    def row(x: Any, y: Any) -> Spelling:
        overload = second if not _is_tensor(x) else both if _is_tensor(y) else first
        return _as(f"{name}.{overload}", x, y)

    return row


def _commutative(name: str) -> Callable[..., Spelling]:
    return lambda x, y: _as(f"{name}.Tensor", *((x, y) if _is_tensor(x) else (y, x)))


def _with_value(name: str) -> Callable[..., Spelling]:
    def row(x: Tensor, y: Tensor, z: Tensor, value: Any) -> Spelling:
        is_default = type(value) is int and value == 1
        return _as(name, x, y, z) if is_default else _as(name, x, y, z, value=value)

    return row


def _elu(x: Tensor, gain: Any, depth: Any, rate: Any) -> Spelling | None:
    is_exact = not any(map(_is_tensor, (gain, depth))) and gain and depth / gain * gain == depth
    return _as("elu", x, depth / gain, gain, rate) if is_exact else None


# Factories and copies


def _differences(spec: Spec, expected: Spec) -> dict[str, Any]:
    """The keywords that turn the result which an operator would give into `spec`."""
    fields = {"dtype": "dtype", "device": "device", "stride": "strides"}
    return {
        keyword: list(value) if keyword == "stride" else value
        for keyword, field in fields.items()
        if (value := getattr(spec, field)) != getattr(expected, field)
    }


def _factory_options(spec: Spec) -> dict[str, Any]:
    return {"dtype": spec.dtype, "device": spec.device, **_differences(spec, spec.fresh())}


def _fill(value: Any) -> tuple[str, tuple[Any, ...]]:
    is_named = type(value) is int and value in (0, 1)
    return (("zeros", "ones")[value], ()) if is_named else ("full", (value,))


def _full(value: Any, spec: Spec) -> Spelling:
    name, rest = _fill(value)
    return _as(name, list(spec.shape), *rest, **_factory_options(spec))


def _full_like(x: Tensor, value: Any, spec: Spec) -> Spelling:
    (name, rest), like = _fill(value), x._spec_.like()
    if (spec.shape, spec.strides) == (like.shape, like.strides):
        return _as(f"{name}_like", x, *rest, **_differences(spec, like))
    options = _differences(spec, like.fresh(spec.shape))
    return _as(f"new_{name}", x, list(spec.shape), *rest, **options)


def _drawn(name: str, generator: Any, spec: Spec, *args: Any) -> Spelling:
    options = _factory_options(spec)
    if generator is not default_for(spec.device):
        options["generator"] = generator
        name = {"randint.low": "randint.low_generator"}.get(name, name)
        name += "" if "." in name else ".generator"
    return _as(name, *args, **options)


def _uniform(generator: Any, low: float, high: float, spec: Spec) -> Spelling | None:
    return _drawn("rand", generator, spec, list(spec.shape)) if (low, high) == (0, 1) else None


def _normal(generator: Any, mean: float, std: float, spec: Spec) -> Spelling:
    if (mean, std) == (0, 1):
        return _drawn("randn", generator, spec, list(spec.shape))
    return _drawn("normal.float_float", generator, spec, mean, std, list(spec.shape))


def _to_copy(x: Tensor, spec: Spec) -> Spelling:
    options = _differences(spec, x._spec_.like())
    if "stride" in options and spec is spec.fresh():
        del options["stride"]
        options["memory_format"] = contiguous_format
    return _as("_to_copy" if options.keys() & {"dtype", "device"} else "clone", x, **options)


# Views


def _permute(x: Tensor, dims: tuple[int, ...]) -> Spelling:
    moved = [at for at, dim in enumerate(dims) if dim % len(dims) != at]
    if len(moved) != 2:
        return _as("permute", x, list(dims))
    return _as("t", x) if len(dims) == 2 else _as("transpose.int", x, *moved)


def _as_strided(x: Tensor, shape: Any, strides: Any, skipped: int) -> Spelling:
    # Without an offset it is also right for a wrapper that does not know its contents' offset.
    offset = [x._offset_ // x._spec_.dtype.itemsize + skipped] if skipped else []
    return _as("as_strided", x, list(shape), list(strides), *offset)


def _view_scatter(x: Tensor, source: Tensor, view: Primitive, params: Any) -> Spelling | None:
    is_named = view.name in ("slice", "select", "diagonal")
    return _as(f"{view.name}_scatter", x, source, *params) if is_named else None


def _view_copy(x: Tensor, view: Primitive, params: Any) -> Spelling | None:
    if (shown := _ROWS[view.name](x, *params)) is None:
        return None
    name, dot, overload = shown.name.partition(".")
    return shown._replace(name=f"{name}_copy{dot}{overload}")


# Indexing


def _index(x: Tensor, *rest: Any) -> Spelling | None:
    *indices, dim, wraps = rest
    if wraps:
        return _as("index.Tensor", x, [*[None] * dim, *indices])
    if len(indices) == 1 and indices[0]._spec_.ndim == 1:
        return _as("index_select", x, dim, *indices)
    is_lookup = len(indices) == 1 and x._spec_.ndim == 2 and not dim
    return _as("embedding", x, *indices) if is_lookup else None


def _index_put(x: Tensor, values: Tensor, *rest: Any) -> Spelling | None:
    *indices, dim, wraps, accumulate = rest
    if wraps:
        return _as("index_put", x, [*[None] * dim, *indices], values, *_unless(False, accumulate))
    shape, picked = x._spec_.shape, indices[0]._spec_.shape
    fits = len(picked) == 1 and values._spec_.shape == (*shape[:dim], *picked, *shape[dim + 1 :])
    is_index_add = accumulate and len(indices) == 1 and fits
    return _as("index_add", x, dim, *indices, values) if is_index_add else None


# Reductions. To ATen, no dimensions means all of them.


def _over_dims(name: str, whole: str | None = None) -> Callable[..., Spelling | None]:
    def row(x: Tensor, dims: tuple[int, ...], keepdim: bool) -> Spelling | None:
        if whole and dims == x._spec_.dims and not keepdim:
            return _as(whole, x)
        is_clear = dims or not x._spec_.ndim
        return _as(name, x, list(dims), *_unless(False, keepdim)) if is_clear else None

    return row


def _position(name: str) -> Callable[..., Spelling | None]:
    return lambda x, dims, keepdim: _as(name, x, *dims, *_unless(False, keepdim)) if dims else None


def _own_dtype(x: Tensor) -> dict[str, Any]:
    """Without it, integers would be widened."""
    return {} if x._spec_.dtype._differentiable else {"dtype": x._spec_.dtype}


def _convolution(x: Tensor, w: Tensor, size: Any, sliding: Any, groups: int) -> Spelling | None:
    """ATen pads both ends alike, and takes the result's size from that."""
    lengths, taps = x._spec_.shape[2:], w._spec_.shape[2:]
    implied = tuple(
        (length + 2 * margin - gap * (width - 1) - 1) // step + 1
        for length, width, step, margin, gap in zip(lengths, taps, *sliding, strict=True)
    )
    if implied != size:
        return None
    return _as("convolution", x, w, None, *map(list, sliding), False, [0] * len(size), groups)


def _same(name: str) -> Callable[..., Spelling]:
    def row(*arguments: Any) -> Spelling:
        return _as(name, *(list(each) if type(each) is tuple else each for each in arguments))

    return row


_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_ROWS: dict[str, Callable[..., Spelling | None]] = {
    "add": _commutative("add"),
    "mul": _commutative("mul"),
    "sub": lambda x, y: _as("sub.Tensor", x, y) if _is_tensor(x) else _as("rsub.Scalar", y, x),
    "div": _same("div.Tensor"),
    "trunc_divide": lambda x, y: _as("div.Tensor_mode", x, y, rounding_mode="trunc"),
    "pow": _by_operands("pow", "Tensor_Tensor", "Tensor_Scalar", "Scalar"),
    "square": lambda x: (
        _as("pow.Tensor_Scalar", x, 2) if x._spec_.dtype._differentiable else _as("square", x)
    ),
    "cube": lambda x: _as("pow.Tensor_Scalar", x, 3),
    "modulus": _same("abs"),
    "where": _same("where.self"),
    "lerp": lambda x, y, w: _as("lerp.Tensor" if _is_tensor(w) else "lerp.Scalar", x, y, w),
    **{name: _with_value(name) for name in ("addcmul", "addcdiv")},
    **{
        name: _by_operands(name, "Tensor", "Scalar", "Scalar_Tensor")
        for name in (*_COMPARISONS, "remainder", "fmod", "bitwise_and", "bitwise_or", "bitwise_xor")
    },
    **{
        name: _by_operands(f"bitwise_{name}", "Tensor", "Tensor_Scalar", "Scalar_Tensor")
        for name in ("left_shift", "right_shift")
    },
    **{
        name: _by_operands(name, "Tensor", "default", "default")
        for name in ("clamp_min", "clamp_max")
    },
    "elu": _elu,
    "gelu": _same("gelu"),
    "gelu_tanh": lambda x: _as("gelu", x, approximate="tanh"),
    "log_sigmoid": _same("log_sigmoid"),
    "full": _full,
    "full_like": _full_like,
    "arange": lambda count, device: _as("arange", count, device=device),
    "uniform": _uniform,
    "normal": _normal,
    "random": lambda source, low, high, spec: _drawn(
        "randint.low", source, spec, low, high, list(spec.shape)
    ),
    "randperm": lambda source, spec: (
        _drawn("randperm", source, spec, spec.numel) if spec.ndim == 1 else None
    ),
    "_to_copy": _to_copy,
    "copy": lambda x, source: _as("copy" if _is_tensor(source) else "fill.Scalar", x, source),
    "conj": _same("conj_physical"),
    "conj_view": _same("_conj"),
    "cat": lambda *rest: _as("cat", list(rest[:-1]), *_unless(0, rest[-1])),
    "stack": lambda *rest: _as("stack", list(rest[:-1]), *_unless(0, rest[-1])),
    "linalg_cross": lambda x, y, dim: _as("linalg_cross", x, y, dim=dim),
    **{name: _same(name) for name in ("alias", "diagonal", "dot", "expand", "flip", "unfold")},
    **{name: _same(name) for name in ("unsqueeze", "view", "view_as_complex", "view_as_real")},
    "view_dtype": _same("view.dtype"),
    "select": _same("select.int"),
    "permute": _permute,
    "squeeze": lambda x, dims: (
        _as("squeeze.dim", x, *dims) if len(dims) == 1 else _as("squeeze.dims", x, list(dims))
    ),
    "slice": lambda x, dim, start, stop, step: _as(
        "slice.Tensor", x, dim, start, stop, *_unless(1, step)
    ),
    "as_strided": _as_strided,
    "view_scatter": _view_scatter,
    "view_copy": _view_copy,
    "index": _index,
    "index_put": _index_put,
    "gather": lambda x, index, dim: _as("gather", x, dim, index),
    "scatter": lambda x, index, source, dim, accumulate: _as(
        "scatter_add" if accumulate else "scatter.src", x, dim, index, source
    ),
    "sum": _over_dims("sum.dim_IntList", "sum"),
    "mean": _over_dims("mean.dim", "mean"),
    **{name: _over_dims(name) for name in ("amax", "amin")},
    **{name: _position(name) for name in ("argmax", "argmin")},
    "linalg_vector_norm": lambda x, order, dims, keepdim: (
        _as("linalg_vector_norm", x, order, list(dims), keepdim) if dims else None
    ),
    "argsort": _same("argsort"),
    "median": lambda x, dims: _as("median", x) if dims == x._spec_.dims else None,
    "cumsum": lambda x, dim: _as("cumsum", x, dim, **_own_dtype(x)),
    "cumprod": lambda x, dim: _as("cumprod", x, dim, **_own_dtype(x)),
    "prod": lambda x, dim: _as("prod.dim_int", x, dim, True, **_own_dtype(x)),
    "mm": lambda x, y: _as({2: "mm", 3: "bmm"}.get(x._spec_.ndim, "matmul"), x, y),
    "convolution": _convolution,
    **{name: _same(name) for name in ("linalg_det", "linalg_svdvals")},
    "linalg_inv": lambda x, is_checked: _as("linalg_inv", x) if is_checked else None,
    "linalg_cholesky": lambda x, is_checked: _as("linalg_cholesky", x) if is_checked else None,
    "_softmax": lambda x, dim: _as("_softmax", x, dim, False),
    "_log_softmax": lambda x, dim: _as("_log_softmax", x, dim, False),
    "_fft_c2c": lambda x, dim, inverse: _as("_fft_c2c", x, [dim], 0, not inverse),
    "_fft_r2c": lambda x, dim: _as("_fft_r2c", x, [dim], 0, True),
    "_fft_c2r": lambda x, dim, length: _as("_fft_c2r", x, [dim], 0, length),
}
_WRITTEN_IN_PLACE = ("copy", "index_put", "scatter")
_IRREGULAR = {
    "pow_.Tensor_Tensor": "pow_.Tensor",
    "pow_.Tensor_Scalar": "pow_.Scalar",
    "floor_divide_.": "floor_divide_.Tensor",
    "div.Tensor_mode_out": "div.out_mode",
    **{f"{name}.Tensor_out": f"{name}.out" for name in ("add", "sub", "mul", "div")},
}


def _writing(shown: Spelling, primitive: Primitive, into: Tensor) -> Spelling | None:
    name, _, overload = shown.name.partition(".")
    is_pointwise = isinstance(primitive, Pointwise)
    if shown.args and into is shown.args[0] and name != "rsub":
        if name == "fill" and _fill(shown.args[1])[0] == "zeros":
            return _as("zero_", into)
        exists = (is_pointwise or primitive.name in _WRITTEN_IN_PLACE) and hasattr(aten, f"{name}_")
        if exists:
            written = f"{name}_.{overload}"
            return shown._replace(name=_IRREGULAR.get(written, written))
    if not is_pointwise:
        return None
    written = f"{name}.out" if overload in ("", "default") else f"{shown.name}_out"
    return _as(_IRREGULAR.get(written, written), *shown.args, **shown.kwargs, out=into)


def spelled(
    plan: Plan, operands: Sequence[Any], into: Tensor | None
) -> tuple[OpOverload, tuple[Any, ...], dict[str, Any]]:
    """The operator, arguments and keywords that stand for a call of a primitive."""
    primitive, arguments = plan.primitive, (*operands, *plan.params)
    if primitive.name in _ROWS:
        shown = _ROWS[primitive.name](*arguments)
    else:
        shown = _as(primitive.name, *operands) if is_atens(primitive) else None
    if shown is not None and into is not None:
        shown = _writing(shown, primitive, into)
    if shown is not None:
        name, _, overload = shown.name.partition(".")
        return getattr(getattr(aten, name), overload or "default"), shown.args, shown.kwargs
    if into is None:
        return getattr(primitives, primitive.name).default, arguments, {}
    if operands and into is operands[0]:
        return getattr(primitives, f"{primitive.name}_").default, arguments, {}
    return getattr(primitives, primitive.name).out, arguments, {"out": into}
