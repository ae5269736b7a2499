"""Hides a subclass's own methods, operators and properties from the library's internal code.

Operators and derivative rules are written in `Tensor`'s methods. They must get those, as PyTorch's
C++ does, whatever a subclass or an instance has put under the same names. So each user's class is
given guards that ask who is calling. `Tensor` has none until one of its members is replaced.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

from rushlight._core import tensor as tensor_base
from rushlight._core.marks import Calls, calls_of
from rushlight._core.state import note_a_new_setting
from rushlight._core.tensor import Tensor, TensorBase
from rushlight._subclasses.overriding import INERT, Function, look_up, pass_on

_FIELDS = frozenset(TensorBase.__slots__) - {"__dict__"}
# Through these a class says what its instances are, so its answer holds for everybody.
_PROTOCOLS = {"__class__", "__copy__", "__deepcopy__", "__hash__", "__reduce__", "__repr__"}
_get = object.__getattribute__
# What a class's own ways with attributes are replaced by, for a tensor's fields.
_FOR_FIELDS: dict[str, Function] = {
    "__getattr__": _get,
    "__setattr__": object.__setattr__,
    "__delattr__": object.__delattr__,
}


@functools.cache
def _members() -> dict[str, FunctionType | property]:
    """`Tensor`'s own methods, operators and properties. It runs before any is replaced."""
    return {
        name: member
        for cls in reversed(tensor_base._concrete.__mro__)
        for name, member in vars(cls).items()
        if isinstance(member, (FunctionType, property)) and name not in _PROTOCOLS
    }


class _Replacement:
    """What a user has assigned over a member of `Tensor` itself, or of `Parameter`."""

    def __init__(self, ours: FunctionType | property, theirs: Any) -> None:
        self._ours, self.__wrapped__ = ours, theirs

    def __get__(self, tensor: Tensor | None, owner: type) -> Any:
        is_users = calls_of(sys._getframe().f_back) is Calls.FOR_THE_USER
        member = self.__wrapped__ if is_users else self._ours
        return member.__get__(tensor, owner) if hasattr(member, "__get__") else member


class _PropertyReplacement(_Replacement):
    def __set__(self, tensor: Tensor, value: object) -> None:
        is_users = calls_of(sys._getframe().f_back) is Calls.FOR_THE_USER
        member = self.__wrapped__ if is_users else self._ours
        member.__set__(tensor, value)  # type: ignore[union-attr]


class TensorMeta(type):
    """Hides from internal code what is assigned to a class of tensors after its definition."""

    def __setattr__(cls, name: str, value: Any) -> None:
        is_users = calls_of(sys._getframe().f_back) is not Calls.INTERNAL
        ours = _members().get(name) if is_users else None
        if (
            ours is not None
            and cls in INERT
            and value is not ours
            and not isinstance(value, _Replacement)
        ):
            value = (_PropertyReplacement if hasattr(value, "__set__") else _Replacement)(
                ours, value
            )
        super().__setattr__(name, value)
        if is_users and cls in INERT:
            note_a_new_setting()
        elif is_users:
            hide_overrides(cls)  # type: ignore[arg-type]

    def __delattr__(cls, name: str) -> None:
        member = vars(cls).get(name)
        if isinstance(member, _Replacement) and tensor_base.is_plain_class(cls):
            super().__setattr__(name, member._ours)  # PyTorch's is inherited, and so comes back
        else:
            super().__delattr__(name)
        if cls in INERT:
            note_a_new_setting()


def _lookup_guard(plain: type[Tensor], theirs: Function) -> Function:
    members = _members()

    def guard(tensor: Tensor, name: str) -> Any:
        if name in _FIELDS:
            return _get(tensor, name)
        if name in members and calls_of(sys._getframe().f_back) is not Calls.FOR_THE_USER:
            return getattr(plain, name).__get__(tensor)
        return theirs(tensor, name)

    return guard


def _operator_guard(ours: Function, theirs: Function) -> Function:
    """Python finds an operator's method in the class, without `__getattribute__`."""

    def guard(tensor: Tensor, /, *args: Any, **kwargs: Any) -> Any:
        calls = calls_of(sys._getframe().f_back)
        if calls is Calls.PAST_OVERRIDES:
            return pass_on(ours, (tensor, *args), kwargs)
        return (ours if calls is Calls.INTERNAL else theirs)(tensor, *args, **kwargs)

    return guard


def _field_guard(ours: Function, theirs: Function) -> Function:
    """A `__getattr__` that forwards to another tensor would lend this one its history."""

    def guard(tensor: Tensor, name: str, *value: object) -> Any:
        return (ours if name in _FIELDS else theirs)(tensor, name, *value)

    return guard


def _install(cls: type[Tensor], name: str, make_guard: Callable[[Function], Function]) -> None:
    if getattr(getattr(cls, name), "__globals__", None) is globals():
        return
    member = vars(cls).get(name)

    def theirs(tensor: Tensor, /, *args: Any, **kwargs: Any) -> Any:
        if member is None:  # it is inherited, perhaps from a mixin that is no tensor
            return pass_on(getattr(super(cls, tensor), name), args, kwargs)
        bound = member.__get__(tensor, type(tensor)) if hasattr(member, "__get__") else member
        return pass_on(bound, args, kwargs)

    guard = make_guard(look_up if getattr(cls, name) is _get else theirs)
    guard.__name__, guard.__doc__ = name, getattr(cls, name).__doc__
    if member is not None:
        vars(guard)["__wrapped__"] = member  # which a compiled function's guards follow
    setattr(cls, name, guard)


def hide_overrides(cls: type[Tensor]) -> None:
    """Give a user's class the guards that it lacks."""
    plain = next(base for base in cls.__mro__ if base in INERT)
    _install(cls, "__getattribute__", functools.partial(_lookup_guard, plain))
    for name in _members():
        if name.startswith("__") and getattr(cls, name) not in (None, ours := getattr(plain, name)):
            _install(cls, name, functools.partial(_operator_guard, ours))
    for name, ours in _FOR_FIELDS.items():
        if getattr(cls, name, ours) is not ours:
            _install(cls, name, functools.partial(_field_guard, ours))
