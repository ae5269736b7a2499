"""The classes and functions that an archive's source defines."""

from __future__ import annotations

import ast
import collections
import contextlib
import enum
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rushlight.jit._archive import sizes, syntax
from rushlight.jit._archive.objects import Archived, ArchivedModule, HookedModule
from rushlight.jit._archive.translation import Translator
from rushlight.jit._script import _rebuild_program

_HOOKS = ("__forward_pre_hooks__", "__forward_hooks__")
_LISTS = ("__parameters__", "__buffers__", *_HOOKS)
_OF_BUILTIN_TYPES = ("name", "value", "tolist")  # the attributes of enums and tensors
# Python's own pickling saves every attribute, so these two serve only to read the archive.
_STATE_METHODS = ("__getstate__", "__setstate__")


@dataclass
class Declaration:
    """A `class` statement, taken apart."""

    path: str
    base: str
    fields: list[str] = field(default_factory=list)
    lists: dict[str, list[str]] = field(default_factory=lambda: {name: [] for name in _LISTS})
    constants: dict[str, ast.expr] = field(default_factory=dict)
    methods: list[ast.FunctionDef] = field(default_factory=list)
    state_methods: dict[str, Callable[..., object]] = field(default_factory=dict)


def _declaration(node: ast.ClassDef, path: str) -> Declaration:
    base = ", ".join(map(syntax.dotted, node.bases))
    is_known = base in ("", "Enum", "Interface", "Module", "ModuleInterface", "NamedTuple")
    if not is_known or node.keywords or node.decorator_list:
        raise syntax.unreadable(path, node, "a kind of class")
    found = Declaration(path, base)
    for statement in node.body:
        match statement:
            case ast.FunctionDef():
                found.methods.append(statement)
            case ast.AnnAssign(ast.Name(name), _, None):
                found.fields.append(name)
            case ast.Assign([ast.Subscript(ast.Name("__annotations__"), ast.Constant(str(name)))]):
                found.fields.append(name)
            case ast.Assign([ast.Name(name)], ast.List(names)) if name in _LISTS:
                found.lists[name] = [str(ast.literal_eval(each)) for each in names]
            case ast.Pass() | ast.Assign([ast.Name("__annotations__")]):
                pass
            case ast.AnnAssign(ast.Name(name), _, ast.expr() as value) | ast.Assign(
                [ast.Name(name)], value
            ):
                found.constants[name] = value
            case _:
                raise syntax.unreadable(path, statement)
    return found


@contextlib.contextmanager
def _explained(path: str) -> Iterator[None]:
    """Source that is damaged can fail in any way, which all become one type of error."""
    try:
        yield
    except NotImplementedError:
        raise
    except Exception as error:
        raise RuntimeError(
            f"cannot read {path} of the TorchScript archive: {error!r:.300}"
        ) from error


class Program:
    """Made in two steps, since constants may be of its classes, and its functions use constants."""

    def __init__(self, sources: Mapping[str, str], version: int) -> None:
        self._sources, self._version = sources, version
        self.classes: dict[str, Any] = {}
        self.declarations: dict[type, Declaration] = {}
        self._functions: dict[str, tuple[ast.FunctionDef, str]] = {}
        self._constants: Sequence[object] = ()
        for path, source in sources.items():
            statements = syntax.parse(source, path)
            with _explained(path):
                for statement in statements:
                    self._declare(statement, path)

    def _declare(self, statement: ast.stmt, path: str) -> None:
        module = path.removeprefix("code/").removesuffix(".py").replace("/", ".")
        match statement:
            case ast.FunctionDef(name):
                self._functions[f"{module}.{name}"] = statement, path
            case ast.ClassDef(name):
                declared = _declaration(statement, path)
                cls = self.classes[f"{module}.{name}"] = _new_class(name, declared)
                cls.__module__, cls._program = module, lambda: self
                self.declarations[cls] = declared
            case ast.Assign([ast.Name("op_version_set")]):
                pass
            case _:
                raise syntax.unreadable(path, statement)

    def define(self, constants: Sequence[object]) -> None:
        """Translate the functions, and give the classes their methods."""
        self._constants = constants
        scope: dict[str, object] = {"__name__": "__torch__", "__builtins__": {}, **self.classes}
        scope.update({f"CONSTANTS.c{at}": value for at, value in enumerate(constants)})
        members = set(_OF_BUILTIN_TYPES)
        for declared in self.declarations.values():
            members.update(declared.fields, declared.constants, (m.name for m in declared.methods))
        if any("NumToTensor" in source for source in self._sources.values()):
            for declared in self.declarations.values():
                with _explained(declared.path):
                    for method in declared.methods:
                        sizes.keep_as_numbers(method, scope)
        translator = Translator(scope, self._functions, members, self._version)
        for name, (node, path) in self._functions.items():
            with _explained(path):
                scope[name] = translator.function(node, path, is_method=False)
        for cls, declared in self.declarations.items():
            with _explained(declared.path):
                _fill(cls, declared, translator)
        self._functions.clear()

    def instance(self, name: str, *values: object) -> object:
        """A named tuple or a member of an enum; or an object that has yet to get its state."""
        cls = self.classes[name]
        return cls(*values) if issubclass(cls, (tuple, enum.Enum)) else object.__new__(cls)

    def __reduce__(self) -> tuple[object, ...]:
        return _rebuild_program, (self._sources, self._version), {"constants": self._constants}

    def __setstate__(self, state: Mapping[str, Sequence[object]]) -> None:
        self.define(state["constants"])

    def __deepcopy__(self, memo: object) -> Program:
        return self


def _new_class(name: str, declared: Declaration) -> Any:
    if declared.base == "Enum":
        members = {key: ast.literal_eval(value) for key, value in declared.constants.items()}
        return enum.Enum(name, {**members, "__reduce_ex__": Archived.__reduce_ex__})
    if declared.base == "NamedTuple":
        fields = collections.namedtuple(name, [*declared.fields, *declared.constants])  # type: ignore[misc]
        return type(name, (Archived, fields), {"__slots__": ()})
    module = HookedModule if any(declared.lists[kind] for kind in _HOOKS) else ArchivedModule
    return type(name, (module if declared.base == "Module" else Archived,), {})


def _fill(cls: type, declared: Declaration, translator: Translator) -> None:
    if not issubclass(cls, (tuple, enum.Enum)):
        for name, value in declared.constants.items():
            setattr(cls, name, translator.value(value, declared.path))
    for node in declared.methods:
        method = translator.function(node, declared.path, is_method=True)
        method.__qualname__ = f"{cls.__name__}.{node.name}"
        if node.name in _STATE_METHODS:
            declared.state_methods[node.name] = method
        else:
            setattr(cls, node.name, method)
    if issubclass(cls, HookedModule):
        cls._before, cls._after = (
            [vars(cls)[name] for name in declared.lists[kind]] for kind in _HOOKS
        )
    declared.methods.clear()
