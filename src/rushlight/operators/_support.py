"""What the operators share: argument checks, `out=`, and the old spellings of keywords."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight.core import dtypes
from rushlight.core.dispatch import call, call_unary
from rushlight.core.geometry import wrap_dim
from rushlight.core.primitive import Primitive
from rushlight.core.spec import Spec
from rushlight.core.state import state
from rushlight.core.tensor_base import Tensor, rebind
from rushlight.primitives import copies

Number = bool | int | float | complex
Operand = Tensor | Number
Dims = int | tuple[int, ...] | list[int] | None

_NUMPY_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}


def spec_of(value: Any) -> Spec:
    try:
        return value._spec
    except AttributeError:
        raise TypeError(f"expected a tensor, not {type(value).__name__}") from None


def cast(tensor: Tensor, dtype: dtypes.dtype | None) -> Tensor:
    """The tensor itself if `dtype` is None or already its own."""
    spec = spec_of(tensor)
    if dtype is None or dtype is spec.dtype:
        return tensor
    return call(copies.convert, tensor, spec.like(dtypes.as_dtype(dtype)))


def into(out: Tensor | None, result: Tensor) -> Tensor:
    """Honour `out=` for an operator that is several primitives."""
    if out is None:
        return result
    spec = spec_of(out)
    if state.grad_enabled and (result.requires_grad or out.requires_grad):
        raise RuntimeError(
            "a call with out= cannot be differentiated, but an argument requires grad"
        )
    if not spec.numel and spec.shape != result._spec.shape:
        rebind(out, call(copies.full, 0, spec.fresh(result.shape)))
    return overwrite(out, result)


def overwrite(target: Tensor, result: Tensor) -> Tensor:
    """Copy an operator's result into a tensor, under the rules of in-place arithmetic."""
    if result._spec.shape != target._spec.shape or not dtypes.can_cast(result.dtype, target.dtype):
        raise RuntimeError(f"a result of {result._spec} can't be written into {target._spec}")
    return call(copies.copy, target, result, into=target)


def respelled(
    function: Callable[..., Any], aliases: dict[str, Any], *args: Any, **kwargs: Any
) -> Any:
    """Call `function` again with NumPy's `axis=` and `keepdims=` under PyTorch's names."""
    for name, value in aliases.items():
        if _NUMPY_KEYWORDS.get(name) not in kwargs:
            raise TypeError(f"{function.__name__}() got an unexpected keyword argument {name!r}")
        kwargs[_NUMPY_KEYWORDS[name]] = value
    return function(*args, **kwargs)


def with_a_dim(tensor: Tensor) -> Tensor:
    """A 0-dim tensor as a vector, for a primitive that works along a dimension."""
    return tensor if spec_of(tensor).ndim else tensor.view(1)


def along(primitive: Primitive, input: Tensor, dim: Any, *params: Any) -> Tensor:
    """Apply a primitive that keeps the shape and works along `dim`, also at 0 dimensions."""
    ndim = spec_of(input).ndim
    result = call_unary(primitive, with_a_dim(input), (wrap_dim(dim, ndim), *params))
    return result if ndim else result.view(())


def require_differentiable(name: str, input: Tensor) -> None:
    dtype = spec_of(input).dtype
    if not dtype._differentiable:
        raise RuntimeError(f"{name} needs a floating or complex tensor, not {dtype}")
