"""Makes the public functions and `Tensor`'s methods consult `__torch_function__`.

They do not ask until a function mode or autocast is entered, or an overriding class gets an
instance, so that other programs pay nothing. Then each has its code swapped for a call of
`_Entry.call`. The objects stay the same, because handlers recognise them by identity and may have
been given them already.

Nothing announces a class that is no tensor. So a free function is a thin wrapper that looks for
one among its arguments once the call has failed, and an operator looks at an operand that it does
not know.
"""

from __future__ import annotations

import functools
import importlib
import sys
import threading
import weakref
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from rushlight._core import dtypes, marks, tensor
from rushlight._core.state import state
from rushlight._subclasses import forwarding, overriding
from rushlight._subclasses.overriding import INERT, Function

LAZY_NAMESPACES = ("fft", "linalg", "special")

_SETTINGS = ("get_", "set_", "use_", "are_")
_NOT_OPERATORS = {
    "broadcast_shapes", "can_cast", "compile", "from_numpy", "initial_seed", "install_alias",
    "is_anomaly_enabled", "is_grad_enabled", "is_inference_mode_enabled", "is_storage",
    "is_tensor", "load", "manual_seed", "promote_types", "save", "seed", "typename", "vmap",
    "__delitem__", "__iter__", "__reduce__", "as_subclass",
}  # fmt: skip
# Only modes see these. A handler converts its arguments with them, and must not be called again.
_FACTORIES = {
    "arange", "as_tensor", "asarray", "empty", "eye", "full", "linspace", "logspace", "ones",
    "rand", "randint", "randn", "randperm", "tensor", "zeros", "empty_permuted", "empty_strided",
    "range", "scalar_tensor", "tril_indices", "triu_indices",
}  # fmt: skip
# As in PyTorch, a handler is given these methods for Python's operators.
_SHOWN_AS = {
    "__add__": "add", "__radd__": "add", "__iadd__": "add_", "__sub__": "sub", "__isub__": "sub_",
    "__mul__": "mul", "__rmul__": "mul", "__imul__": "mul_", "__truediv__": "div",
    "__itruediv__": "div_", "__mod__": "remainder", "__imod__": "remainder_", "__pow__": "pow",
    "__ipow__": "pow_", "__matmul__": "matmul", "__ne__": "ne", "__lt__": "lt", "__le__": "le",
    "__gt__": "gt", "__ge__": "ge",
}  # fmt: skip


def is_operator(name: str, value: Any) -> bool:
    """Whether a public name stands for an operation on tensors."""
    is_setting = name.startswith(_SETTINGS) and name not in ("get_device", "set_")
    return isinstance(value, FunctionType) and not is_setting and name not in _NOT_OPERATORS


def _copy_of(function: FunctionType) -> FunctionType:
    copy = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__, copy.__qualname__ = function.__kwdefaults__, function.__qualname__
    return copy


