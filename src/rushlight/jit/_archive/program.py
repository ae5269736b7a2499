"""The classes and functions that an archive's source defines."""

from __future__ import annotations

import ast
import collections
import contextlib
import enum
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from rushlight.jit import _calling
from rushlight.jit._archive import syntax
from rushlight.jit._archive.translation import Translator
from rushlight.jit._script import RecursiveScriptModule, _rebuild_program

_LISTS = ("__parameters__", "__buffers__", "__forward_hooks__", "__forward_pre_hooks__")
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


class Archived:
    """An object whose class an archive defines. Its pickle carries the source."""

    __slots__ = ()
    _program: ClassVar[Program]
    _declaration: ClassVar[Declaration]

    def __reduce_ex__(self, protocol: object) -> tuple[object, ...]:
        make, name = self._program.instance, f"{type(self).__module__}.{type(self).__name__}"
        if isinstance(self, enum.Enum):
            return make, (name, self.value)
        if isinstance(self, tuple):
            return make, (name, *self)
        return make, (name,), self.__getstate__()


class ArchivedModule(Archived, RecursiveScriptModule):
    """A module of an archive."""

    __call__ = _calling.call


def _call_with_saved_hooks(self: ArchivedModule, *args: Any, **kwargs: Any) -> object:
    """Runs the hooks that were scripted with a module. Its parent's source calls them by itself."""
    lists = self._declaration.lists
    for name in lists["__forward_pre_hooks__"]:
        if (given := getattr(self, name)(args)) is not None:
            args = given if isinstance(given, tuple) else (given,)
    output = _calling.call(self, *args, **kwargs)
    for name in lists["__forward_hooks__"]:
        if (given := getattr(self, name)(args, output)) is not None:
            output = given
    return output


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
                cls.__module__, cls._program, cls._declaration = module, self, declared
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
        for cls in self.classes.values():
            declared = cls._declaration
            members.update(declared.fields, declared.constants, (m.name for m in declared.methods))
        translator = Translator(scope, self._functions, members, self._version)
        for name, (node, path) in self._functions.items():
            with _explained(path):
                scope[name] = translator.function(node, path, is_method=False)
        for cls in self.classes.values():
            with _explained(cls._declaration.path):
                _fill(cls, cls._declaration, translator)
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
        cls: Any = enum.Enum(name, members)  # type: ignore[misc]
        cls.__reduce_ex__ = Archived.__reduce_ex__
        return cls
    if declared.base == "NamedTuple":
        fields = collections.namedtuple(name, [*declared.fields, *declared.constants])  # type: ignore[misc]
        return type(name, (Archived, fields), {"__slots__": ()})
    return type(name, (ArchivedModule if declared.base == "Module" else Archived,), {})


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
    if declared.lists["__forward_hooks__"] or declared.lists["__forward_pre_hooks__"]:
        cls.__call__ = _call_with_saved_hooks  # type: ignore[method-assign,assignment]
    declared.methods.clear()
