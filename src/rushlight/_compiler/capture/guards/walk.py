"""Lists the cells that a call could read, by following the names that its lines use.

What the walk does not understand, it refuses.
"""

from __future__ import annotations

import abc
import collections
import functools
import gc
import re
import sys
import types
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from rushlight._backends.arrays.generator import Generator
from rushlight._compiler import tuning
from rushlight._compiler.capture.guards import purity
from rushlight._compiler.capture.guards.cells import MISSING, Cell, Read, Test, fetch, float_bits
from rushlight._compiler.capture.guards.tracing import Names, Origin, origin_of
from rushlight._compiler.capture.refusal import Place, Refusal
from rushlight._core import devices, dtypes, layouts, marks
from rushlight._core.kinds import is_composite
from rushlight._core.naming import home_of
from rushlight._core.primitive import Primitive
from rushlight._core.tensor import Array, Tensor, storage_of
from rushlight._subclasses.interception import Builtin
from rushlight.autograd._attributes import unwrap_in_place
from rushlight.autograd._nodes import Node
from rushlight.autograd._tape import history

VALUES = (bool, int, str, bytes, complex, range, devices.device)
_ONE_OF_A_KIND = (
    type(None), type(...), type(NotImplemented), dtypes.dtype, layouts.layout,
    layouts.memory_format, Generator, Primitive, re.Pattern, np.dtype, np.ufunc,
    types.CodeType, types.GenericAlias, types.UnionType, types.MemberDescriptorType,
    types.GetSetDescriptorType, type(vars(collections.namedtuple("Named", "field"))["field"]),
)  # fmt: skip
_C_DESCRIPTORS = (
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.ClassMethodDescriptorType,
)
_METHODS = (types.FunctionType, staticmethod, classmethod)
_C_FUNCTIONS = (types.BuiltinFunctionType, types.MethodWrapperType)
# The C classes whose whole state is in these attributes, or is read as a container's contents.
_FIELDS: dict[type, tuple[str, ...]] = {
    object: (), int: (), float: (), str: (), tuple: (), list: (), dict: (), set: (), frozenset: (),
    collections.OrderedDict: (), types.SimpleNamespace: (),
    collections.deque: ("maxlen",),
    collections.defaultdict: ("default_factory",),
    functools.partial: ("func", "args", "keywords"),
    types.MethodType: ("__func__", "__self__"),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    slice: ("start", "stop", "step"),
}  # fmt: skip
_FUNCTION_FIELDS = (
    "__name__",
    "__qualname__",
    "__module__",
    "__doc__",
    "__annotations__",
    "__defaults__",
    "__kwdefaults__",
)
_CALLED_BY_THE_LIBRARY = ("forward", "backward", "vjp", "jvp", "vmap", "setup_context")


class _Widen(Exception):
    """The code can reach attributes that it does not name, so the walk must start again."""


def _array_state(array: Array) -> tuple[object, ...]:
    is_small = array.nbytes <= tuning.MAX_GUARDED_ARRAY_BYTES
    contents = array.tobytes() if is_small else object()
    return array.dtype, array.shape, array.strides, array.flags.num, contents


def _print_options(_: object) -> object:
    return np.get_printoptions()


def _abc_token(_: object) -> object:
    return abc.get_cache_token()


def _name_of(node: Node | None) -> str | None:
    return node.name() if node else None


def _is_special(name: object) -> bool:
    return isinstance(name, str) and name.startswith("__") and name.endswith("__")


def walk(function: Callable[..., object], call: tuple[object, ...], names: Names) -> Walk:
    """`call` is the arguments, the keyword arguments and then the modes."""
    is_wide = names.has_class_pattern or not purity.REFLECTIVE_NAMES.isdisjoint(names.attributes)
    try:
        return Walk(function, call, names, is_wide)
    except _Widen:
        return Walk(function, call, names, is_wide=True)


