"""Operations whose derivatives the user writes."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from rushlight._core.missing import missing_name
from rushlight._core.naming import publish
from rushlight._core.state import state
from rushlight.autograd._function_levels import applied
from rushlight.autograd._function_node import FunctionCtx, listed
from rushlight.autograd.grad_mode import no_grad

__all__ = ["Function", "FunctionCtx", "InplaceFunction", "once_differentiable"]
publish(__name__, ["FunctionCtx"])


class observers:
    """What `rushlight check` puts in the way of `apply`. It returns the function to apply."""

    on_apply: Callable[[Any, Sequence[Any], dict[str, Any]], Any] | None = None


def observed(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Apply a `Function`, or what stands for one, in sight of the observer."""
    observe = observers.on_apply
    return applied(function if observe is None else observe(function, args, kwargs), args, kwargs)


def _ambiguous_backward(cls: type, ctx: FunctionCtx, *grad_outputs: object) -> NoReturn:
    raise RuntimeError(f"{cls.__name__} defines or inherits both backward and vjp; keep only one")


class Function:
    """Subclass this with static `forward` and `backward` methods, and call `apply`.

    `forward` takes `ctx` first, unless the class also defines `setup_context(ctx, inputs, output)`.
    """

    generate_vmap_rule: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if getattr(cls, "boxed_grads_call", False):
            raise NotImplementedError("a Function's boxed_grads_call is not implemented")
        base = inspect.getattr_static(Function, "backward")
        if cls._defines("vjp") and inspect.getattr_static(cls, "backward") is not base:
            cls.backward = classmethod(_ambiguous_backward)  # type: ignore[assignment]

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Compute the result. Gradients are off here."""
        raise NotImplementedError("a Function must define forward")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> Any:
        """Save what backward needs, for a `forward` that takes no `ctx`."""
        raise NotImplementedError("this Function does not define setup_context")

    @classmethod
    def backward(cls, ctx: Any, *grad_outputs: Any) -> Any:
        """Turn a gradient for each output into a gradient, or None, for each input."""
        return cls.vjp(ctx, *grad_outputs)

    @staticmethod
    def vjp(ctx: Any, *grad_outputs: Any) -> Any:
        """Another name under which `backward` may be defined."""
        raise NotImplementedError("a Function must define backward to be differentiated")

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        """Turn a tangent for each input into one for each output, for forward mode."""
        raise NotImplementedError("a Function must define jvp to be used in forward mode")

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int | None, ...], *args: Any) -> Any:
        """Return `(outputs, out_dims)` for a whole batch. Without it, `forward` is batched."""
        raise NotImplementedError("this Function does not define vmap")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, with `backward` and `jvp` as its derivatives."""
        if cls._defines("setup_context"):
            bound = inspect.signature(cls.forward).bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        return observed(cls, args, kwargs)

    @classmethod
    def _defines(cls, name: str) -> bool:
        return getattr(cls, name) is not getattr(Function, name)

    @classmethod
    def _run(cls, context: FunctionCtx, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if not cls._defines("setup_context"):
            return cls.forward(context, *args, **kwargs)
        result = cls.forward(*args, **kwargs)
        cls.setup_context(context, tuple(args), result)
        return result


class InplaceFunction(Function):
    """An older base for a `Function` that may write to its input, with `mark_dirty`."""


class _NoSecondDerivative(Function):
    @staticmethod
    def forward(ctx: Any, count: int, *tensors: Any) -> Any:
        ctx.count = count
        ctx.save_for_forward(*tensors[count:])
        return tensors[:count]

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> Any:
        """Tangents pass through `no_grad`, so they are right, but they have no history either."""
        return _NoSecondDerivative.apply(ctx.count, *tangents, *ctx.saved_tensors)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        raise RuntimeError("a backward marked @once_differentiable cannot be differentiated twice")


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a `backward` that has no derivative of its own, so that asking for one is an error."""

    @functools.wraps(backward)
    def guarded(ctx: FunctionCtx, *gradients: Any) -> Any:
        with no_grad():
            result = backward(ctx, *gradients)
        if not state.grad_enabled:
            return result
        results = listed(result)
        try:
            saved = ctx.saved_tensors
        except RuntimeError:  # they were overwritten or freed, so backward cannot have read them
            saved = ()
        return _NoSecondDerivative.apply(len(results), *results, *gradients, *saved)

    return guarded


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
