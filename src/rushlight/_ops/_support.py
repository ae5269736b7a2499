"""What the operators share: argument checks, `out=`, and rounding in half precision."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, SupportsIndex, TypeVar

import numpy as np

from rushlight._core import dtypes, geometry, mutation, placement
from rushlight._core.dispatch import call, call_beside
from rushlight._core.geometry import wrap_dim
from rushlight._core.kinds import Level, kind_of, unwrap_closed
from rushlight._core.primitive import Primitive
from rushlight._core.spec import Spec
from rushlight._core.stack import Rank
from rushlight._core.state import state
from rushlight._core.tensor import Tensor, rebind
from rushlight._primitives import copies, views
from rushlight._primitives.copies import HALVES, widened
from rushlight.autograd._attributes import constant_of

Number = bool | int | float | complex
Operand = Tensor | Number
Dims = int | tuple[int, ...] | list[int] | None
Sizes = SupportsIndex | Sequence[SupportsIndex]
Outs = Sequence[Tensor] | None  # the `out=` of an operator with several results


def spec_of(value: Any) -> Spec:
    try:
        return value._spec_
    except AttributeError:
        raise TypeError(f"expected a tensor, not {type(value).__name__}") from None


def cast(tensor: Tensor, dtype: dtypes.dtype | None) -> Tensor:
    """Convert to `dtype`. The tensor itself is returned if that is None or already its own."""
    spec = spec_of(tensor)
    if dtype is None or dtype is spec.dtype:
        return tensor
    return call(copies.convert, tensor, spec.like(dtypes.as_dtype(dtype)))


def require_fit(value: Any, dtype: dtypes.dtype) -> None:
    """Raise if the dtype cannot hold a number. As in PyTorch, uint8 takes -1 as 255."""
    if not isinstance(value, dtypes.NUMBER_TYPES) or value in (0, 1) or dtype is dtypes.bool_:
        return
    low, high = _limits(dtype)
    number = value.item() if isinstance(value, np.generic) else value
    fits = dtype.is_complex or not number.imag
    for part in (number.real, number.imag) if dtype.is_complex else (number.real,):
        is_special = isinstance(part, float) and not -math.inf < part < math.inf
        fits = fits and (dtype._differentiable if is_special else low <= part <= high)
    if not fits:
        raise RuntimeError(f"{value} cannot be stored in a tensor of {dtype} without overflow")


@functools.cache
def _limits(dtype: dtypes.dtype) -> tuple[float, float]:
    limits = dtypes.finfo(dtype) if dtype._differentiable else dtypes.iinfo(dtype)
    return limits.min or -limits.max, limits.max


def require_one_device(name: str, /, **operands: Any) -> None:
    """Raise unless all the tensors are on one device, even 0-dim ones on the CPU."""
    home = None
    for operand in operands.values():
        if isinstance(operand, Tensor):
            home = home or operand._spec_.device
            if operand._spec_.device is not home:
                named = [(role, x._spec_) for role, x in operands.items() if isinstance(x, Tensor)]
                raise placement.device_error(name, named, home)


def as_scalar(name: str, value: Operand, model: Tensor) -> Tensor:
    """A number, or a 0-dim tensor from any device, with the dtype and device of `model`."""
    spec = spec_of(model)
    if not isinstance(value, Tensor):
        require_fit(value, spec.dtype)
        return call_beside(model, copies.full, value, spec.fresh(()))
    if value.ndim:
        raise RuntimeError(f"{name} needs a number or a 0-dim value, not {value._spec_}")
    return value.to(spec.device, spec.dtype)


def as_factor(value: Operand, model: Tensor) -> Operand:
    """A number as it is, or a 0-dim tensor on a device from which it can multiply `model`."""
    if not isinstance(value, Tensor):
        return value
    if value._spec_.ndim:
        raise TypeError(f"expected a number or a 0-dim tensor, not {value._spec_}")
    return value if value.is_cpu else value.to(spec_of(model).device)


def scaled(tensor: Tensor, factor: Operand) -> Tensor:
    """A multiple of a tensor, in its own dtype."""
    if not isinstance(factor, Tensor) and factor == 1:
        return tensor
    return cast(tensor * as_factor(factor, tensor), tensor.dtype)


def laid_out_like(result: Tensor, model: Tensor) -> Tensor:
    """A new tensor of the model's shape, with its dimensions in the model's order in memory."""
    spec = model._spec_.like(result.dtype)
    is_alike = geometry.same_layout(spec.shape, result._spec_.strides, spec.strides)
    return result if is_alike else call(copies.convert, result, spec)


def with_dense_gradient(tensor: Tensor) -> Tensor:
    """A view of all of it, whose gradient is contiguous and in new memory, as a slice's is.

    It is for an operator whose gradient would otherwise be a view of another gradient.
    """
    if not (spec_of(tensor).ndim and state.grad_enabled):
        return tensor
    return call(views.slice_, tensor, 0, 0, tensor._spec_.shape[0], 1)


def into(out: Tensor | None, result: Tensor) -> Tensor:
    """Honour `out=` for an operator that is several primitives."""
    if out is None:
        return result
    spec = spec_of(out)
    if state.grad_enabled and (result.requires_grad or out.requires_grad):
        raise RuntimeError(
            "a call with out= cannot be differentiated, but an argument requires grad"
        )
    require_one_device("a call with out=", result=result, out=out)
    if not spec.numel and spec.shape != result._spec_.shape:
        if mutation.has_memory_to_keep(out) and not isinstance(kind_of(out), Level):
            mutation.resize_empty(out, spec.fresh(result.shape))
        else:
            rebind(out, call_beside(out, copies.full, 0, spec.fresh(result.shape)))
    return overwrite(out, result)


def into_exactly(name: str, out: Tensor | None, result: Tensor, *inputs: Tensor) -> Tensor:
    """As `into`, for an operator that picks elements: `out` has their dtype and is no input."""
    if out is not None:
        if spec_of(out).dtype is not result.dtype:
            raise RuntimeError(f"{name} needs out to be of {result.dtype}, not {out.dtype}")
        require_apart(name, out, inputs)
    return into(out, result)


def require_apart(name: str, out: Tensor, inputs: Sequence[Tensor]) -> None:
    """Raise if `out` certainly overlaps an input."""
    written = spec_of(out)
    for each in inputs:
        read = each._spec_
        is_shared = each is out or (out._storage_ is not None and each._storage_ is out._storage_)
        are_dense = read.is_dense and written.is_dense and read.numel and written.numel
        if is_shared and are_dense and -read.span < each._offset_ - out._offset_ < written.span:
            raise RuntimeError(f"{name} cannot write into memory that it reads; clone() the input")


def into_each(outs: Outs, results: Sequence[Tensor]) -> Sequence[Tensor]:
    """Honour `out=` for an operator with several results."""
    if outs is None:
        return results
    if not isinstance(outs, (tuple, list)) or len(outs) != len(results):
        raise TypeError(f"out must be a tuple of {len(results)} tensors")
    for out in outs:
        require_one_device("a call with out=", result=results[0], out=out)
    return list(map(into, outs, results))


def named_result(kind: Callable[..., R], out: Outs, *parts: Tensor) -> R:
    """As `into_each`, in one of the named tuples of `return_types`."""
    return kind(*parts) if out is None else kind(*into_each(out, parts))


def overwrite(target: Tensor, result: Tensor, mask: Callable[[], Tensor] | None = None) -> Tensor:
    """Copy an operator's result into a tensor, under the rules of in-place arithmetic.

    `mask` gives the elements that the operator sets. Another thread may be writing the others.
    """
    if result._spec_.shape != target._spec_.shape or not dtypes.can_cast(
        result.dtype, target.dtype
    ):
        raise RuntimeError(f"a result of {result._spec_} can't be written into {target._spec_}")
    require_one_device("a write in place", result=result, target=target)
    if mask is not None and _is_plain_data(target) and _is_plain_data(result):
        return call(copies.copy_where, target, mask(), cast(result, target.dtype), into=target)
    return call(copies.copy, target, result, into=target)


def _is_plain_data(x: Tensor) -> bool:
    is_watched = (
        state.stack.levels or state.stack.by_rank[Rank.DISPATCH_MODE] or state.dual is not None
    )
    is_taped = state.grad_enabled and (x._node_ or (x._view_ and x._view_.base._node_))
    return x._array_ is not None and x._spec_.device.type == "cpu" and not (is_watched or is_taped)


def false_mask_like(x: Tensor) -> Tensor:
    """A boolean tensor of False, with the shape and device of `x`."""
    return x.new_zeros(x.shape, dtype=dtypes.bool_)


def is_position(value: Tensor) -> bool:
    """Whether it acts as an integer in an index. A uint8 is a mask there."""
    return not value.ndim and value.dtype._kind == "i" and value.dtype is not dtypes.uint8


def can_be_read(tensor: Tensor) -> bool:
    """Whether Python may read its values: it is not fake, batched or being recorded."""
    return kind_of(constant_of(unwrap_closed(tensor))) is None and state.stack.recorder is None


def with_a_dim(tensor: Tensor) -> Tensor:
    """A 0-dim tensor as a vector, for a primitive that works along a dimension."""
    return tensor if spec_of(tensor).ndim else tensor.view(1)


def along(primitive: Primitive, input: Tensor, dim: Any, *params: Any) -> Tensor:
    """Apply a primitive that keeps the shape and works along `dim`, also at 0 dimensions."""
    ndim = spec_of(input).ndim
    result = call(primitive, with_a_dim(input), wrap_dim(dim, ndim), *params)
    return result if ndim else result.view(())


def require_differentiable(name: str, input: Tensor) -> None:
    dtype = spec_of(input).dtype
    if not dtype._differentiable:
        raise RuntimeError(f"{name} needs a floating or complex tensor, not {dtype}")


def named(function: Any, name: str, doc: str) -> Any:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


P = ParamSpec("P")
R = TypeVar("R")


def rounded_once(operator: Callable[P, R]) -> Callable[P, R]:
    """Run `operator` in float32 if its floating operands have one half-precision dtype.

    Its gradients are then rounded once too. It must not write to an operand, other than `out`.
    """

    @functools.wraps(operator)
    def rounding(*args: P.args, **kwargs: P.kwargs) -> R:
        if args and isinstance(args[0], Tensor) and args[0]._spec_.dtype.itemsize > 2:
            return operator(*args, **kwargs)
        operands = *args, *(value for name, value in kwargs.items() if name != "out")
        if (half := _common_half(operands)) is None:
            return operator(*args, **kwargs)
        out = kwargs.pop("out", None)
        wide = {name: widened(value) for name, value in kwargs.items()}
        result = operator(*map(widened, args), **wide)  # type: ignore[arg-type]
        if isinstance(result, tuple):
            return tuple(cast(each, half) for each in result)  # type: ignore[return-value]
        return into(out, cast(result, half))  # type: ignore[arg-type, return-value]

    return rounding


def _common_half(operands: tuple[object, ...]) -> dtypes.dtype | None:
    listed = (each if isinstance(each, (tuple, list)) else (each,) for each in operands)
    kinds = {x._spec_.dtype for each in listed for x in each if isinstance(x, Tensor)}
    floating = {each for each in kinds if each._differentiable}
    return floating.pop() if len(floating) == 1 and floating <= HALVES else None