class Walk:
    def __init__(
        self, function: object, call: tuple[object, ...], names: Names, is_wide: bool
    ) -> None:
        self.cells: list[Cell] = []
        self.tensors: list[Cell] = []
        self.arrays: list[Cell] = []  # of NumPy's
        self.specs: dict[Cell, Cell] = {}  # of each tensor
        self.cell_of: dict[int, Cell] = {}  # for each mutable object, by its id
        self.classes: dict[Cell, type] = {}  # by the cell of each one's namespace
        self._names, self._is_wide = names, is_wide
        self._wanted: dict[str, Place | None] = dict.fromkeys(_CALLED_BY_THE_LIBRARY)
        self._wanted |= (names.strings if is_wide else {}) | names.attributes
        self._pending: collections.deque[Cell] = collections.deque()
        self._optimizers: list[tuple[Cell, tuple[str, ...]]] = []
        self._nodes: dict[Hashable, Cell] = {}  # where each history was first met
        self._texts: set[str] = set()  # any of which `getattr` may be given
        self._modules: list[tuple[Cell, set[str]]] = []  # trusted ones, and the names followed
        self._seen: set[int] = set()  # classes, modules and code
        for name in purity.UNGUARDABLE_NAMES & names.attributes.keys():
            raise Refusal(f"uses `{name}`", names.attributes[name])
        code = function.__code__ if isinstance(function, types.FunctionType) else None
        self._parameters = code.co_varnames[: code.co_argcount] if code else ()
        self._add_roots(function, call)
        self._drain()
        self._follow_computed_names()
        for table, live in self._optimizers:
            self._visit_settings(self.add(Read.ITEM, table, "param_groups", ".param_groups"), live)
            self._drain()
        self._require_all_code_reached()

    def add(
        self,
        read: Read,
        owner: Cell | None,
        key: object,
        label: str = "",
        place: Place | None = None,
    ) -> Cell:
        """A cell that accepts anything."""
        value = key if owner is None else fetch(read, owner.value, key)
        place = place or (owner.place if owner else None)
        self.cells.append(cell := Cell(len(self.cells), read, owner, key, value, label, place))
        if len(self.cells) > tuning.MAX_CELLS:
            raise Refusal(f"can reach too much Python data to compare, in `{cell.name}`", place)
        return cell

    def _follow(
        self,
        read: Read,
        owner: Cell | None,
        key: object,
        label: str = "",
        place: Place | None = None,
    ) -> None:
        """A cell whose value is guarded, with all that can be reached from it."""
        cell = self.add(read, owner, key, label, place)
        # Until it has been visited nothing reads through it, and its number fixes its order.
        self._pending.append(cell)

    def _pin(self, read: Read, owner: Cell, key: object) -> None:
        """A cell that must stay equal to what it is."""
        cell = self.add(read, owner, key)
        cell.require(Test.EQUAL, cell.value)

    def _follow_fields(self, cell: Cell, *names: str) -> None:
        """Those of a C object's attributes that the lines name."""
        for name in self._wanted.keys() & names:
            self._follow(Read.ATTRIBUTE, cell, name, f".{name}", self._wanted[name])

    def _drain(self) -> None:
        while self._pending:
            self._visit(self._pending.popleft())

    def _follow_computed_names(self) -> None:
        """As in `getattr(np.random, name)`."""
        for table, followed in self._modules if self._is_wide else ():  # which may grow
            self._follow_names(table, sorted(self._texts.intersection(table.value) - followed))
            self._drain()

    def _add_roots(self, function: object, call: tuple[object, ...]) -> None:
        root = self.add(Read.CALL_ITSELF, None, call)
        root.key = None
        for position, label in enumerate(
            ["args", "kwargs", *["a mode or global setting"] * (len(call) - 2)]
        ):
            self._follow(Read.TUPLE_ITEM, root, position, label)
        self._follow(Read.CONSTANT, None, function, getattr(function, "__name__", "self"))
        tables: dict[int, Cell] = {}
        for (_, name), (visit, place) in self._names.globals.items():
            for table in (visit.globals, visit.builtins):
                if id(table) not in tables:
                    tables[id(table)] = self.add(Read.CONSTANT, None, table)
                if name not in self._names.passed and table.get(name) in (getattr, hasattr):
                    self.add(Read.ITEM, tables[id(table)], name, name).require(Test.IS, table[name])
                else:
                    self._follow(Read.ITEM, tables[id(table)], name, name, place)
                if name in table:
                    break
        for name, place in self._names.imports.items():
            if name not in sys.modules:
                raise Refusal(f"imports `{name}`, which is not loaded", place)
            modules = self.add(Read.CONSTANT, None, sys.modules)
            for each in (name, name.partition(".")[0]):
                self._follow(Read.ITEM, modules, each, each, place)

    def _visit(self, cell: Cell) -> None:
        value = cell.value
        kind = type(value)
        if kind in VALUES:
            cell.require(Test.EQUAL, value)
            if kind is str:
                self._texts.add(value)
            elif kind in (complex, range):  # equal ones may differ, as in the sign of a zero
                self._pin(Read.APPLY, cell, repr)
        elif kind is np.ufunc and value.__name__.endswith("(vectorized)"):
            raise Refusal(f"calls `{cell.name}`, whose function NumPy hides", cell.place)
        elif kind is float or kind is np.float64:
            cell.require(Test.SAME_FLOAT, kind, float_bits(value))
        elif value is MISSING or kind is object or issubclass(kind, _ONE_OF_A_KIND):
            cell.require(Test.IS, value)
        elif issubclass(kind, (type, types.ModuleType, *_C_DESCRIPTORS)) or _is_fixed(value):
            cell.require(Test.IS, value)
            self._visit_fixed(cell)
        elif id(value) in self.cell_of:
            cell.require(Test.SAME_AS, detail=self.cell_of[id(value)].number)
        elif kind is tuple or kind is types.MethodType:  # made afresh all the time, and immutable
            cell.require(Test.TYPE_IS, kind)
            self._visit_object(cell)
        else:
            self.cell_of[id(value)] = cell
            cell.require(Test.DISTINCT, kind)
            if issubclass(kind, Tensor) and is_composite(value):
                self._visit_composite(cell)
            elif issubclass(kind, Tensor):
                self._visit_tensor(cell)
            elif kind is types.FunctionType:
                self._visit_function(cell)
            elif kind is np.ndarray or issubclass(kind, np.generic):
                self._visit_array(cell)
            else:
                self._visit_object(cell)

    # Things that are matched by identity

    def _visit_fixed(self, cell: Cell) -> None:
        value = cell.value
        if purity.is_reflective(value) and not self._is_wide:
            raise _Widen
        if value is np and self._names.reads_objects_whole:  # it may turn an array into text
            self._pin(Read.APPLY, cell, _print_options)
        if isinstance(value, type):
            self._visit_class(value, cell)
        elif isinstance(value, types.ModuleType):
            self._visit_module(cell)
        elif isinstance(value, _C_DESCRIPTORS):
            self._visit_class(value.__objclass__, cell)
        elif isinstance(value, _C_FUNCTIONS) and not isinstance(
            value.__self__, types.ModuleType | None
        ):
            self._follow(Read.ATTRIBUTE, cell, "__self__")
        elif not _is_ours(value) and not _is_pure_callable(value):
            raise Refusal(
                f"calls `{cell.name}`, which may have effects or hidden state", cell.place
            )
        elif _is_ours(value) and "__wrapped__" in vars(value):
            self._follow(Read.ATTRIBUTE, cell, "__wrapped__")

    def _visit_class(self, cls: type, via: Cell) -> None:
        if purity.is_written_in_c(cls) or _is_numpys(cls):
            if not purity.is_pure(cls.__module__, cls.__name__):
                raise Refusal(
                    f"uses `{cls.__module__}.{cls.__name__}`, which may have hidden state",
                    via.place,
                )
            return
        if id(cls) in self._seen:
            return
        self._seen.add(id(cls))
        if isinstance(cls, abc.ABCMeta):  # `register` changes what its instances are
            self._pin(Read.APPLY, via, _abc_token)
        (namespace,) = gc.get_referents(vars(cls))  # the dict behind the read-only proxy
        table = self.add(Read.CONSTANT, None, namespace, cls.__name__, via.place)
        self.classes[table] = cls
        if origin_of(home_of(cls)) is Origin.TRUSTED:
            self._follow_names(table, (name for name in self._wanted if name in namespace))
        else:
            is_ours = home_of(cls).startswith("rushlight.")
            is_users = not is_ours and origin_of(cls.__module__) is Origin.USER
            self._require_keys(table)
            self._follow_names(table, (
                name for name, member in namespace.items()
                if name in self._wanted
                or (isinstance(member, _METHODS) if _is_special(name)
                    else self._is_wide and is_users and name != "_abc_impl")
            ))  # fmt: skip
            order = self.add(
                Read.ATTRIBUTE, self.add(Read.CONSTANT, None, cls, cls.__name__), "__mro__"
            )
            order.require(Test.IS, order.value)
        for related in (*cls.__bases__, type(cls)):
            self._visit_class(related, via)

    def _visit_module(self, cell: Cell) -> None:
        module = cell.value
        if id(module) in self._seen:
            return
        self._seen.add(id(module))
        namespace = vars(module)
        name = namespace.get("__name__", "")  # the attribute is PyTorch's under the alias
        table, origin = (
            self.add(Read.CONSTANT, None, namespace, cell.name, cell.place),
            origin_of(name, namespace.get("__file__")),
        )
        is_pure = origin is Origin.STANDARD and name in purity.PURE_MODULES
        is_plain = origin is Origin.TRUSTED or name.startswith("rushlight.") or is_pure
        if is_plain:
            self._follow_names(table, (each for each in self._wanted if each in namespace))
            if name == "rushlight.ops" or not name.startswith("rushlight"):  # users add to `ops`
                self._modules.append((table, set(self._wanted)))
        elif self._is_wide:
            self._require_keys(table)
            self._follow_names(table, (
                each for each, value in namespace.items()
                if each in self._wanted
                or not (_is_special(each) or isinstance(value, types.ModuleType))
            ))  # fmt: skip
        else:
            self._follow_names(table, self._wanted)

    # Things that are matched by type and contents

    def _visit_function(self, cell: Cell) -> None:
        function = cell.value
        code = self.add(Read.ATTRIBUTE, cell, "__code__", ".__code__")
        code.require(Test.IS, code.value)
        self._follow_fields(cell, *_FUNCTION_FIELDS)
        has_run = id(code.value) in self._names.codes
        if has_run or vars(function):
            self._visit_attributes(cell, is_whole=False)
        if id(code.value) in marks.MADE_FOR_EACH_USE:
            self._follow_closure(cell, dict.fromkeys(code.value.co_freevars))
        if not has_run:
            return
        self._seen.add(id(code.value))
        self.add(Read.ATTRIBUTE, cell, "__globals__").require(Test.IS, function.__globals__)
        for name in ("__defaults__", "__kwdefaults__"):
            self._follow(Read.ATTRIBUTE, cell, name, f".{name}")
        self._follow_closure(cell, self._names.variables)

    def _follow_closure(self, cell: Cell, variables: Mapping[str, Place | None]) -> None:
        closure = None
        for position, name in enumerate(cell.value.__code__.co_freevars):
            if name in variables:
                closure = closure or self.add(Read.ATTRIBUTE, cell, "__closure__")
                holder = self.add(Read.TUPLE_ITEM, closure, position)
                self._follow(Read.ATTRIBUTE, holder, "cell_contents", name, variables[name])

    def _visit_tensor(self, cell: Cell) -> None:
        tensor = unwrap_in_place(cell.value)
        if tensor._array_ is None:
            raise Refusal(f"uses `{cell.name}`, a tensor without memory of its own", cell.place)
        if not tensor._spec_.numel:  # any other is known to have an array by its place in memory
            self.add(Read.ATTRIBUTE, cell, "_array_").require(Test.TYPE_IS, np.ndarray)
        storage_of(tensor)
        self.tensors.append(cell)
        self.specs[cell] = self.add(Read.ATTRIBUTE, cell, "_spec_", ".shape, strides or dtype")
        self.specs[cell].require(Test.IS, tensor._spec_)
        if tensor._view_ is None:
            self.add(Read.ATTRIBUTE, cell, "_view_", "._base").require(Test.IS, None)
            node = self.add(Read.ATTRIBUTE, cell, "_node_", ".requires_grad")
        else:
            node = self.add(Read.APPLY, cell, history, ".requires_grad")
            self._follow_fields(cell, "_base")
        if "grad_fn" in self._wanted:
            self._pin(Read.APPLY, node, _name_of)
        if node.value is None or node.value.is_leaf:
            node.require(Test.TYPE_IS, type(node.value))
        else:  # any other kind of history will do
            self.add(Read.ATTRIBUTE, node, "is_leaf").require(Test.IS, False)
        if node.value and (first := self._nodes.setdefault(node.value, node)) is not node:
            node.require(Test.SAME_AS, detail=first.number)
        if node.value is None and hasattr(tensor, "_leaf_"):
            node = self.add(Read.ATTRIBUTE, cell, "_leaf_")
        if node.value is not None:
            hooks = self.add(Read.ATTRIBUTE, node, "hooks", ".hooks")
            hooks.require(Test.TYPE_IS, type(hooks.value))
            if hooks.value is not None:
                retained = self.add(Read.ATTRIBUTE, hooks, "retained")
                retained.require(Test.TYPE_IS, type(retained.value))
                for name in ("on_gradient", "after_accumulating", "before", "after", "grad_dtype"):
                    self._follow(Read.ATTRIBUTE, hooks, name)
        self._follow(Read.ATTRIBUTE, cell, "_grad", ".grad")
        self._visit_attributes(cell, is_whole=False)
        self._visit_class(type(tensor), cell)

    def _visit_composite(self, cell: Cell) -> None:
        for name, label in (("_spec_", ".shape or dtype"), ("_kind_", ".layout")):
            fixed = self.add(Read.ATTRIBUTE, cell, name, label)
            fixed.require(Test.IS, fixed.value)
        for name in cell.value._kind_.fields:
            self._follow(Read.ATTRIBUTE, cell, name, f".{name.strip('_')}")
        self._visit_attributes(cell, is_whole=False)

    def _visit_array(self, cell: Cell) -> None:
        if cell.value.dtype.hasobject or cell.value.nbytes > tuning.MAX_GUARDED_ARRAY_BYTES:
            raise Refusal(
                f"reads the NumPy array `{cell.name}`, which is too large to compare before each "
                "call, or holds objects; make it a tensor outside the function",
                cell.place,
            )
        self.arrays += [cell] * (type(cell.value) is np.ndarray)
        self._pin(Read.APPLY, cell, _array_state)
        self._follow_fields(cell, "base")

    def _visit_object(self, cell: Cell) -> None:
        value, kind = cell.value, type(cell.value)
        if origin_of(kind.__module__) is Origin.TRUSTED and kind.__module__ in ("typing", "abc"):
            cell.require(Test.IS, value)
            return
        if kind is functools.cached_property:  # its lock is no part of what it gives
            self._follow(Read.ATTRIBUTE, cell, "func")
            self._visit_class(kind, cell)
            return
        for cls in kind.__mro__:
            if purity.is_written_in_c(cls) and cls.__module__ != "typing":
                if cls not in _FIELDS:
                    raise Refusal(
                        f"uses `{cell.name}`, a {kind.__name__} whose state cannot be compared",
                        cell.place,
                    )
                for name in _FIELDS[cls]:
                    self._follow(Read.ATTRIBUTE, cell, name)
        self._visit_contents(cell)
        is_whole = any(map(_is_untraced_class, kind.__mro__))  # no line says what it reads
        is_whole |= self._names.reads_objects_whole and isinstance(value, types.SimpleNamespace)
        if kind.__dictoffset__ and not isinstance(value, staticmethod | classmethod):
            self._visit_attributes(cell, is_whole)
        if purity.is_written_in_c(kind):
            return
        self._visit_class(kind, cell)
        for cls in kind.__mro__:
            for name, member in vars(cls).items() if "__slots__" in vars(cls) else ():
                is_read = is_whole or self._is_wide or name in self._wanted
                if is_read and isinstance(member, types.MemberDescriptorType):
                    self._follow(Read.ATTRIBUTE, cell, name, f".{name}", self._wanted.get(name))

    def _visit_contents(self, cell: Cell) -> None:
        value, is_args = cell.value, cell.owner is self.cells[0]
        for sequence, size, item in (
            (tuple, Test.TUPLE_SIZE, Read.TUPLE_ITEM),
            (list, Test.LIST_SIZE, Read.LIST_ITEM),
        ):
            if isinstance(value, sequence):
                count = sequence.__len__(value)  # type: ignore[arg-type]
                self.add(Read.OWNER, cell, None).require(size, detail=count)
                for position in range(count):
                    name = self._parameters[position : position + 1] if is_args else ()
                    self._follow(item, cell, position, name[0] if name else f"[{position}]")
        if isinstance(value, dict):
            for key in self._require_keys(cell):
                self._follow(Read.ITEM, cell, key, f"[{key!r}]" if type(key) in VALUES else "[...]")
                if type(key) not in VALUES:
                    self._follow(Read.CONSTANT, None, key, f"a key of {cell.name}", cell.place)
        for container in (collections.OrderedDict, collections.deque, set, frozenset):
            if isinstance(value, container) and (
                container is not collections.OrderedDict or len(value) > 1
            ):
                self._follow(Read.APPLY, cell, _ITEMS_OF[container])
        if isinstance(value, (int, float, str)):  # an instance of a subclass
            cell.require(Test.IS, value)

    def _visit_attributes(self, cell: Cell, is_whole: bool) -> None:
        table = self.add(Read.ATTRIBUTE, cell, "__dict__")
        keys = self._require_keys(table)
        if "__array_interface__" in keys:
            raise Refusal(f"uses `{cell.name}`, whose memory is known only by address", cell.place)
        live = getattr(type(cell.value), "_live_settings", None) if is_whole else None
        if live is not None and "param_groups" in keys:  # an optimizer
            is_whole = self._names.optimizes  # else its state may change, as between closure calls
            if "param_groups" not in self._wanted and not self._names.reads_settings:
                self._optimizers.append((table, live))
                keys = tuple(key for key in keys if key != "param_groups")
            if not is_whole and "state" not in self._wanted:
                keys = tuple(key for key in keys if key != "state")
        if not is_whole and not self._is_wide:
            # A call of `optimizer.step()` cannot be a use of the count in `trainer.step`.
            data, values = self._names.data, table.value
            keys = tuple(
                k for k in keys if k in data or (k in self._wanted and callable(values[k]))
            )
        self._follow_names(table, keys)

    def _visit_settings(self, groups: Cell, live: tuple[str, ...]) -> None:
        """An optimizer's groups, last of all. Live settings that no traced line sees may change."""
        tables = groups.value
        is_private = type(tables) is list and all(
            type(each) is dict and id(each) not in self.cell_of for each in tables
        )
        if not is_private or id(tables) in self.cell_of:
            self._pending.append(groups)
            return
        groups.require(Test.DISTINCT, list)
        self.add(Read.OWNER, groups, None).require(Test.LIST_SIZE, detail=len(tables))
        for position in range(len(tables)):
            group = self.cell_of[id(tables[position])] = self.add(
                Read.LIST_ITEM, groups, position, f"[{position}]"
            )
            group.require(Test.DISTINCT, dict)
            for key in self._require_keys(group):
                setting = self.add(Read.ITEM, group, key, f"[{key!r}]")
                parts = [setting]
                if key in live and type(setting.value) is tuple:
                    setting.require(Test.TYPE_IS, tuple)
                    self.add(Read.OWNER, setting, None).require(
                        Test.TUPLE_SIZE, detail=len(setting.value)
                    )
                    parts = [
                        self.add(Read.TUPLE_ITEM, setting, at) for at in range(len(setting.value))
                    ]
                for part in parts:
                    if key in live and isinstance(part.value, (int, float)):
                        part.require(Test.LIVE, type(part.value), part.value == 0)
                    else:
                        self._pending.append(part)

    def _require_keys(self, table: Cell) -> tuple[Any, ...]:
        keys = tuple(dict.keys(table.value))
        by_value = all(type(key) in (str, int) for key in keys)
        self.add(Read.OWNER, table, None).require(Test.KEYS, keys, by_value)
        return keys

    def _follow_names(self, table: Cell, names: Iterable[str]) -> None:
        for name in list(names):
            self._follow(Read.ITEM, table, name, f".{name}", self._wanted.get(name))

    def _require_all_code_reached(self) -> None:
        """Refuse a function that ran but was never met, since no cell covers its state."""
        codes = self._names.codes
        nested = {id(each) for code in codes.values() for each in code.co_consts}
        for number, code in codes.items():
            if number not in self._seen and number not in nested:
                place = code.co_filename, code.co_firstlineno
                raise Refusal(
                    f"runs `{code.co_qualname}`, which none of its variables lead to", place
                )


