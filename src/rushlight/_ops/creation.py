"""Factories: tensors from a shape and numbers, and the default dtype and device that they use."""

from __future__ import annotations

import builtins
import math
from collections.abc import Sequence
from typing import Any, TypedDict, Unpack

import numpy as np

from rushlight._backends.tuning import MIN_GENERATED
from rushlight._core import deferral, devices, dtypes, layouts, placement
from rushlight._core.dispatch import call
from rushlight._core.faking import beside
from rushlight._core.geometry import dense_strides, extent, integers
from rushlight._core.kinds import META, ZERO
from rushlight._core.primitive import use_default_dtype
from rushlight._core.spec import Spec, make_spec
from rushlight._core.state import not_replayable, state
from rushlight._core.symbolic import hint, index, truncated
from rushlight._core.tensor import Tensor
from rushlight._core.warn import warn
from rushlight._ops import interop, sparsity
from rushlight._ops._support import (
    Operand,
    Sizes,
    cast,
    into,
    require_fit,
    require_one_device,
    spec_of,
)
from rushlight._ops.interop import converted, from_dlpack, frombuffer, is_buffer, is_capsule
from rushlight._ops.storage_classes import TypedStorage, UntypedStorage, tensor_over
from rushlight._ops.views import broadcast_tensors
from rushlight._primitives import complex_numbers, copies, pointwise
from rushlight._primitives.zero_gradients import with_connected_gradient

__all__ = [
    "arange", "asarray", "complex", "empty", "empty_like", "empty_permuted", "empty_strided", "eye",
    "full", "full_like", "get_default_device", "get_default_dtype", "linspace", "logspace", "ones",
    "ones_like", "polar", "range", "scalar_tensor", "set_default_device", "set_default_dtype",
    "zeros", "zeros_like",
]  # fmt: skip


_INTEGERS = {int}

# The factories' keywords, and their defaults


class Options(TypedDict, total=False):
    """The keywords that every factory takes."""

    dtype: dtypes.dtype | None
    device: devices.DeviceLike
    requires_grad: bool
    out: Tensor | None
    layout: layouts.layout | None
    memory_format: layouts.memory_format | None
    pin_memory: bool


def requested_spec(template: Spec, options: Options) -> Spec:
    """The spec that a factory's keywords ask for, with `template` for those left out."""
    if not options:
        return template
    unknown = options.keys() - Options.__annotations__.keys()
    if unknown:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    if options.get("layout") not in (None, layouts.strided):
        raise NotImplementedError(
            "only the factories of zeros take a sparse layout; use to_sparse()"
        )
    dtype, out = options.get("dtype"), options.get("out")
    defaults = template if out is None else spec_of(out)
    dtype = defaults.dtype if dtype is None else dtypes.as_dtype(dtype)
    spec = layouts.spec_in_format(template, options.get("memory_format"), dtype)
    return spec.on(placement.resolve(options.get("device"), defaults.device))


def apply_options(result: Tensor, options: Options) -> Tensor:
    """Apply the keywords that a spec does not cover: `out`, `pin_memory` and `requires_grad`."""
    if not options:
        return result
    result = into(options.get("out"), result.pin_memory() if options.get("pin_memory") else result)
    return result.requires_grad_() if options.get("requires_grad") else result


def _shape(sizes: tuple[Sizes, ...], size: Sizes | None) -> tuple[int, ...]:
    if not sizes and size is None:
        raise TypeError("a size is required; give () for a 0-dim tensor")
    return integers(sizes or (size,))


def default_spec(
    sizes: tuple[Sizes, ...], size: Sizes | None, dtype: dtypes.dtype | None = None
) -> Spec:
    """The spec for sizes given by position or as `size=`, with the default dtype and device."""
    shape = sizes if sizes and {*map(type, sizes)} == _INTEGERS else _shape(sizes, size)
    return make_spec(shape, dtype or dtypes.default.floating, placement.resolve(None))  # type: ignore[arg-type]


def _spec_after(model: Tensor, sizes: tuple[Sizes, ...], size: Sizes | None) -> Spec:
    return model._spec_.fresh(_shape(sizes, size))


def get_default_dtype() -> dtypes.dtype:
    """The dtype that Python floats and new floating tensors take."""
    return dtypes.default.floating


def set_default_dtype(d: dtypes.dtype) -> None:
    """Choose the dtype that Python floats and new floating tensors take."""
    if not isinstance(d, dtypes.dtype) or not d.is_floating_point:
        raise TypeError(f"the default dtype must be a floating dtype, not {d!r}")
    not_replayable("sets the default dtype")
    use_default_dtype(d)


