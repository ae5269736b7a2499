"""Python source that builds the program's objects again, on PyTorch.

What can be imported from a package is imported. Definitions in scripts, in tests and inside
functions are copied, with the names that they use.
"""

from __future__ import annotations

import ast
import contextlib
import copy
import copyreg
import dis
import inspect
import keyword
import math
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from rushlight._backends.arrays.generator import Generator
from rushlight._core import devices, dtypes
from rushlight._core.kinds import values_of
from rushlight._core.tensor import Array, Tensor, is_plain_class
from rushlight._tools.check.locations import is_user_file
from rushlight._tools.check.syntax import parsed
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

_MOST_INLINE, _MOST_LINES = 32, 600  # elements of an array, and statements
_TEST = re.compile(r"(^|\.)(tests?|test_\w*|\w*_test|conftest)(\.|$)")
_REGISTERS = re.compile(r"custom_op|\.register_|\.impl\b").search  # with an operator
_MODULE_TABLES = ("_parameters", "_buffers", "_modules")


class Source:
    """`lines` build what `expression` is asked for. `moved` is written as the name `device`."""

    def __init__(self, moved: devices.device | None = None) -> None:
        self.lines: list[str] = []
        self.imports: set[str] = set()
        self.arrays: dict[str, Array] = {}  # too large to be written out
        self._moved, self._names = moved, dict[int, tuple[str, object]]()
        self._bound: dict[str, object] = {}

    def expression(self, value: Any, hint: object = "") -> str:
        if id(value) in self._names:
            return self._names[id(value)][0]
        if len(self.lines) > _MOST_LINES:
            raise ValueError("too much state")
        cls = type(value)
        if cls in (tuple, list, set, frozenset):
            items = [self.expression(each, hint) for each in value]
            if cls is tuple:
                return f"({', '.join(items)}{',' * (len(items) == 1)})"
            return (
                f"[{', '.join(items)}]" if cls is list else f"{cls.__name__}([{', '.join(items)}])"
            )
        if cls is dict:
            pairs = (f"{self.expression(k)}: {self.expression(x, k)}" for k, x in value.items())
            return f"{{{', '.join(pairs)}}}"
        return self._literal(value) or self._reference(value) or self._built(value, hint)

    def _literal(self, value: Any) -> str:
        if isinstance(value, (devices.device, str)) and str(value) == str(self._moved) != "None":
            return "device" if isinstance(value, devices.device) else "str(device)"
        if isinstance(value, devices.device):
            return 'torch.device("cpu")'
        if type(value) is float and not math.isfinite(value):
            return f"float({str(value)!r})"
        if type(value) in (type(None), type(...), bool, int, float, complex, str, bytes, range):
            return repr(value)
        if isinstance(value, dtypes.dtype):
            return str(value)
        if isinstance(value, np.generic):
            return f"np.{value.dtype.type.__name__}({self.expression(value.item())})"
        return "torch.Generator().manual_seed(0)" if isinstance(value, Generator) else ""

    def _reference(self, value: Any) -> str:
        """For what has a name in a package."""
        if isinstance(value, MethodType):
            return f"{self.expression(value.__self__)}.{value.__name__}"
        is_module = isinstance(value, ModuleType)
        home = value.__name__ if is_module else getattr(value, "__module__", None)
        path = [] if is_module else str(getattr(value, "__qualname__", "<")).split(".")
        found = module = sys.modules.get(home) if isinstance(home, str) else None
        for name in path:
            found = getattr(found, name, None)
        if found is not value or module is None or not (is_module or _is_importable(module)):
            return ""
        home = str(home)
        while path and re.match(r"(rushlight|torch)\.(_|.*\._|nn\.modules)", home):
            parent = home.rpartition(".")[0]  # PyTorch's internal modules are not the same
            if getattr(sys.modules[parent], path[0], None) is not getattr(module, path[0]):
                break
            home = parent
        home = re.sub(r"^rushlight\b", "torch", home)
        if home == "builtins" and path:
            return ".".join(path)
        if path and home.partition(".")[0] not in ("torch", "numpy"):
            # A package may give a submodule's name to a function, so a dotted path would fail.
            top = getattr(module, path[0])
            if id(top) not in self._names:
                name = (
                    path[0]
                    if self._bound.get(path[0], top) is top
                    else f"{path[0]}_{len(self._names)}"
                )
                self._bound[name], self._names[id(top)] = top, (name, top)
                self.lines.append(
                    f"from {home} import {path[0]}" + f" as {name}" * (name != path[0])
                )
            return ".".join([self._names[id(top)][0], *path[1:]])
        self.imports.add(home)
        return ".".join([home, *path])

    def _named(self, value: object, hint: object, text: str) -> str:
        stem = (
            hint if isinstance(hint, str) and hint.isidentifier() and hint.strip("_") else "value"
        )
        name = f"{stem.strip('_')}_{len(self._names)}"
        self._names[id(value)] = name, value
        self.lines.append(f"{name} = {text}")
        return name

    def _built(self, value: Any, hint: object) -> str:
        if isinstance(value, Tensor):
            name = self._named(value, hint, self._tensor(value))
            self._fill(name, {} if is_plain_class(type(value)) else vars(value))
            return name
        if type(value) is np.ndarray and value.dtype.kind in "biufc":
            return self._named(
                value, hint, f"np.array({self._values(value)}, {value.dtype.name!r})"
            )
        if isinstance(value, (type, FunctionType)):
            return self._copied(value)
        if isinstance(value, Module):
            return self._module(value, hint)
        return self._reduced(value, hint)

    def _values(self, array: Array) -> str:
        if 0 < array.size <= _MOST_INLINE:
            return self.expression(array.tolist())
        self.arrays[name := f"a{len(self.arrays)}"] = array.copy()
        return f"data[{name!r}]"

    def _tensor(self, tensor: Tensor) -> str:
        array = values_of(tensor, "check")
        array = array if array.dtype.kind in "biufc" else array.astype(np.float32)
        options = f"dtype={tensor.dtype}" + ", device=device" * (tensor.device is self._moved)
        text = f"torch.tensor({self._values(array)}, {options})"
        if type(tensor) is Parameter:
            return f"torch.nn.Parameter({text}{'' if tensor.requires_grad else ', False'})"
        if not is_plain_class(type(tensor)):
            text += f".as_subclass({self.expression(type(tensor))})"
        return text + ".requires_grad_()" * tensor.requires_grad

    def _fill(self, name: str, fields: dict[str, Any]) -> None:
        if fields:
            self.lines.append(f"vars({name}).update({self.expression(dict(fields))})")

    def _module(self, module: Module, hint: object) -> str:
        cls, blank = self.expression(type(module)), vars(Module())
        name = self._named(module, hint or "module", f"object.__new__({cls})")
        self.lines.append(f"torch.nn.Module.__init__({name})")
        for table in _MODULE_TABLES:
            if entries := dict(getattr(module, table)):
                self.lines.append(f"{name}.{table}.update({self.expression(entries)})")
        own = {k: x for k, x in vars(module).items() if k not in blank and not hasattr(Module, k)}
        self._fill(name, own | ({} if module.training else {"training": False}))
        return name

    def _reduced(self, value: Any, hint: object) -> str:
        """By the protocol of `pickle`."""
        parts: list[Any] = [*value.__reduce_ex__(4), None, None, None]
        make, args, state, items, pairs = parts[:5]
        if make is copyreg.__newobj__:  # type: ignore[attr-defined]
            start = f"{self.expression(args[0])}.__new__"
        else:
            start = self.expression(make)
        name = self._named(value, hint, f"{start}({', '.join(map(self.expression, args))})")
        if state is not None and hasattr(value, "__setstate__"):
            self.lines.append(f"{name}.__setstate__({self.expression(state)})")
        elif state is not None:
            fields, slots = state if isinstance(state, tuple) else (state, {})
            self._fill(name, fields)
            for key, each in slots.items():
                self.lines.append(f"setattr({name}, {key!r}, {self.expression(each, key)})")
        for method, contents in (("extend", list(items or ())), ("update", dict(pairs or ()))):
            if contents:
                self.lines.append(f"{name}.{method}({self.expression(contents)})")
        return name

    def _copied(self, value: Any) -> str:
        text, scope = _text_of(value), _scope_of(value)
        at_once, later = _names_in(compile(text.replace("nonlocal ", "global "), "", "exec"))
        self._bind(at_once, scope)
        if id(value) in self._names:  # one of those needed it
            return self._names[id(value)][0]
        if value.__name__ == "<lambda>":
            name = self._named(value, "function", text)
        else:
            name = value.__name__
            self._claim(name, value)
            self._names[id(value)] = name, value
            self.lines += ["", re.sub(r"(?m)^(\s*)global ", r"\1nonlocal ", text.rstrip()), ""]
        self._bind(later, scope)
        return name

    def _claim(self, name: str, value: object) -> bool:
        is_new = name not in self._bound
        if self._bound.setdefault(name, value) is not value or keyword.iskeyword(name):
            raise ValueError(f"two things are called {name}")
        return is_new

    def _bind(self, names: Iterable[str], scope: dict[str, Any]) -> None:
        for name in names:
            statement = _import_of(scope.get("__file__", ""), name)
            if name.startswith("__") or not (name in scope or statement):
                continue
            if not self._claim(name, scope.get(name)):
                continue
            # The file's own import knows PyTorch's place for a name.
            if name not in scope or statement.startswith("from torch"):
                self.lines.append(statement)
            else:
                del self._bound[name]  # so that it can be imported or defined by this name
                text = self.expression(scope[name], name)
                self._bound[name] = scope[name]
                if text != name and (name, text) != ("np", "numpy"):
                    self.lines.append(f"{name} = {text}")


