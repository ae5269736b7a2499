"""Schemas, such as `scale(Tensor(a!) x, float by=2.) -> ()`: reading one, and applying it."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rushlight._backends.arrays.generator import Generator
from rushlight._core import dtypes, layouts, symbolic
from rushlight._core.devices import device
from rushlight._core.tensor import Tensor

_HEAD = re.compile(r"(?:(\w+)::)?(\w+)(?:\.(\w+))?\s*\((.*)\)\s*->\s*(.+)", re.DOTALL)
_ARGUMENT = re.compile(
    r"(?P<kind>\w+)\s*(?:\((?P<alias>[^()]*)\)|(?P<bang>!))?(?P<holes>\?(?=\[))?"
    r"(?:\[(?P<length>\d*)\](?:\((?P<outer_alias>[^()]*)\))?)?(?P<optional>\?)?"
    r"(?:\s*\b(?P<name>\w+))?(?:\s*=\s*(?P<default>.+))?",
    re.DOTALL,
)
_TOKENS = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|.""", re.DOTALL)
_WORDS: dict[str, object] = {
    "Mean": 1, "inf": float("inf"), "-inf": float("-inf"), "nan": float("nan"),
    "float": dtypes.float32, "double": dtypes.float64, "half": dtypes.float16,
    "long": dtypes.int64, "int": dtypes.int32, "short": dtypes.int16, "bool": dtypes.bool_,
}  # fmt: skip
_DEFAULTS_BY_NAME = (dtypes.dtype, layouts.layout, layouts.memory_format)


def _instance(*classes: type) -> Callable[[Any], object]:
    def convert(value: object) -> object:
        if not isinstance(value, classes):
            raise TypeError
        return value

    return convert


def _number(value: Any) -> Any:
    if isinstance(value, (Tensor, np.generic)) and np.prod(value.shape) == 1:
        value = value.item()
    return _instance(int, float, complex, symbolic.Symbolic)(value)


def _float(value: object) -> object:
    number = _number(value)
    return number * 1.0 if symbolic.is_symbolic(number) else float(number)


# Each gives the value as a kernel gets it, or raises a `TypeError`.
_KINDS: dict[str, Callable[[Any], object]] = {
    "Tensor": _instance(Tensor),
    **dict.fromkeys(("int", "SymInt", "DeviceIndex"), symbolic.index),
    **dict.fromkeys(("float", "SymFloat"), _float),
    **dict.fromkeys(("bool", "SymBool"), lambda value: bool(_number(value))),
    "complex": lambda value: complex(_number(value)),
    "Scalar": _number,
    "str": _instance(str),
    "ScalarType": _instance(dtypes.dtype),
    "Device": device,
    "Layout": _instance(layouts.layout),
    "MemoryFormat": _instance(layouts.memory_format),
    "Generator": _instance(Generator),
}


class AliasInfo(NamedTuple):
    """The label that an argument shares with the results that show its memory."""

    label: str
    is_write: bool


class Argument(NamedTuple):
    """An argument or a result."""

    name: str
    kind: str  # its type, or that of its items
    length: int | None  # of a list; 0 if any will do
    has_holes: bool  # whether items may be None
    is_optional: bool
    alias_info: AliasInfo | None
    kwarg_only: bool
    defaults: tuple[object, ...]  # the default, if it has one

    @property
    def is_write(self) -> bool:
        return self.alias_info is not None and self.alias_info.is_write

    @property
    def is_tensor_list(self) -> bool:
        return self.kind == "Tensor" and self.length is not None

    @property
    def default_value(self) -> object:
        return self.defaults[0] if self.defaults else None

    def has_default_value(self) -> bool:
        return bool(self.defaults)

    @property
    def type(self) -> str:
        items = "" if self.length is None else f"[{self.length or ''}]"
        return self.kind + "?" * self.has_holes + items + "?" * self.is_optional

    def converted(self, value: Any) -> object:
        """Raises a `TypeError` for a value of another type."""
        convert = _KINDS[self.kind]
        if value is None and self.is_optional:
            return None
        if self.length is None:
            return convert(value)
        if not isinstance(value, (list, tuple)):
            if not self.length:
                raise TypeError
            value = [value] * self.length
        return [None if each is None and self.has_holes else convert(each) for each in value]


