"""Wraps each public function and method, so that it consults `__torch_function__` and autocast.

The wrapper also turns NumPy's names for arguments, such as `axis`, into PyTorch's. While no mode is
open and every argument is of a plain class, it only passes the call on to the operator.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Collection, Iterable
from types import FunctionType
from typing import Any, Self

import numpy as np

from rushlight._core import dtypes, marks, tensor
from rushlight._core.dispatch import SHORT_CUTS
from rushlight._core.stack import IN_USE
from rushlight._core.state import state
from rushlight._subclasses import overriding
from rushlight._subclasses.overriding import INERT, PLAIN_OPERANDS, Function
from rushlight.autograd._folding import folded

LAZY_NAMESPACES = ("fft", "linalg", "special")

_SETTINGS = ("get_", "set_", "use_", "are_")
_NOT_OPERATORS = {
    "broadcast_shapes", "can_cast", "compile", "from_numpy", "initial_seed", "install_alias",
    "is_anomaly_enabled", "is_grad_enabled", "is_inference_mode_enabled", "is_storage",
    "is_tensor", "load", "manual_seed", "promote_types", "save", "seed", "typename", "vmap",
    "__delitem__", "__iter__", "__reduce__", "as_subclass",
}  # fmt: skip
_PRIVATE_OPERATORS = {"_assert"}
# No tensor's handler sees these: it converts its arguments with them, and must not be called again.
_FACTORIES = {
    "arange", "as_tensor", "asarray", "empty", "eye", "full", "linspace", "logspace", "ones",
    "rand", "randint", "randn", "randperm", "tensor", "zeros", "empty_permuted", "empty_strided",
    "range", "scalar_tensor", "tril_indices", "triu_indices",
}  # fmt: skip
_TAKE_ANY_DATA = {"as_tensor", "asarray", "tensor"}  # as their first argument
# As in PyTorch, a handler is given these methods for Python's operators.
_SHOWN_AS = {
    "__add__": "add", "__radd__": "add", "__iadd__": "add_", "__sub__": "sub", "__isub__": "sub_",
    "__mul__": "mul", "__rmul__": "mul", "__imul__": "mul_", "__truediv__": "div",
    "__itruediv__": "div_", "__mod__": "remainder", "__imod__": "remainder_", "__pow__": "pow",
    "__ipow__": "pow_", "__matmul__": "matmul", "__ne__": "ne", "__lt__": "lt", "__le__": "le",
    "__gt__": "gt", "__ge__": "ge",
}  # fmt: skip
_NUMPY_NAMES = {
    "axis": "dim", "keepdims": "keepdim", "a": "input", "x": "input", "x1": "input", "x2": "other",
}  # fmt: skip
_ABSENT = object()


class Builtin:
    """A public function that, like one written in C, does not bind as a method of a class."""

    __slots__ = ("__call__", "__dict__", "__weakref__")
    __name__: str
    __qualname__: str

    def __init__(self, function: Function) -> None:
        self.__call__ = function

    def __reduce__(self) -> str:
        return self.__qualname__

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<function {self.__qualname__}>"


def is_function(value: object) -> bool:
    """Whether it is a Python function or a `Builtin`."""
    return isinstance(value, (FunctionType, Builtin))


def is_operator(name: str, value: object) -> bool:
    """Whether a public name stands for an operation on tensors."""
    is_setting = name.startswith(_SETTINGS) and name not in ("get_device", "set_")
    return is_function(value) and not is_setting and name not in _NOT_OPERATORS


Call = tuple[tuple[Any, ...], dict[str, Any]]


def _operands_spread(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
    is_packed = len(args) == 2 and isinstance(args[0], str) and isinstance(args[1], (tuple, list))
    return ((args[0], *args[1]) if is_packed else args), kwargs


def _dims_by_name(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
    return (args[:2], {"dims": args[2], **kwargs}) if len(args) == 3 else (args, kwargs)


# Handlers get these calls in one form, however they were written.
_AS_OFFERED = {"einsum": _operands_spread, "tensordot": _dims_by_name}


class _Entry:
    """An operator, and what handlers are told that it is."""

    __slots__ = ("is_factory", "operator", "shown")
    shown: Function

    def __init__(self, operator: Function, is_factory: bool = False) -> None:
        self.operator, self.is_factory = operator, is_factory

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The wrapper's slow path. The frame two above is that of whoever made the call."""
        stack, arguments = state.stack, []
        if self.is_factory:  # a stand-in for a size or a dtype, such as a proxy, is still asked
            options = (*args[self.shown.__name__ in _TAKE_ANY_DATA :], *kwargs.values())
            if found := overriding.overriding(options):
                arguments = [x for x in found if not isinstance(x, tensor.Tensor)]
        elif not state.skips_function_subclasses:
            arguments = overriding.overriding((*args, *kwargs.values()) if kwargs else args)
        is_seen = (arguments or stack.sees_public_calls) and (
            marks.calls_of(sys._getframe(1).f_back) is not marks.Calls.INTERNAL
        )
        if is_seen and (arguments or overriding.has_mode()):
            if self.shown.__name__ in _AS_OFFERED:
                args, kwargs = _AS_OFFERED[self.shown.__name__](args, kwargs)
            return overriding.offer(self.shown, arguments, args, kwargs)
        if kwargs:
            kwargs = _with_pytorchs_names(self.operator, kwargs)
        if is_seen:
            return overriding.call_as(self.shown.__name__, self.operator, args, kwargs)
        return self.operator(*args, **kwargs)


