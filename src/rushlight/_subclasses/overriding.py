"""The `__torch_function__` protocol: who is offered a public call, and in what order."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from rushlight._core import dtypes, marks
from rushlight._core.devices import device
from rushlight._core.geometry import Size
from rushlight._core.layouts import memory_format
from rushlight._core.stack import Interpreter, Rank
from rushlight._core.state import state, using

__calls__ = marks.Calls.FOR_THE_USER  # a call that is passed on is still the user's

Function = Callable[..., Any]

# Classes that neither override functions nor contain anything that may. The library's tensors join.
INERT: set[type] = {
    int, float, bool, str, slice, type(None), type(...), dtypes.dtype, device, memory_format, Size,
}  # fmt: skip
PLAIN_OPERANDS: set[type] = {int, float, bool}  # those of them that `+` and its like accept


def add_inert(cls: type) -> None:
    """Note a class of the library's own tensors."""
    INERT.add(cls)
    PLAIN_OPERANDS.add(cls)


@dataclass(eq=False)
class FunctionMode(Interpreter):
    """The place of a `TorchFunctionMode` in the stack."""

    rank = Rank.FUNCTION_MODE
    mode: Any


@dataclass(eq=False)
class Autocast(Interpreter):
    """Is given a public call, by name, once no `__torch_function__` is left to ask."""

    rank = Rank.AUTOCAST
    call: Callable[[str, Function, Sequence[Any], dict[str, Any]], Any]


def call_as(name: str, operator: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Call an operator, under the policy that autocast has for this name if it is on."""
    casts = state.stack.of(Autocast)
    return casts[-1].call(name, operator, args, kwargs) if casts else operator(*args, **kwargs)


class _NoHandler:
    """Assign this to `__torch_function__` to take a class out of the protocol."""

    def __call__(
        self, func: Function, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        with DisableTorchFunctionSubclass():
            return pass_on(func, args, kwargs)


no_handler = _NoHandler()


def pass_on(func: Function, args: Sequence[Any], kwargs: dict[str, Any] | None) -> Any:
    """Make the call that one of the library's handlers was given, for whoever comes next."""
    return func(*args, **(kwargs or {}))


def look_up(value: object, name: str) -> Any:
    """`pass_on` for plain attribute access, which is quicker."""
    return object.__getattribute__(value, name)


class DisableTorchFunctionSubclass:
    """In this block, no argument's `__torch_function__` is called. Function modes still are."""

    _skips_modes = False

    def __enter__(self) -> None:
        self._previous = state.skips_function_subclasses, state.skips_function_modes
        state.skips_function_subclasses = True
        state.skips_function_modes |= self._skips_modes

    def __exit__(self, *exception: object) -> None:
        state.skips_function_subclasses, state.skips_function_modes = self._previous


class DisableTorchFunction(DisableTorchFunctionSubclass):
    """In this block no `__torch_function__` is called, whether an argument's or a mode's."""

    _skips_modes = True


def overrides(cls: type) -> bool:
    """Whether the instances of a class are offered the public calls that they take part in."""
    if cls in INERT or getattr(cls, "__torch_function__", no_handler) is no_handler:
        return False
    return cls.__mro__[-2].__module__ != "torch._C"  # PyTorch's tensors would only call back


def candidates(
    values: Iterable[Any], takes_part: Callable[[type], bool], depth: int = 3
) -> list[Any]:
    """The first value of each class that takes part, from the left, but a subclass before its base.

    Lists and tuples are searched too.
    """
    found: list[Any] = []
    for value in values:
        if (cls := type(value)) in INERT or (found and cls is type(found[0])):
            continue
        is_nested = not takes_part(cls)
        if is_nested and not (depth and issubclass(cls, (list, tuple))):
            continue
        for each in candidates(value, takes_part, depth - 1) if is_nested else (value,):
            if not found:
                found.append(each)
            elif type(each) not in map(type, found):
                bases = (
                    at for at, earlier in enumerate(found) if issubclass(type(each), type(earlier))
                )
                found.insert(next(bases, len(found)), each)
    return found


def overriding(values: Iterable[Any]) -> list[Any]:
    return [] if state.skips_function_subclasses else candidates(values, overrides)


def has_mode() -> bool:
    return bool(state.stack.by_rank[Rank.FUNCTION_MODE]) and not state.skips_function_modes


def offer(
    func: Function, arguments: list[Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Give a call to the innermost mode, and then to each of `arguments` until one accepts."""
    types, declined = tuple(map(type, arguments)), []
    if has_mode():
        mode = state.stack.of(FunctionMode)[-1].mode
        with using(FunctionMode.rank):
            result = mode.__torch_function__(func, types, args, kwargs)
        if result is not NotImplemented:
            return result
        declined.append(type(mode))
    for argument in arguments:
        result = argument.__torch_function__(func, types, args, kwargs)
        if result is not NotImplemented:
            return result
    raise declined_error("__torch_function__", func, [*declined, *types])


def declined_error(protocol: str, func: Function, classes: Sequence[type]) -> TypeError:
    names = ", ".join(cls.__name__ for cls in classes)
    return TypeError(
        f"no implementation found for {getattr(func, '__name__', func)}: "
        f"every {protocol} returned NotImplemented ({names})"
    )
