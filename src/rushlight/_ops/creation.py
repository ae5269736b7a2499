"""Operators that make a tensor from nothing but a shape and numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypedDict, Unpack

from rushlight._core import devices, dtypes, layouts, placement
from rushlight._core.dispatch import call
from rushlight._core.faking import beside
from rushlight._core.geometry import dense_strides, extent, integers
from rushlight._core.kinds import META, ZERO, innermost, kind_of
from rushlight._core.spec import Spec, make_spec
from rushlight._core.symbolic import hint, index, truncated
from rushlight._core.tensor import Tensor
from rushlight._ops import exchange
from rushlight._ops._support import Operand, cast, into, require_fit, spec_of
from rushlight._primitives import copies, pointwise

__all__ = [
    "arange",
    "empty",
    "empty_like",
    "empty_permuted",
    "empty_strided",
    "eye",
    "full",
    "full_like",
    "linspace",
    "logspace",
    "ones",
    "ones_like",
    "scalar_tensor",
    "zeros",
    "zeros_like",
]


class Options(TypedDict, total=False):
    """The keywords that every factory takes."""

    dtype: dtypes.dtype | None
    device: devices.DeviceLike
    requires_grad: bool
    out: Tensor | None
    layout: layouts.layout | None
    memory_format: layouts.memory_format | None
    pin_memory: bool


def requested(template: Spec, options: Options) -> Spec:
    """The spec that a factory's keywords ask for, with `template` for those left out."""
    if not options:
        return template
    unknown = options.keys() - Options.__annotations__.keys()
    if unknown:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    if options.get("layout") not in (None, layouts.strided):
        raise NotImplementedError("only strided tensors are implemented")
    dtype, out = options.get("dtype"), options.get("out")
    defaults = template if out is None else spec_of(out)
    dtype = defaults.dtype if dtype is None else dtypes.as_dtype(dtype)
    spec = layouts.spec_in_format(template, options.get("memory_format"), dtype)
    return spec.on(placement.resolve(options.get("device"), defaults.device))


def finished(result: Tensor, options: Options) -> Tensor:
    if not options:
        return result
    result = into(options.get("out"), result.pin_memory() if options.get("pin_memory") else result)
    return result.requires_grad_() if options.get("requires_grad") else result


def _shape(sizes: tuple[Any, ...], size: Any) -> tuple[int, ...]:
    if not sizes and size is None:
        raise TypeError("a size is required; give () for a 0-dim tensor")
    return integers(sizes or (size,))


def shaped(sizes: tuple[Any, ...], size: Any, dtype: dtypes.dtype | None = None) -> Spec:
    return make_spec(_shape(sizes, size), dtype or dtypes.default.floating, placement.resolve(None))


def _shaped_after(model: Tensor, sizes: tuple[Any, ...], size: Any) -> Spec:
    return model._spec_.fresh(_shape(sizes, size))


def _new(value: Any, spec: Spec, model: Tensor | None) -> Tensor:
    """The result is a batch, a fake or a subclass wherever its `model` is."""
    if model is None or model._array_ is not None or model._kind_ in (ZERO, META):
        return call(copies.full, value, spec)
    return call(copies.full_like, model, value, spec)


def _filled(
    value: Operand, template: Spec, options: Options, model: Tensor | None = None
) -> Tensor:
    if not options and type(value) is int and 0 <= value <= 1:
        return _new(value, template, model)
    spec = requested(template, options)
    if isinstance(value, Tensor):
        if value.ndim:
            raise TypeError(f"a fill value is a number or a 0-dim tensor, not {value._spec_}")
        return finished(call(copies.copy, _new(0, spec, model), value.detach()), options)
    # As in PyTorch, a lone half may overflow to infinity.
    require_fit(value, dtypes.for_arithmetic(spec.dtype) if spec.numel == 1 else spec.dtype)
    return finished(_new(value, spec, model), options)


def zeros(*sizes: Any, size: Any = None, **options: Unpack[Options]) -> Tensor:
    """A tensor of zeros."""
    return _filled(0, shaped(sizes, size), options)


def lazy_zeros(*sizes: Any, size: Any = None, **options: Unpack[Options]) -> Tensor:
    """Zeros that take no memory and cannot be written."""
    return finished(ZERO.new(requested(shaped(sizes, size), options)), options)


def is_lazy_zero(self: Tensor) -> bool:
    """Whether it is made of zeros that take no memory."""
    return kind_of(innermost(self)) is ZERO


def ones(*sizes: Any, size: Any = None, **options: Unpack[Options]) -> Tensor:
    """A tensor of ones."""
    return _filled(1, shaped(sizes, size), options)


def empty(*sizes: Any, size: Any = None, **options: Unpack[Options]) -> Tensor:
    """A tensor whose values are yet to be written."""
    return _filled(0, shaped(sizes, size), options)