@functools.cache
def _parameters(operator: Function) -> frozenset[str]:
    return frozenset(inspect.signature(operator).parameters)


def _with_pytorchs_names(operator: Function, kwargs: dict[str, Any]) -> dict[str, Any]:
    for name in _NUMPY_NAMES.keys() & kwargs:
        own, parameters = _NUMPY_NAMES[name], _parameters(operator)
        if own in parameters and name not in parameters:
            if own in kwargs:
                raise TypeError(f"{operator.__name__}() takes {own} or {name}, not both")
            kwargs = {own if key == name else key: value for key, value in kwargs.items()}
    return kwargs


@functools.cache
def _folded(operator: Function) -> Function:
    is_candidate = marks.folds_in(operator.__module__) and not operator.__name__.endswith("_")
    return folded(operator) if is_candidate else operator


def _direct(operator: Function, count: int, otherwise: Function | None = None) -> Function:
    """What to call with so many arguments, of which the first is a tensor."""
    arity, short_cut = SHORT_CUTS.get(operator, (0, operator))
    return short_cut if arity == count else otherwise or operator


def _wrapper(entry: _Entry, is_method: bool = False) -> Function:
    """Calls of up to three arguments are written out, since passing `*args` on is slow."""
    operator = _folded(entry.operator)
    unary = _direct(entry.operator, 1, operator)
    binary = _direct(entry.operator, 2, operator) if is_method else operator

    def public(
        a: Any = _ABSENT, b: Any = _ABSENT, c: Any = _ABSENT, /, *args: Any, **kwargs: Any
    ) -> Any:
        if not kwargs and type(a) in INERT and not (IN_USE and state.stack.sees_public_calls):
            if b is _ABSENT:
                return unary(a)
            if type(b) in INERT:
                if c is _ABSENT:
                    return binary(a, b)
                if not args and type(c) in INERT:
                    return operator(a, b, c)
        if c is not _ABSENT:
            args = (a, b, c) + args  # noqa: RUF005 - faster than unpacking
        elif a is not _ABSENT:
            args = (a,) if b is _ABSENT else (a, b)
        if IN_USE and state.stack.sees_public_calls:
            return entry.call(args, kwargs)
        for value in args:
            if type(value) not in INERT and not _is_plain_sequence(value):
                return entry.call(args, kwargs)
        for name in kwargs:
            if name in _NUMPY_NAMES or type(kwargs[name]) not in INERT:
                return entry.call(args, kwargs)
        return operator(*args, **kwargs) if kwargs else operator(*args)

    return public


def _is_plain_sequence(value: Any) -> bool:
    if type(value) is not tuple and type(value) is not list:
        return False
    for each in value:  # noqa: SIM110 - faster than `all`
        if type(each) not in INERT:
            return False
    return True


def _getter_wrapper(entry: _Entry) -> Function:
    operator = entry.operator

    def public(self: object) -> Any:
        if type(self) in INERT and not (IN_USE and state.stack.sees_public_calls):
            return operator(self)
        return entry.call((self,), {})

    return public