def get_default_device() -> devices.device:
    """The device on which this thread's factories make tensors unless told otherwise."""
    return placement.resolve(None)


def set_default_device(device: devices.DeviceLike) -> None:
    """Choose that device, for use outside any `with device(...)` block. None means the CPU."""
    chosen = devices.CPU if device is None else devices.device(device)
    if chosen.type == "cpu":
        chosen = devices.CPU  # the factories' short cut tests for this very object
    not_replayable("sets the default device")
    if state.outer_devices:
        state.outer_devices = (chosen, *state.outer_devices[1:])
    else:
        state.default_device = chosen


# Constant tensors


def _new(value: Any, spec: Spec, model: Tensor | None) -> Tensor:
    """A tensor full of `value`. It is batched, fake or of a subclass if `model` is."""
    if model is None:
        return call(copies.full, value, spec)
    if model._array_ is None:
        is_like = model._kind_ not in (ZERO, META)
    else:  # threads fill it then. Zeros are left to the allocator, and cost nothing until used
        is_eager = state.stack.is_empty and deferral.queue is None
        is_on_host = spec.device is model._spec_.device is devices.CPU
        is_like = is_eager and is_on_host and spec.numel >= MIN_GENERATED and value != 0
    return call(copies.full_like, model, value, spec) if is_like else call(copies.full, value, spec)


def _filled(
    value: Operand, template: Spec, options: Options, model: Tensor | None = None
) -> Tensor:
    if not options and type(value) is int and 0 <= value <= 1:
        return _new(value, template, model)
    layout = options.get("layout")
    if layout is not None and layout is not layouts.strided and type(value) is int and value == 0:
        if options.get("out") is not None:
            raise NotImplementedError("a factory of a sparse tensor takes no out=")
        dense = _filled(0, template.fresh(()), {**options, "layout": None}, model)
        return sparsity.zeros(layout, template.shape, dense)
    spec = requested_spec(template, options)
    if isinstance(value, Tensor):
        if value.ndim:
            raise TypeError(f"a fill value is a number or a 0-dim tensor, not {value._spec_}")
        return apply_options(call(copies.copy, _new(0, spec, model), value.detach()), options)
    # As in PyTorch, a lone half may overflow to infinity.
    require_fit(value, dtypes.for_arithmetic(spec.dtype) if spec.numel == 1 else spec.dtype)
    return apply_options(_new(value, spec, model), options)


