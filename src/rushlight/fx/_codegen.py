"""Writes a graph as the source of a `forward` method, with a line for each node.

Only identifiers and the `repr` of plain constants enter the source. Any other value is a global of
the function, so no name or text in a graph can become code.
"""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import rushlight
from rushlight._core import dtypes
from rushlight._core.layouts import layout, memory_format
from rushlight.fx._names import Namespace, is_identifier, library_path, name_of, qualified_name
from rushlight.fx.node import Argument, Node

REFLECTABLE = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**",
    "matmul": "@", "lshift": "<<", "rshift": ">>", "and": "&", "or": "|", "xor": "^",
}  # fmt: skip
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
PREFIXES = {"neg": "-", "pos": "+", "invert": "~"}

_INFIX = {id(vars(operator)[f"__{k}__"]): v for k, v in (REFLECTABLE | COMPARISONS).items()}
_PREFIX = {id(vars(operator)[f"__{k}__"]): v for k, v in PREFIXES.items()}


@dataclass
class PythonCode:
    """The source of `forward`, and the globals that it needs."""

    src: str
    globals: dict[str, Any]


def python_code(nodes: Sequence[Node], root: str) -> PythonCode:
    writer = _Writer(nodes, root)
    return PythonCode(writer.function(), writer.globals)