class Infix:
    """Marks a method such as `__add__` in the table of methods, until that is wrapped."""

    def __init__(self, operator: Function, from_array: Callable[[Any], object]) -> None:
        self.operator, self.from_array = operator, from_array


def _infix_wrapper(entry: _Entry, infix: Infix) -> Function:
    """It leaves an operand of an unknown type to that type's own method."""
    operator = _direct(entry.operator, 2)
    # Only the operator accepts a NumPy array, so then a handler is not given the named method.
    for_arrays = _Entry(lambda self, other: operator(self, infix.from_array(other)))

    def public(self: object, other: object) -> Any:
        if (
            type(other) in PLAIN_OPERANDS
            and type(self) in INERT
            and not (IN_USE and state.stack.sees_public_calls)
        ):
            return operator(self, other)
        if isinstance(other, (tensor.Tensor, *dtypes.NUMBER_TYPES)):
            return entry.call((self, other), {})
        if overriding.overriding((other,)) and overriding.overrides(type(other)):
            return entry.call((self, other), {})
        return (
            for_arrays.call((self, other), {}) if isinstance(other, np.ndarray) else NotImplemented
        )

    for_arrays.shown = public
    return public


def _describe(public: Any, operator: Function, module: str, qualname: str) -> None:
    public.__module__, public.__qualname__ = module, qualname
    public.__name__, public.__doc__ = qualname.rpartition(".")[2], operator.__doc__
    public.__wrapped__ = operator  # for `inspect.signature`


def expose(
    namespace: dict[str, Any],
    names: Iterable[str] | None = None,
    builtins: Collection[str] | None = None,
) -> None:
    """Replace the operators of a module that is being imported by their public wrappers.

    They are `Builtin`s, unless `builtins` is given and does not name them.
    """
    if names is None:
        names = namespace.get("__all__") or [name for name in namespace if name[0] != "_"]
    for name in {*names, *(_PRIVATE_OPERATORS & namespace.keys())}:
        if is_operator(name, operator := namespace[name]):
            entry = _Entry(operator, name in _FACTORIES)
            public = _wrapper(entry)
            if builtins is None or name in builtins:
                public = Builtin(public)
            _describe(public, operator, namespace["__name__"], name)
            entry.shown = namespace[name] = public


def expose_methods(cls: type) -> None:
    """As `expose`, for the methods and properties of `Tensor`. Synonyms stay one object."""
    members, entries = dict(vars(cls)), dict[str, _Entry]()
    wrappers: dict[int, object] = {}  # by the id of what they wrap
    for name, member in members.items():
        if id(member) in wrappers:
            public = wrappers[id(member)]
        elif isinstance(member, Infix):
            entry = entries[name] = _Entry(member.operator)
            public = _infix_wrapper(entry, member)
            _describe(public, member.operator, cls.__module__, f"Tensor.{name}")
        elif is_operator(name, member):
            own = member.__name__ if member is members.get(member.__name__, 0) else name
            entry = entries[own] = _Entry(member)
            public = _wrapper(entry, is_method=True)
            _describe(public, member, cls.__module__, f"Tensor.{own}")
        elif isinstance(member, property) and name != "__class__":
            public = _property_wrapper(member)
        else:
            if isinstance(member, FunctionType):  # as pickles must name it
                member.__module__, member.__qualname__ = cls.__module__, f"Tensor.{name}"
            continue
        wrappers[id(member)] = public
        type.__setattr__(cls, name, public)
    for name, entry in entries.items():
        entry.shown = vars(cls)[_SHOWN_AS.get(name, name)]


def _property_wrapper(member: property) -> property:
    assert member.fget is not None
    get, put, delete = (_Entry(x or member.fget) for x in (member.fget, member.fset, member.fdel))
    setter, deleter = member.fset and _wrapper(put), member.fdel and _wrapper(delete)
    public = property(_getter_wrapper(get), setter, deleter, member.__doc__)
    get.shown, put.shown, delete.shown = public.__get__, public.__set__, public.__delete__
    return public


def tensor_members() -> dict[str, Any]:
    """The methods and properties that a handler may be given."""
    members = {name: getattr(x, "_ours", x) for name, x in vars(tensor._concrete).items()}
    return {  # as they were before a user replaced any
        name: member
        for name, member in members.items()
        if is_operator(name, member) or (isinstance(member, property) and name != "__class__")
    }