def zeros(*sizes: Sizes, size: Sizes | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor of zeros."""
    return _filled(0, default_spec(sizes, size), options)


def lazy_zeros(*sizes: Sizes, size: Sizes | None = None, **options: Unpack[Options]) -> Tensor:
    """Zeros that take no memory and cannot be written."""
    return apply_options(ZERO.new(requested_spec(default_spec(sizes, size), options)), options)


def ones(*sizes: Sizes, size: Sizes | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor of ones."""
    return _filled(1, default_spec(sizes, size), options)


def empty(*sizes: Sizes, size: Sizes | None = None, **options: Unpack[Options]) -> Tensor:
    """An uninitialised tensor."""
    return _filled(0, default_spec(sizes, size), options)


def _empty_strided(
    template: Spec, stride: Sequence[int], options: Options, model: Tensor | None = None
) -> Tensor:
    if unknown := options.keys() & {"out", "memory_format"}:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    spec, strides = requested_spec(template, options), integers((stride,))
    if len(strides) != spec.ndim or any(each < 0 for each in strides):
        raise RuntimeError(f"sizes {spec.shape} need as many non-negative strides, not {strides}")
    memory = _new(0, spec.fresh((extent(spec.shape, strides),)), model)
    return apply_options(memory.as_strided(spec.shape, strides).detach(), options)


def empty_strided(size: Sequence[int], stride: Sequence[int], **options: Unpack[Options]) -> Tensor:
    """An uninitialised tensor with any strides."""
    return _empty_strided(default_spec((), size), stride, options)


def empty_permuted(
    size: Sequence[int], physical_layout: Sequence[int], **options: Unpack[Options]
) -> Tensor:
    """An uninitialised tensor whose dimensions lie in memory in this order, outermost first."""
    spec, order = default_spec((), size), integers((physical_layout,))
    if sorted(order) != list(spec.dims):
        raise RuntimeError(f"the layout must name each of {spec.ndim} dimensions once, not {order}")
    return _empty_strided(spec, dense_strides(spec.shape, order), options)


def scalar_tensor(s: Operand, **options: Unpack[Options]) -> Tensor:
    """A 0-dim tensor, of the default dtype whatever the number's type."""
    return _filled(s, default_spec((), ()), options)


def full(size: Sizes, fill_value: Operand, **options: Unpack[Options]) -> Tensor:
    """A tensor with one value everywhere, which also decides the dtype unless that is given."""
    kind = fill_value.dtype._kind if isinstance(fill_value, Tensor) else None
    number_type = (
        {"b": bool, "i": int, "f": float, "c": builtins.complex}[kind]
        if kind
        else fill_value.__class__
    )
    return _filled(fill_value, default_spec((), size, dtypes.of_number(number_type)), options)


def eye(n: int, m: int | None = None, **options: Unpack[Options]) -> Tensor:
    """A matrix with ones on its diagonal and zeros elsewhere."""
    result = call(
        copies.full, 0, requested_spec(default_spec((n, n if m is None else m), None), options)
    )
    result.diagonal().fill_(1)
    return apply_options(result, options)


def zeros_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """Zeros with the shape, dtype and layout of `input`."""
    return _filled(0, spec_of(input).like(), options, input)


def ones_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """Ones with the shape, dtype and layout of `input`."""
    return _filled(1, spec_of(input).like(), options, input)


def empty_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """An uninitialised tensor with the shape, dtype and layout of `input`."""
    return _filled(0, spec_of(input).like(), options, input)


def full_like(input: Tensor, fill_value: Operand, **options: Unpack[Options]) -> Tensor:
    """One value everywhere, with the shape, dtype and layout of `input`."""
    return _filled(fill_value, spec_of(input).like(), options, input)


def new_zeros(
    self: Tensor, *sizes: Sizes, size: Sizes | None = None, **options: Unpack[Options]
) -> Tensor:
    """Zeros with this tensor's dtype and device."""
    return _filled(0, _spec_after(self, sizes, size), options, self)


def new_ones(
    self: Tensor, *sizes: Sizes, size: Sizes | None = None, **options: Unpack[Options]
) -> Tensor:
    """Ones with this tensor's dtype and device."""
    return _filled(1, _spec_after(self, sizes, size), options, self)


def new_empty(
    self: Tensor, *sizes: Sizes, size: Sizes | None = None, **options: Unpack[Options]
) -> Tensor:
    """An uninitialised tensor with this tensor's dtype and device."""
    return _filled(0, _spec_after(self, sizes, size), options, self)


def new_empty_strided(
    self: Tensor, size: Sequence[int], stride: Sequence[int], **options: Unpack[Options]
) -> Tensor:
    """An uninitialised tensor with any strides and this tensor's dtype and device."""
    return _empty_strided(_spec_after(self, (), size), stride, options, self)


def new_full(self: Tensor, size: Sizes, fill_value: Operand, **options: Unpack[Options]) -> Tensor:
    """One value everywhere, with this tensor's dtype and device."""
    return _filled(fill_value, _spec_after(self, (), size), options, self)


# From existing data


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
        return interop.tensor(data, dtype or self.dtype, home, requires_grad)


def asarray(
    obj: Any,
    *,
    dtype: dtypes.dtype | None = None,
    device: devices.DeviceLike = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """A tensor, array, capsule, storage, buffer or sequence as a tensor, copied only if need be.

    `copy=True` always copies and `copy=False` never does. A buffer's bytes are read as `dtype`.
    """
    if isinstance(obj, Tensor):
        source = obj if requires_grad is not False or not obj.requires_grad else obj.detach()
    elif isinstance(obj, np.ndarray):
        source = interop.from_numpy(obj)
    elif isinstance(obj, (TypedStorage, UntypedStorage)):
        element = getattr(obj, "dtype", dtype or dtypes.default.floating)
        spec = make_spec((obj.nbytes() // element.itemsize,), element, obj.device)
        source = tensor_over(obj.untyped(), spec)
    elif hasattr(obj, "__cuda_array_interface__"):
        source = interop.from_cuda_array_interface(obj)
    elif is_capsule(obj):
        source = from_dlpack(obj)
    elif is_buffer(obj) and not isinstance(obj, np.generic):
        source = frombuffer(obj, dtype=dtype or dtypes.default.floating)
    elif copy is False:
        raise ValueError(f"copy=False, but a tensor cannot share memory with {type(obj).__name__}")
    else:
        return interop.tensor(obj, dtype, device, bool(requires_grad))
    if device is None and (default := placement.resolve(None)) is not devices.CPU:
        device = default
    result = converted(source, dtype, device, copy)
    return result.requires_grad_() if requires_grad else result


def _dtype_of_parts(name: str, first: Tensor, second: Tensor) -> dtypes.dtype:
    dtype, other = spec_of(first).dtype, spec_of(second).dtype
    if other is not dtype or dtype not in (dtypes.float32, dtypes.float64):
        raise RuntimeError(f"{name} needs two tensors of float32 or float64, not {dtype}, {other}")
    return dtype


def complex(real: Tensor, imag: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Complex numbers with these real and imaginary parts."""
    dtype = _dtype_of_parts("complex", real, imag)
    if out is not None and spec_of(out).dtype is not dtype.to_complex():
        raise RuntimeError(f"complex gives {dtype.to_complex()} here, but out is {out.dtype}")
    return into(out, call(complex_numbers.complex_, *broadcast_tensors(real, imag)))


def polar(abs: Tensor, angle: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Complex numbers with these absolute values and arguments."""
    _dtype_of_parts("polar", abs, angle)
    require_one_device("polar", abs=abs, angle=angle)
    abs, angle = with_connected_gradient(abs, angle), with_connected_gradient(angle, abs)
    return complex(abs * angle.cos(), abs * angle.sin(), out=out)


# Ranges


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
    scalar = requested_spec(default_spec((), (), dtypes.int64 if is_integral else None), options)
    if scalar.dtype is dtypes.int64:  # for this dtype alone, PyTorch truncates before it counts
        first, last, stride, is_integral = *map(truncated, (first, last, stride)), True
        if not stride:
            raise ValueError(f"arange's step of {step} is 0 as an integer")
    count = -((first - last) // stride) if is_integral else math.ceil((last - first) / stride)
    return apply_options(_progression(first, stride, scalar.fresh((count,))), options)


def range(start: Operand, end: Operand, step: Operand = 1, **options: Unpack[Options]) -> Tensor:
    """The values from `start` to `end`, which is included, `step` apart. They are floats."""
    warn("range() includes its end, unlike Python's, and is deprecated; use arange()")
    first, last, stride = _bounds(start, end, step)
    spec = requested_spec(default_spec((truncated((last - first) / stride) + 1,), None), options)
    return apply_options(_progression(first, stride, spec), options)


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
    inferred = dtypes.of_number(builtins.complex if is_complex else float)
    spec = requested_spec(default_spec((steps,), None, inferred), options)
    if is_complex and not spec.dtype.is_complex:
        raise RuntimeError(f"{name} has a complex end, which {spec.dtype} cannot hold")
    return spec


def _rounded_to_dtype(value: Any, spec: Spec) -> Any:
    """A number or a 0-dim tensor, rounded to the spec's dtype and then held in double precision."""
    is_lossy = spec.dtype is dtypes.float32 or not spec.dtype._differentiable
    if isinstance(value, Tensor):
        value = value.detach().to(spec.device, spec.dtype if is_lossy else None)
        return cast(value, dtypes.complex128 if value.is_complex() else dtypes.float64)
    (value,) = _numbers(value)
    if not is_lossy:
        return value
    return interop.rounded(value, spec.dtype) if spec.dtype._differentiable else truncated(value)


def _spaced(start: Operand, end: Operand, spec: Spec) -> Tensor:
    """Evenly spaced values in double precision, with the ends and step that PyTorch rounds to."""
    steps, first, last = spec.numel, _rounded_to_dtype(start, spec), _rounded_to_dtype(end, spec)
    stride = (last - first) / max(steps - 1, 1)
    if spec.dtype is dtypes.float32:
        stride = _rounded_to_dtype(_rounded_to_dtype(last - first, spec) / max(steps - 1, 1), spec)
    with beside(stride):
        places = cast(call(copies.arange, steps, spec.device), dtypes.float64)
    # Each half is measured from its own end, so that both ends are exact.
    early, late = places * stride + first, last - (steps - 1 - places) * stride
    return call(pointwise.where, places < max(steps // 2, 1), early, late)


def linspace(start: Operand, end: Operand, steps: int, **options: Unpack[Options]) -> Tensor:
    """`steps` evenly spaced values from `start` to `end`, both included."""
    spec = _spaced_spec("linspace", (start, end), steps, options)
    return apply_options(cast(_spaced(start, end, spec), spec.dtype), options)


def logspace(
    start: Operand, end: Operand, steps: int, base: float = 10.0, **options: Unpack[Options]
) -> Tensor:
    """`base` to the power of each value of `linspace`."""
    spec = _spaced_spec("logspace", (start, end), steps, options)
    is_exact = spec.dtype._differentiable or steps == 1  # else the ends are truncated
    powers = _spaced(start, end, spec.like(dtypes.float64) if is_exact else spec)
    return apply_options(cast(base**powers, spec.dtype), options)