def _empty_strided(
    template: Spec, stride: Sequence[int], options: Options, model: Tensor | None = None
) -> Tensor:
    if unknown := options.keys() & {"out", "memory_format"}:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    spec, strides = requested(template, options), integers((stride,))
    if len(strides) != spec.ndim or any(each < 0 for each in strides):
        raise RuntimeError(f"sizes {spec.shape} need as many non-negative strides, not {strides}")
    memory = _new(0, spec.fresh((extent(spec.shape, strides),)), model)
    return finished(memory.as_strided(spec.shape, strides).detach(), options)


def empty_strided(size: Sequence[int], stride: Sequence[int], **options: Unpack[Options]) -> Tensor:
    """A tensor yet to be written, with any strides."""
    return _empty_strided(shaped((), size), stride, options)


def empty_permuted(
    size: Sequence[int], physical_layout: Sequence[int], **options: Unpack[Options]
) -> Tensor:
    """A tensor yet to be written, whose dimensions lie in memory in this order, outermost first."""
    spec, order = shaped((), size), integers((physical_layout,))
    if sorted(order) != list(spec.dims):
        raise RuntimeError(f"the layout must name each of {spec.ndim} dimensions once, not {order}")
    return _empty_strided(spec, dense_strides(spec.shape, order), options)


def scalar_tensor(s: Operand, **options: Unpack[Options]) -> Tensor:
    """A 0-dim tensor, of the default dtype whatever the number's type."""
    return _filled(s, shaped((), ()), options)


def full(size: Any, fill_value: Operand, **options: Unpack[Options]) -> Tensor:
    """A tensor with one value everywhere, which also decides the dtype unless that is given."""
    kind = fill_value.dtype._kind if isinstance(fill_value, Tensor) else None
    number_type = (
        {"b": bool, "i": int, "f": float, "c": complex}[kind] if kind else fill_value.__class__
    )
    return _filled(fill_value, shaped((), size, dtypes.of_number(number_type)), options)


def zeros_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """Zeros with the shape, dtype and layout of `input`."""
    return _filled(0, spec_of(input).like(), options, input)


def ones_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """Ones with the shape, dtype and layout of `input`."""
    return _filled(1, spec_of(input).like(), options, input)


def empty_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """A tensor yet to be written, with the shape, dtype and layout of `input`."""
    return _filled(0, spec_of(input).like(), options, input)


def full_like(input: Tensor, fill_value: Operand, **options: Unpack[Options]) -> Tensor:
    """One value everywhere, with the shape, dtype and layout of `input`."""
    return _filled(fill_value, spec_of(input).like(), options, input)


def new_zeros(self: Tensor, *sizes: Any, size: Any = None, **options: Unpack[Options]) -> Tensor:
    """Zeros with this tensor's dtype and device."""
    return _filled(0, _shaped_after(self, sizes, size), options, self)


def new_ones(self: Tensor, *sizes: Any, size: Any = None, **options: Unpack[Options]) -> Tensor:
    """Ones with this tensor's dtype and device."""
    return _filled(1, _shaped_after(self, sizes, size), options, self)


def new_empty(self: Tensor, *sizes: Any, size: Any = None, **options: Unpack[Options]) -> Tensor:
    """A tensor yet to be written, with this tensor's dtype and device."""
    return _filled(0, _shaped_after(self, sizes, size), options, self)


def new_empty_strided(
    self: Tensor, size: Sequence[int], stride: Sequence[int], **options: Unpack[Options]
) -> Tensor:
    """A tensor yet to be written, with any strides and this tensor's dtype and device."""
    return _empty_strided(_shaped_after(self, (), size), stride, options, self)


def new_full(self: Tensor, size: Any, fill_value: Operand, **options: Unpack[Options]) -> Tensor:
    """One value everywhere, with this tensor's dtype and device."""
    return _filled(fill_value, _shaped_after(self, (), size), options, self)