_ITEMS_OF: dict[type, Callable[[Any], tuple[object, ...]]] = {
    container: lambda value, iterate=container.__iter__: tuple(iterate(value))  # type: ignore[misc]
    for container in (collections.OrderedDict, collections.deque, set, frozenset)
}


def _module_of(value: object) -> object:
    if isinstance(value, type):
        return home_of(value)
    if isinstance(value, Builtin):
        value = value.__call__
    if isinstance(value, types.FunctionType):  # `wraps` overwrites `__module__`
        return value.__globals__.get("__name__")
    return getattr(value, "__module__", None)


def _is_ours(value: object) -> bool:
    module = str(_module_of(value))
    return module.startswith("rushlight") and origin_of(module) is Origin.TRUSTED


def _is_numpys(cls: type) -> bool:
    return cls.__module__.partition(".")[0] == "numpy"


def _is_untraced_class(cls: type) -> bool:
    module = _module_of(cls)
    return origin_of(module) is Origin.TRUSTED and module not in ("abc", "typing")


def _is_fixed(value: object) -> bool:
    """Whether it is an untraced function that is matched by identity."""
    if isinstance(value, types.FunctionType):
        if id(value.__code__) in marks.MADE_FOR_EACH_USE:
            return False
        return origin_of(_module_of(value), value.__globals__.get("__file__")) is Origin.TRUSTED
    return isinstance(value, (*_C_FUNCTIONS, Builtin)) or type(value) is type(np.sum)


def _is_pure_callable(value: Any) -> bool:
    module = _module_of(value) or getattr(getattr(value, "__self__", None), "__name__", "builtins")
    return module == "abc" or purity.is_pure(module, value.__name__)
