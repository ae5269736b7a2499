"""Writes the schema of a function from its annotations."""

from __future__ import annotations

import collections.abc
import inspect
import json
import types
import typing
from collections.abc import Callable, Iterable

import rushlight
from rushlight._core import dtypes
from rushlight._core.devices import device
from rushlight._tensor import Tensor

_NAMES: dict[object, str] = {
    Tensor: "Tensor", int: "SymInt", float: "float", bool: "bool", str: "str",
    dtypes.dtype: "ScalarType", device: "Device",
}  # fmt: skip
_RESULTS = ("Tensor", "Tensor[]", "SymInt", "float", "bool", "Scalar")
# For annotations that are strings, where the function's module does not import these at run time.
_IMPLIED = {**vars(typing), "torch": rushlight, "Tensor": Tensor}


def infer_schema(
    prototype_function: Callable[..., object],
    /,
    *,
    mutates_args: Iterable[str] | str,
    op_name: str | None = None,
) -> str:
    """The schema of a function with annotations. It writes to the arguments in `mutates_args`.

    >>> from rushlight import Tensor, library
    >>> def scale(x: Tensor, by: float = 2.0) -> None: ...
    >>> library.infer_schema(scale, mutates_args=["x"])
    '(Tensor(a0!) x, float by=2.0) -> ()'
    """
    signature = inspect.signature(prototype_function)
    scope = _IMPLIED | getattr(inspect.unwrap(prototype_function), "__globals__", {})
    try:
        arguments = _arguments(signature, mutates_args, scope)
        results = _results(_resolved(signature.return_annotation, "the result", scope))
    except ValueError as error:
        raise ValueError(f"cannot infer a schema from {signature}: {error}") from None
    return f"{op_name or ''}({', '.join(arguments)}) -> {results}"


def _arguments(
    signature: inspect.Signature, mutates_args: Iterable[str] | str, scope: dict[str, object]
) -> list[str]:
    if isinstance(mutates_args, str) and mutates_args != "unknown":
        raise ValueError("mutates_args must list names, or be 'unknown'")
    written = set() if isinstance(mutates_args, str) else set(mutates_args)
    if strangers := written - signature.parameters.keys():
        raise ValueError(f"mutates_args names {sorted(strangers)}, which it does not take")
    parts: list[str] = []
    for at, (name, each) in enumerate(signature.parameters.items()):
        if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            raise ValueError(f"{name} must be one argument that can be passed by keyword")
        if each.kind is each.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        spelling = _spelling(_resolved(each.annotation, name, scope), name)
        if name in written and not spelling.startswith("Tensor"):
            raise ValueError(f"mutates_args names {name}, which holds no tensor")
        if name in written or isinstance(mutates_args, str):
            spelling = spelling.replace("Tensor", f"Tensor(a{at}!)")
        default = "" if each.default is each.empty else f"={_default(each.default, name)}"
        parts.append(f"{spelling} {name}{default}")
    return parts


def _resolved(annotation: object, name: str, scope: dict[str, object]) -> object:
    if annotation is inspect.Signature.empty:
        raise ValueError(f"{name} has no annotation")
    holder = types.SimpleNamespace(__annotations__={name: annotation})
    try:
        return typing.get_type_hints(holder, scope)[name]
    except (NameError, AttributeError, TypeError, SyntaxError) as error:
        raise ValueError(f"the annotation of {name} cannot be evaluated: {error}") from None


def _spelling(annotation: object, name: str) -> str:
    origin, members = typing.get_origin(annotation), set(typing.get_args(annotation))
    if origin in (typing.Union, types.UnionType):
        others = members - {type(None)}
        if len(others) == 1 or {int, float} <= others <= {int, float, bool}:
            spelling = _spelling(next(iter(others)), name) if len(others) == 1 else "Scalar"
            return spelling + "?" * (others != members)
    elif origin in (list, collections.abc.Sequence) and len(members) == 1:
        if "[" not in (item := _spelling(members.pop(), name)):
            return f"{item}[]"
    elif annotation in _NAMES:
        return _NAMES[annotation]
    raise ValueError(
        f"{name} is a {annotation}, but an operator takes only tensors, numbers, strings, dtypes "
        "and devices, which may be optional or in lists"
    )


def _default(value: object, name: str) -> str:
    if isinstance(value, (str, device)):
        return json.dumps(str(value), ensure_ascii=False)
    if value is None or isinstance(value, (int, float, dtypes.dtype)):
        return str(value).rpartition("torch.")[2]
    raise ValueError(f"the default of {name} cannot be a {type(value).__name__}")


def _results(annotation: object) -> str:
    if annotation is type(None):
        return "()"
    is_tuple = typing.get_origin(annotation) is tuple
    parts = [
        _spelling(x, "a result")
        for x in (typing.get_args(annotation) if is_tuple else [annotation])
    ]
    for part in parts:
        if part not in _RESULTS:
            raise ValueError(f"a result is a tensor, a list of them or a number, not a {part}")
    listed = ", ".join(parts)
    return listed if not is_tuple else f"(({listed}))" if len(parts) == 1 else f"({listed})"