def new_tensor(
    self: Tensor,
    data: Any,
    dtype: dtypes.dtype | None = None,
    device: devices.DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """A copy of `data` with this tensor's dtype and device."""
    home = self.device if device is None else device
    with beside(self):
        return exchange.tensor(data, dtype or self.dtype, home, requires_grad)


def _numbers(*values: Any) -> list[Any]:
    return [value.item() if hasattr(value, "item") else value for value in values]


def arange(
    start: Operand | None = None,
    end: Operand | None = None,
    step: Operand = 1,
    **options: Unpack[Options],
) -> Tensor:
    """The values from `start` up to `end`, which is left out, `step` apart."""
    if end is None:
        start, end = None, start
    if end is None:
        raise TypeError("arange needs an end")
    first, last, stride = _bounds(0 if start is None else start, end, step)
    is_integral = all(isinstance(value, int) for value in (first, last, stride))
    scalar = requested(shaped((), (), dtypes.int64 if is_integral else None), options)
    if scalar.dtype is dtypes.int64:  # for this dtype alone, PyTorch truncates before it counts
        first, last, stride, is_integral = *map(truncated, (first, last, stride)), True
        if not stride:
            raise ValueError(f"arange's step of {step} is 0 as an integer")
    count = -((first - last) // stride) if is_integral else math.ceil((last - first) / stride)
    return finished(_progression(first, stride, scalar.fresh((count,))), options)


def closed_range(start: Operand, end: Operand, step: Operand, options: Options) -> Tensor:
    first, last, stride = _bounds(start, end, step)
    spec = requested(shaped((truncated((last - first) / stride) + 1,), None), options)
    return finished(_progression(first, stride, spec), options)


def _bounds(start: Operand, end: Operand, step: Operand) -> list[Any]:
    first, last, stride = numbers = _numbers(start, end, step)
    if not stride or not math.isfinite(hint(last - first)) or (last - first) * stride < 0:
        raise RuntimeError(f"a range cannot go from {first} to {last} in steps of {stride}")
    return numbers


def _progression(first: float, stride: float, spec: Spec) -> Tensor:
    values = call(copies.arange, spec.numel, spec.device)
    if not spec.dtype._differentiable:
        first, stride = truncated(first), truncated(stride)
    if (first, stride) != (0, 1):
        is_integral = isinstance(first + stride, int)
        values = (values if is_integral else cast(values, dtypes.float64)) * stride + first
    return cast(values, spec.dtype)


def _spaced_spec(name: str, ends: tuple[Operand, Operand], steps: int, options: Options) -> Spec:
    if index(steps) < 0:
        raise RuntimeError(f"{name} needs a non-negative number of steps, not {steps}")
    if any(isinstance(end, Tensor) and end.ndim for end in ends):
        raise RuntimeError(f"{name} needs numbers or 0-dim tensors as its ends")
    is_complex = any(
        (end.dtype if isinstance(end, Tensor) else dtypes.of_number(end.__class__)).is_complex
        for end in ends
    )
    inferred = dtypes.of_number(complex if is_complex else float)
    spec = requested(shaped((steps,), None, inferred), options)
    if is_complex and not spec.dtype.is_complex:
        raise RuntimeError(f"{name} has a complex end, which {spec.dtype} cannot hold")
    return spec


def _as_held(value: Any, spec: Spec) -> Any:
    """A number or a 0-dim tensor in double precision, after a trip through the spec's dtype."""
    is_lossy = spec.dtype is dtypes.float32 or not spec.dtype._differentiable
    if isinstance(value, Tensor):
        value = value.detach().to(spec.device, spec.dtype if is_lossy else None)
        return cast(value, dtypes.complex128 if value.is_complex() else dtypes.float64)
    (value,) = _numbers(value)
    if not is_lossy:
        return value
    return exchange.rounded(value, spec.dtype) if spec.dtype._differentiable else truncated(value)


def _spaced(start: Operand, end: Operand, spec: Spec) -> Tensor:
    """Evenly spaced values in double precision, with the ends and step that PyTorch rounds to."""
    steps, first, last = spec.numel, _as_held(start, spec), _as_held(end, spec)
    stride = (last - first) / max(steps - 1, 1)
    if spec.dtype is dtypes.float32:
        stride = _as_held(_as_held(last - first, spec) / max(steps - 1, 1), spec)
    with beside(stride):
        places = cast(call(copies.arange, steps, spec.device), dtypes.float64)
    # Each half is measured from its own end, so that both ends are exact.
    early, late = places * stride + first, last - (steps - 1 - places) * stride
    return call(pointwise.where, places < max(steps // 2, 1), early, late)


def linspace(start: Operand, end: Operand, steps: int, **options: Unpack[Options]) -> Tensor:
    """`steps` evenly spaced values from `start` to `end`, both included."""
    spec = _spaced_spec("linspace", (start, end), steps, options)
    return finished(cast(_spaced(start, end, spec), spec.dtype), options)


def logspace(
    start: Operand, end: Operand, steps: int, base: float = 10.0, **options: Unpack[Options]
) -> Tensor:
    """`base` to the power of each value of `linspace`."""
    spec = _spaced_spec("logspace", (start, end), steps, options)
    is_exact = spec.dtype._differentiable or steps == 1  # else the ends are truncated
    powers = _spaced(start, end, spec.like(dtypes.float64) if is_exact else spec)
    return finished(cast(base**powers, spec.dtype), options)


def eye(n: int, m: int | None = None, **options: Unpack[Options]) -> Tensor:
    """A matrix with ones on its diagonal and zeros elsewhere."""
    result = call(copies.full, 0, requested(shaped((n, n if m is None else m), None), options))
    result.diagonal().fill_(1)
    return finished(result, options)