class FunctionSchema(NamedTuple):
    """An operator's name, and the types of what it takes and gives."""

    name: str  # with its namespace
    overload_name: str
    arguments: tuple[Argument, ...]
    returns: tuple[Argument, ...]
    signature: str  # as it was written

    @property
    def is_mutable(self) -> bool:
        return any(each.is_write for each in self.arguments)

    @property
    def full_name(self) -> str:
        return ".".join(filter(None, (self.name, self.overload_name)))

    @property
    def returns_tuple(self) -> bool:
        """A tuple of one result is written `((Tensor))`."""
        return len(self.returns) > 1 or (
            self.signature.endswith("))") and "-> ((" in self.signature
        )

    def __str__(self) -> str:
        return self.full_name + self.signature

    def bind(self, args: Sequence[object], kwargs: Mapping[str, object]) -> list[Any]:
        """A value for each argument."""
        names = [each.name for each in self.arguments if not each.kwarg_only]
        if len(args) > len(names):
            raise self._error(f"takes {len(names)} arguments by position, not {len(args)}")
        given = dict(zip(names, args, strict=False))
        for name, value in kwargs.items():
            if name in given:
                raise self._error(f"was given {name} twice")
            if all(name != each.name for each in self.arguments):
                raise self._error(f"has no argument named {name}")
            given[name] = value
        for each in self.arguments:
            if each.name not in given and not each.defaults:
                raise self._error(f"was not given {each.name}")
        return [
            self._checked(each, given.get(each.name, each.default_value), f"takes as {each.name}")
            for each in self.arguments
        ]

    def spelled(self, values: Sequence[object]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The call with these values. As in ATen, the last are left out if they are defaults."""
        args, kwargs = self.split(values)
        is_default = {
            each.name: bool(each.defaults) and _is_same(each.default_value, value)
            for each, value in zip(self.arguments, values, strict=True)
        }
        while args and is_default[self.arguments[len(args) - 1].name]:
            args = args[:-1]
        return args, {name: value for name, value in kwargs.items() if not is_default[name]}

    def split(self, values: Sequence[object]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """All the values, by position and by keyword."""
        pairs = list(zip(self.arguments, values, strict=True))
        args = tuple(value for each, value in pairs if not each.kwarg_only)
        return args, {each.name: value for each, value in pairs if each.kwarg_only}

    def results_of(self, returned: Any, source: str) -> list[Any]:
        """A value for each result, from what `source` returned."""
        count = len(self.returns)
        is_alone = count == 1 and not self.returns_tuple
        results = [returned] if is_alone else () if returned is None else returned
        if not isinstance(results, (tuple, list)) or len(results) != count:
            raise self._error(f"has {count} results, but {source} returned {_described(returned)}")
        return [
            self._checked(each, value, f"needs from {source}")
            for each, value in zip(self.returns, results, strict=True)
        ]

    def returned(self, results: Sequence[object]) -> Any:
        """The inverse of `results_of`."""
        return tuple(results) if self.returns_tuple else results[0] if results else None

    def written(self, values: Sequence[object]) -> list[Tensor]:
        """The tensors that a call with these values may write to."""
        return tensors_in(
            [x for each, x in zip(self.arguments, values, strict=True) if each.is_write]
        )

    def _checked(self, argument: Argument, value: object, role: str) -> object:
        try:
            return argument.converted(value)
        except TypeError:
            raise self._error(f"{role} a {argument.type}, not {_described(value)}") from None

    def _error(self, complaint: str) -> RuntimeError:
        return RuntimeError(f"{self.full_name} {complaint}. Its schema is {self}")


def tensors_in(values: Sequence[object]) -> list[Tensor]:
    """Among a call's arguments or results."""
    items = (x for value in values for x in (value if isinstance(value, list) else [value]))
    return [each for each in items if isinstance(each, Tensor)]


def _is_same(default: object, value: object) -> bool:
    if isinstance(default, list) and isinstance(value, list):
        return len(default) == len(value) and all(map(_is_same, default, value))
    return type(default) is type(value) and default == value


def _described(value: object) -> str:
    if isinstance(value, (tuple, list)):
        kinds = " and ".join(dict.fromkeys(type(each).__name__ for each in value))
        return f"a {type(value).__name__} of {len(value)} {kinds}".rstrip()
    return type(value).__name__


def parse_schema(text: str, namespace: str) -> FunctionSchema:
    try:
        head = _HEAD.fullmatch(text.strip())
        if head is None:
            raise ValueError("it must have the form name(arguments) -> results")
        space, name, overload, listed, returned = head.groups()
        if space not in (None, namespace):
            raise ValueError(f"it does not belong to the namespace {namespace}")
        if overload == "default" or (overload or "").startswith("__"):
            raise ValueError(f"an overload cannot be named {overload}")
        parts, results = _split(listed), returned
        star = parts.index("*") if "*" in parts else len(parts)
        arguments = [_argument(each, at > star) for at, each in enumerate(parts) if at != star]
        if len({each.name for each in arguments} - {""}) != len(arguments):
            raise ValueError("each argument needs a name of its own")
        while results.startswith("(") and results.endswith(")"):
            results = results[1:-1]
        returns = tuple(_argument(each, False) for each in _split(results))
    except ValueError as error:
        raise RuntimeError(f"cannot read the schema {text!r}: {error}") from None
    signature = f"({', '.join(parts)}) -> {returned}"
    return FunctionSchema(
        f"{namespace}::{name}", overload or "", tuple(arguments), returns, signature
    )


def _split(text: str) -> list[str]:
    """At the commas that are outside brackets and strings."""
    parts, depth = [""], 0
    for token in _TOKENS.findall(text):
        depth += (token in ("(", "[")) - (token in (")", "]"))
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return [each.strip() for each in parts] if text.strip() else []


def _argument(text: str, kwarg_only: bool) -> Argument:
    match = _ARGUMENT.fullmatch(text)
    if match is None or match["kind"] not in _KINDS:
        raise ValueError(f"{text!r} must begin with one of {', '.join(_KINDS)}")
    label = match["alias"] or match["outer_alias"] or match["bang"]
    argument = Argument(
        match["name"] or "",
        match["kind"],
        None if match["length"] is None else int(match["length"] or 0),
        bool(match["holes"]),
        bool(match["optional"]),
        AliasInfo(re.split("[ !-]", label)[0], "!" in label) if label else None,
        kwarg_only,
        (),
    )
    if match["default"] is None:
        return argument
    try:
        return argument._replace(defaults=(argument.converted(_literal(match["default"])),))
    except (TypeError, ValueError, SyntaxError):
        raise ValueError(f"{match['default']} cannot be the default of a {argument.type}") from None


def _literal(text: str) -> object:
    named = _WORDS.get(text, vars(dtypes).get(text, vars(layouts).get(text)))
    return named if isinstance(named, (int, float, *_DEFAULTS_BY_NAME)) else ast.literal_eval(text)
