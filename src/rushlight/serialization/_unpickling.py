"""Unpicklers: one that maps PyTorch's names, one held to the allow-list, and one that only looks.

They extend the unpickler that is written in Python, since only there can a step be checked.
"""

from __future__ import annotations

import _compat_pickle
import collections
import pickle
import struct
from collections.abc import Callable
from pickle import UnpicklingError
from typing import Any, ClassVar

from rushlight._backends.arrays.generator import Generator
from rushlight._tensor import Tensor
from rushlight.serialization import _names
from rushlight.serialization._allow_list import AllowList
from rushlight.serialization._rebuilding import with_state

_PythonUnpickler: Any = pickle._Unpickler
_VERSION_CLASS = ("torch.torch_version", "TorchVersion")
_DICTS = (dict, collections.OrderedDict, collections.Counter)


class _Dispatch(dict[int, Callable[..., None]]):
    def __missing__(self, opcode: int) -> Any:
        raise UnpicklingError(f"the pickle is damaged: {opcode:#04x} is no instruction in it")


def dispatch_table(inherited: dict[int, Any], **changed: Callable[..., None]) -> _Dispatch:
    return _Dispatch(
        {**inherited, **{getattr(pickle, op)[0]: handler for op, handler in changed.items()}}
    )


def modern_name(module: str, name: str) -> tuple[str, str]:
    """The Python 3 name of a global. The older protocols use Python 2's."""
    if (module, name) in _compat_pickle.NAME_MAPPING:
        return _compat_pickle.NAME_MAPPING[module, name]
    return _compat_pickle.IMPORT_MAPPING.get(module, module), name


class _Version(str):
    """Stands for the class of `torch.__version__`, and gives plain strings."""

    def __new__(cls, text: str) -> Any:
        return str.__str__(text)


class Unpickler(_PythonUnpickler):  # type: ignore[misc]
    """Runs whatever the file says."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == _VERSION_CLASS:
            return _Version
        if module.partition(".")[0] == "torch":
            return _names.find(module, name)
        return super().find_class(module, name)

    def load_reduce(self) -> None:
        function, arguments = self.stack[-2:]
        if _names.is_result_type(function):  # PyTorch's take their fields as one tuple
            self.stack[-1] = arguments[0]
        _PythonUnpickler.load_reduce(self)

    def load_build(self) -> None:
        target, state = self.stack[-2:]
        if isinstance(target, Generator) and isinstance(state, tuple):
            target.set_state(self.stack.pop()[-1].cpu())
        elif isinstance(target, Tensor):
            with_state(target, self.stack.pop())
        else:
            _PythonUnpickler.load_build(self)

    def load_bytearray8(self) -> None:
        # The inherited step fills as much memory as the file asks for, before it reads any.
        (length,) = struct.unpack("<Q", self.read(8))
        self.append(bytearray(self.read(length)))

    dispatch: ClassVar[_Dispatch] = dispatch_table(
        _PythonUnpickler.dispatch, REDUCE=load_reduce, BUILD=load_build, BYTEARRAY8=load_bytearray8
    )


def _checked(
    opcode: bytes, check: Callable[[WeightsOnlyUnpickler], None]
) -> Callable[[WeightsOnlyUnpickler], None]:
    inherited = Unpickler.dispatch[opcode[0]]

    def handler(self: WeightsOnlyUnpickler) -> None:
        check(self)
        inherited(self)

    return handler


def _calling(opcode: bytes, depth: int) -> Callable[[WeightsOnlyUnpickler], None]:
    def check(self: WeightsOnlyUnpickler) -> None:
        if self.stack[-depth] is not _Version:
            self.allowed.require_call(self.stack[-depth], self.stack[1 - depth])

    return _checked(opcode, check)


def _changing(opcode: bytes, depth: int, *types: type) -> Callable[[WeightsOnlyUnpickler], None]:
    """A handler that checks the object it changes: `depth` down the stack, or 0 for the mark's."""

    def check(self: WeightsOnlyUnpickler) -> None:
        self.allowed.require_mutable(self.stack[-depth] if depth else self.metastack[-1][-1], types)

    return _checked(opcode, check)


class WeightsOnlyUnpickler(Unpickler):
    """Names, calls and changes only what the allow-list has."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.allowed = AllowList()

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == _VERSION_CLASS:
            return _Version
        module, name = modern_name(module, name)
        found = self.allowed.find(module, name)
        if found is None:
            raise UnpicklingError(
                f"the checkpoint uses {module}.{name}, which is not on the allow-list. If you "
                f"trust the file, pass {name} to serialization.add_safe_globals(), or load with "
                "weights_only=False, which lets the file run any code"
            )
        return found

    def _instantiate(self, cls: Any, arguments: Any) -> None:
        self.allowed.require_call(cls, tuple(arguments))
        super()._instantiate(cls, arguments)

    def get_extension(self, code: int) -> None:
        raise UnpicklingError("the checkpoint uses pickle's extension codes, which are not allowed")

    dispatch: ClassVar[_Dispatch] = dispatch_table(
        Unpickler.dispatch,
        REDUCE=_calling(pickle.REDUCE, 2),
        NEWOBJ=_calling(pickle.NEWOBJ, 2),
        NEWOBJ_EX=_calling(pickle.NEWOBJ_EX, 3),
        BUILD=_changing(pickle.BUILD, 2, collections.OrderedDict, collections.Counter),
        SETITEM=_changing(pickle.SETITEM, 3, *_DICTS),
        SETITEMS=_changing(pickle.SETITEMS, 0, *_DICTS),
        APPEND=_changing(pickle.APPEND, 2, list),
        APPENDS=_changing(pickle.APPENDS, 0, list),
        ADDITEMS=_changing(pickle.ADDITEMS, 0, set),
    )


class Stub:
    """Stands for any object, and accepts whatever a pickle does to it."""

    global_name: tuple[str, str]

    def _ignore(self, *args: Any, **kwargs: Any) -> None:
        return None

    def __call__(self, *args: Any, **kwargs: Any) -> Stub:
        return self

    __init__ = __setstate__ = __setitem__ = append = extend = add = _ignore


class ScanningUnpickler(Unpickler):
    """Runs nothing, and notes the globals and the storages that a pickle names."""

    def __init__(self, file: Any) -> None:
        super().__init__(file, encoding="latin-1")
        self.globals: set[tuple[str, str]] = set()
        self.references: list[Any] = []

    def find_class(self, module: str, name: str) -> Any:
        self.globals.add(modern_name(module, name))
        return type("Stub", (Stub,), {"global_name": (module, name)})

    def persistent_load(self, reference: Any) -> Any:
        self.references.append(reference)
        return reference[1] if reference[0] == "module" else Stub()

    get_extension = WeightsOnlyUnpickler.get_extension


def load_checked(unpickler: Unpickler) -> Any:
    """Load one pickle. An untrusted one can fail in any way, which all become one type of error."""
    try:
        return unpickler.load()
    except (UnpicklingError, RuntimeError, OSError):
        raise
    except EOFError:
        raise EOFError("the checkpoint is cut short: its pickle has no end") from None
    except Exception as error:
        raise UnpicklingError(f"the checkpoint's pickle cannot be read: {error!r}") from error