class _Writer:
    def __init__(self, nodes: Sequence[Node], root: str) -> None:
        self._nodes, self._root, self._namespace = nodes, root or "self", Namespace([root])
        self._names = {node: self._namespace.create_name(node.name) for node in nodes}
        self._parameters: dict[Node, str] = {}
        taken = {self._root, "self"}
        for node in nodes:
            if node.op == "placeholder":  # callers may use its target as a keyword
                name = node.target.lstrip("*")
                if not is_identifier(name) or name in taken:
                    name = self._names[node]
                if name in taken:
                    name = self._namespace.create_name(name)
                taken.add(name)
                self._namespace.taken.add(name)
                self._parameters[node] = name
        self.globals: dict[str, Any] = {}
        self._global_names: dict[int, str] = {}

    def function(self) -> str:
        lines = []
        renamed = {self._names[n]: x for n, x in self._parameters.items() if x != self._names[n]}
        if renamed:
            lines.append(f"{', '.join(renamed)} = {', '.join(renamed.values())}")
        last_user = {used: node for node in self._nodes for used in node.all_input_nodes}
        for node in self._nodes:
            if node.op == "output":
                lines.append(f"return {self._value(node.args[0])}")
            elif node.op != "placeholder":
                # Names are cleared after their last use, so that their memory is freed.
                done = [x for x in node.all_input_nodes if last_user[x] is node]
                names = [self._names[x] for x in done + [node] * (node not in last_user)]
                line = f"{self._names[node]} = {self._expression(node)}"
                lines.append(f"{line};  {' = '.join(names)} = None" if names else line)
        body = "".join(f"    {line}\n" for line in lines or ["pass"])
        return f"def forward({', '.join(self._signature())}):\n{body}"

    def _signature(self) -> Iterable[str]:
        yield "self"
        has_default = has_star = False
        for node, name in self._parameters.items():
            stars = "**" if node.target.startswith("**") else "*" * node.target.startswith("*")
            if has_default and not (node.args or stars or has_star):
                has_star = True
                yield "*"
            has_default, has_star = has_default or bool(node.args), has_star or bool(stars)
            annotation = f" : {self._function(node.type)}" if type(node.type) in _CLASSES else ""
            default = f" = {self._value(node.args[0])}" if node.args else ""
            yield stars + name + annotation + default

    def _expression(self, node: Node) -> str:
        target, args, kwargs = node.target, node.args, node.kwargs
        if node.op == "call_method":
            method = self._attribute(self._operand(args[0]), target)
            return method + self._arguments(args[1:], kwargs)
        if node.op != "call_function":
            found = self._path(self._root, target.split(".") if target else ())
            return found if node.op == "get_attr" else found + self._arguments(args, kwargs)
        if len(args) == 1 and not kwargs and id(target) in _PREFIX:
            return _PREFIX[id(target)] + self._operand(args[0])
        if len(args) == 2 and not kwargs:
            if id(target) in _INFIX:
                is_base = target is operator.pow  # which binds more tightly than a sign
                left = self._operand(args[0]) if is_base else self._value(args[0])
                return f"{left} {_INFIX[id(target)]} {self._value(args[1])}"
            if target is operator.getitem:
                return f"{self._operand(args[0])}[{self._index(args[1])}]"
            if target is getattr and is_identifier(args[1]):
                return self._attribute(self._operand(args[0]), args[1])
        return self._function(target) + self._arguments(args, kwargs)

    def _arguments(self, args: Sequence[Argument], kwargs: Mapping[str, Argument]) -> str:
        keywords = (
            f"{key} = {self._value(x)}" if is_identifier(key) else f"**{self._value({key: x})}"
            for key, x in kwargs.items()
        )
        return f"({', '.join([*map(self._value, args), *keywords])})"

    def _attribute(self, owner: str, name: str) -> str:
        if is_identifier(name):
            return f"{owner}.{name}"
        return self._function(getattr) + f"({owner}, {self._value(name)})"

    def _path(self, owner: str, names: Iterable[str]) -> str:
        for name in names:
            owner = self._attribute(owner, name)
        return owner

    def _index(self, index: Argument) -> str:
        def part(x: Argument) -> str:
            if not isinstance(x, slice):
                return self._value(x)
            bounds = (x.start, x.stop) if x.step is None else (x.start, x.stop, x.step)
            return ":".join("" if each is None else self._value(each) for each in bounds)

        if type(index) is tuple and index:
            return ", ".join(map(part, index)) + "," * (len(index) == 1)
        return part(index)

    def _operand(self, x: Argument) -> str:
        return f"({self._value(x)})" if type(x) in (int, float) else self._value(x)

    def _value(self, x: Argument) -> str:
        if isinstance(x, Node):
            if x not in self._names:
                raise RuntimeError(f"the node {x} is used, but is not in this graph")
            return self._names[x]
        if type(x) in (bool, int, str, bytes, type(None)) or (
            type(x) is float and math.isfinite(x)
        ):
            return repr(x)
        if x is ...:
            return "..."
        if isinstance(x, tuple):
            if hasattr(x, "_fields"):
                return self._function(type(x)) + self._arguments(x, {})
            return f"({', '.join(map(self._value, x))}{',' * (len(x) == 1)})"
        if isinstance(x, list):
            return f"[{', '.join(map(self._value, x))}]"
        if isinstance(x, dict):
            items = (f"{self._value(key)}: {self._value(value)}" for key, value in x.items())
            return f"{{{', '.join(items)}}}"
        if isinstance(x, slice):
            return self._function(slice) + self._arguments((x.start, x.stop, x.step), {})
        if isinstance(x, (dtypes.dtype, layout, memory_format)):
            return self._path(self._global("torch", rushlight), str(x).split(".")[1:])
        if type(x) is float:
            return self._global(repr(x).replace("-", "minus_"), x)
        return self._global(name_of(x), x)

    def _function(self, function: object) -> str:
        if path := library_path(function):
            return self._path(self._global("torch", rushlight), path)
        return self._global(qualified_name(function).removeprefix("builtins."), function)

    def _global(self, name: str, value: object) -> str:
        if id(value) not in self._global_names:
            is_its_own = name in ("torch", "inf", "nan") or vars(builtins).get(name) is value
            if not is_its_own or name in self._namespace.taken:
                name = self._namespace.create_name(name)
            self._namespace.taken.add(name)
            self._global_names[id(value)], self.globals[name] = name, value
        return self._global_names[id(value)]


_CLASSES = type, type(rushlight.Tensor)  # the annotations that are written
