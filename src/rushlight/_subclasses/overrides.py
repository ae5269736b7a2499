"""Function modes, and the tools with which a library joins the `__torch_function__` protocol."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

from rushlight._core.state import pop, push
from rushlight._subclasses import classes, interception, overriding
from rushlight._subclasses.overriding import Function, FunctionMode


class TorchFunctionMode:
    """Subclass this and define `__torch_function__`, to see every public call in a `with` block.

    The mode is off inside its own handler. It belongs to the thread that entered it.
    """

    def __torch_function__(
        self, func: Function, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __torch_function__")

    def __enter__(self) -> Self:
        push(FunctionMode(self))
        return self

    def __exit__(self, *exception: object) -> None:
        pop(FunctionMode.rank)


class BaseTorchFunctionMode(TorchFunctionMode):
    """A mode that passes every call on."""

    def __torch_function__(
        self, func: Function, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        return overriding.pass_on(func, args, kwargs)


def has_torch_function(relevant_args: Iterable[Any]) -> bool:
    """Whether a mode or one of these arguments wants to handle a call on them."""
    return overriding.has_mode() or bool(overriding.overriding(relevant_args))


def has_torch_function_unary(argument: Any) -> bool:
    """As `has_torch_function`, for one argument."""
    return has_torch_function((argument,))


def has_torch_function_variadic(*arguments: Any) -> bool:
    """As `has_torch_function`, with the arguments spread out."""
    return has_torch_function(arguments)


def handle_torch_function(
    public_api: Function, relevant_args: Iterable[Any], /, *args: Any, **kwargs: Any
) -> Any:
    """Offer `public_api(*args, **kwargs)` to the innermost mode and to `relevant_args`."""
    return overriding.offer(public_api, overriding.overriding(relevant_args), args, kwargs)


def wrap_torch_function(dispatcher: Callable[..., Iterable[Any]]) -> Callable[[Function], Function]:
    """Make a function overridable by the arguments that `dispatcher` picks from each call."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def overridable(*args: Any, **kwargs: Any) -> Any:
            relevant = tuple(dispatcher(*args, **kwargs))
            if has_torch_function(relevant):
                return handle_torch_function(overridable, relevant, *args, **kwargs)
            return function(*args, **kwargs)

        return overridable

    return decorate


def is_tensor_like(inp: Any) -> bool:
    """Whether it is a tensor, or something else whose class has a `__torch_function__`."""
    return hasattr(type(inp), "__torch_function__")


def _members() -> dict[Function, str]:
    names: dict[Function, str] = {}
    for name, member in interception.tensor_members().items():
        if isinstance(member, property):
            names[member.__get__] = f"{name}.__get__"
        elif member not in names or name == member.__name__:
            names[member] = name
    return names


def is_tensor_method_or_property(func: Function) -> bool:
    """Whether a handler's `func` is a method of `Tensor`, or the `__get__` of a property."""
    return func in _members()


def resolve_name(f: Function) -> str | None:
    """The public name of a handler's `func`, such as "torch.Tensor.add", if it has one."""
    if f in (members := _members()):
        return f"torch.Tensor.{members[f]}"
    if hasattr(f, "overloadpacket") or hasattr(f, "_qualified_op_name"):
        return str(f)
    package = importlib.import_module("rushlight")
    for path in ("", "nn.functional", "autograd", *interception.LAZY_NAMESPACES):
        module = functools.reduce(getattr, filter(None, path.split(".")), package)
        name = getattr(f, "__name__", "")
        if vars(module).get(name) is f:
            return ".".join(filter(None, ("torch", path, name)))
    return None


def get_default_nowrap_functions() -> set[Function]:
    """The calls whose results the default `__torch_function__` leaves in their own class."""
    return set(classes.stored_tensor_getters())