class _Entry:
    """One public function or method, and what a handler is told that it is."""

    def __init__(
        self, function: FunctionType, shown: Function, asks_arguments: bool = True
    ) -> None:
        self.function, self.shown, self.asks_arguments = function, shown, asks_arguments
        self.own_code = function.__code__
        self.asking_code = forwarding.asking_code(self.own_code)
        is_wrapper = function.__globals__ is globals()
        self.run = vars(function)["__wrapped__"] if is_wrapper else _copy_of(function)
        function.__kwdefaults__ = {**(function.__kwdefaults__ or {}), "_entry": self}
        vars(function).setdefault("__wrapped__", self.run)  # for `inspect.signature`

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        values = (*args, *kwargs.values()) if kwargs else args
        may_ask = state.stack.sees_public_calls or not INERT.issuperset(map(type, values))
        if may_ask and marks.calls_of(sys._getframe(1).f_back) is not marks.Calls.INTERNAL:
            arguments = overriding.overriding(values) if self.asks_arguments else []
            if arguments or overriding.has_mode():
                return self.offer(arguments, args, kwargs)
            return overriding.call_as(self.shown.__name__, self.run, args, kwargs)
        return self.run(*args, **kwargs)

    def offer(self, arguments: list[Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return overriding.offer(self.shown, arguments, args, kwargs)


class _Infix(_Entry):
    """Its NotImplemented for an operand of an unknown type must not pass for a handler's."""

    def offer(self, arguments: list[Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        other = args[-1]
        if isinstance(other, np.ndarray):  # which only the operator accepts, and not the method
            return overriding.offer(self.function, arguments, args, kwargs)
        is_known = isinstance(other, (tensor.Tensor, *dtypes.NUMBER_TYPES))
        if is_known or overriding.overrides(type(other)):
            return super().offer(arguments, args, kwargs)
        return self.run(*args, **kwargs)


class _Switch:
    """Interception is on for as long as anybody, in any thread, holds it."""

    def __init__(self) -> None:
        self.entries: dict[FunctionType, _Entry] = {}
        self._waiting: list[tuple[str, FunctionType]] = []
        self._holders, self._is_prepared = 0, False
        self._lock = threading.RLock()

    @property
    def is_on(self) -> bool:
        return self._holders > 0

    def add(self, functions: Iterable[tuple[str, FunctionType]]) -> None:
        with self._lock:
            self._waiting += functions
            if self._holders:
                self._apply()

    def hold(self) -> None:
        if not self._is_prepared:
            package = importlib.import_module("rushlight")
            namespaces = [vars(getattr(package, name)) for name in LAZY_NAMESPACES]
            self.add(each for names in namespaces for each in operators_in(names, names["__all__"]))
        with self._lock:
            self._holders += 1
            if self._holders == 1:
                self._apply()

    def hold_for(self, cls: type) -> None:
        """Hold it for as long as a class exists."""
        self.hold()
        weakref.finalize(cls, self.release).atexit = False

    def release(self) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._apply()

    def spell_out(self, wrapper: FunctionType, operator: FunctionType) -> None:
        """Give a wrapper its operator's parameters. That is too slow to do for all at import."""
        with self._lock:
            entry = self.entries.get(operator)
            code = forwarding.watching_code(entry.own_code if entry else operator.__code__)
            if wrapper in self.entries:
                self.entries[wrapper].own_code = code
            if not self._holders:
                wrapper.__code__ = code

    def _apply(self) -> None:
        if not self._is_prepared:
            self._enter_methods()
            self._is_prepared = True
        while self._waiting:
            name, function = self._waiting.pop()
            if function not in self.entries:
                self.entries[function] = _Entry(function, function, name not in _FACTORIES)
        for function, entry in self.entries.items():
            function.__code__ = entry.asking_code if self._holders else entry.own_code

    def _enter_methods(self) -> None:
        members = tensor_members()
        for name, member in members.items():
            if isinstance(member, FunctionType) and member not in self.entries:
                is_infix = member.__code__.co_qualname.startswith("infix.")
                if members.get(member.__name__) is not member:  # handlers go by `func.__name__`
                    member.__name__, member.__qualname__ = name, f"Tensor.{name}"
                shown = members[_SHOWN_AS.get(name, name)]
                self.entries[member] = (_Infix if is_infix else _Entry)(member, shown)
        for member in members.values():
            for part, shown in _accessors(member):
                if isinstance(part, FunctionType) and part not in self.entries:
                    self.entries[part] = _Entry(part, shown)


def _accessors(member: Any) -> list[tuple[Any, Function]]:
    if not isinstance(member, property):
        return []
    parts = member.fget, member.fset, member.fdel
    return list(zip(parts, (member.__get__, member.__set__, member.__delete__), strict=True))


def tensor_members() -> dict[str, Any]:
    """The methods and properties that a handler may be given."""
    members = vars(tensor._concrete)
    return {
        name: member
        for name, member in ((name, getattr(each, "_ours", each)) for name, each in members.items())
        if is_operator(name, member) or (isinstance(member, property) and name != "__class__")
    }


switch = _Switch()


def operators_in(namespace: dict[str, Any], names: Iterable[str]) -> list[tuple[str, FunctionType]]:
    return [(name, namespace[name]) for name in names if is_operator(name, namespace[name])]


def _late_offer(public: FunctionType) -> Function | None:
    """For a wrapper whose call has failed: the offer to arguments that were passed over, if any."""
    frame = sys._getframe(1)
    if switch.is_on or not overriding.overriding(forwarding.arguments_of(frame)):
        return None
    args, kwargs = forwarding.call_of(public, frame)
    arguments = overriding.overriding((*args, *kwargs.values()))
    for argument in arguments:
        switch.hold_for(type(argument))
    return functools.partial(overriding.offer, public, arguments, args, kwargs)


def notices(operand: object) -> bool:
    """Turn interception on for an operand that has a handler, if that was passed over."""
    if switch.is_on or not overriding.overriding((operand,)):
        return False
    switch.hold_for(type(operand))
    return True


def _wrapper(_operator: FunctionType, module: str, name: str) -> Any:
    def first_call(*args: Any, **kwargs: Any) -> Any:
        switch.spell_out(_public, _operator)
        try:
            return _operator(*args, **kwargs)
        except Exception:
            offer = _late_offer(_public)
            if offer is None:
                raise
        return offer()

    _public: Any = first_call
    _public.__module__, _public.__name__, _public.__qualname__ = module, name, name
    _public.__defaults__, _public.__kwdefaults__ = _operator.__defaults__, _operator.__kwdefaults__
    _public.__doc__, _public.__wrapped__ = _operator.__doc__, _operator
    return _public


def expose(namespace: dict[str, Any], names: Iterable[str] | None = None) -> None:
    """Let handlers take over the functions of a module that is being imported."""
    if names is None:
        names = namespace.get("__all__") or [name for name in namespace if name[0] != "_"]
    found = operators_in(namespace, names)
    for name, operator in found:
        if name not in _FACTORIES:
            namespace[name] = _wrapper(operator, namespace["__name__"], name)
    switch.add((name, namespace[name]) for name, _ in found)


def load_namespace(path: str) -> ModuleType:
    """Import one of `LAZY_NAMESPACES`. Once it is loaded, others may hold its functions."""
    is_new = path not in sys.modules
    module = importlib.import_module(path)
    if is_new:
        expose(vars(module))
    return module