def _is_importable(module: ModuleType) -> bool:
    if not is_user_file(file := getattr(module, "__file__", None) or "<frozen"):
        return module.__name__ != "__main__"
    is_packaged = bool(module.__package__) or "-packages" in file
    return is_packaged and module.__name__ != "__main__" and not _TEST.search(module.__name__)


def _import_of(file: str, name: str) -> str:
    for node in ast.walk(parsed(file)):
        if isinstance(node, ast.ImportFrom) and not node.level:
            for each in node.names:
                if (each.asname or each.name) == name:
                    return ast.unparse(ast.ImportFrom(node.module, [each], 0))
    return ""


def _functions_of(value: Any) -> Iterator[FunctionType]:
    for each in vars(value).values() if isinstance(value, type) else [value]:
        each = inspect.unwrap(getattr(each, "fget", each))
        if isinstance(each, FunctionType) and is_user_file(each.__code__.co_filename):
            yield each


def _text_of(value: Any) -> str:
    if "source" in vars(value) and isinstance(value, FunctionType):
        return vars(value)["source"]
    if (function := next(_functions_of(value), None)) is None:
        return textwrap.dedent(inspect.getsource(value))
    code, is_class = function.__code__, isinstance(value, type)
    found = [
        node
        for node in ast.walk(parsed(code.co_filename))
        if isinstance(node, ast.ClassDef if is_class else (ast.FunctionDef, ast.Lambda))
        and getattr(node, "name", "<lambda>") == value.__name__
        and (start := min(x.lineno for x in (node, *getattr(node, "decorator_list", ()))))
        and (
            start <= code.co_firstlineno <= (node.end_lineno or 0)
            if is_class
            else start == code.co_firstlineno
        )
    ]
    if len(found) != 1:
        raise ValueError(f"no single definition of {value.__name__}")
    node = copy.copy(found[0])
    if isinstance(node, ast.FunctionDef):
        node.decorator_list = [x for x in node.decorator_list if not _REGISTERS(ast.unparse(x))]
    return ast.unparse(node)


def _scope_of(value: Any) -> dict[str, Any]:
    """What the names in its definition stand for."""
    scope = dict(vars(sys.modules[value.__module__])) if value.__module__ in sys.modules else {}
    functions = list(_functions_of(value))
    scope |= functions[0].__globals__ if functions else {}
    scope |= {base.__name__: base for base in getattr(value, "__bases__", ())}
    for each in functions:
        for name, cell in zip(each.__code__.co_freevars, each.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # it is empty
                scope[name] = cell.cell_contents
    return scope


def _names_in(code: CodeType) -> tuple[list[str], list[str]]:
    """The global names that a definition needs at once, and those that it needs when called."""
    loads = [(each.opname, each.argval) for each in dis.get_instructions(code)]
    at_once = [name for op, name in loads if op == "LOAD_NAME"]
    later = [name for op, name in loads if op in ("LOAD_GLOBAL", "STORE_GLOBAL")]
    for inner in (each for each in code.co_consts if isinstance(each, CodeType)):
        first, second = _names_in(inner)
        at_once, later = at_once + first, later + second
    return at_once, later
