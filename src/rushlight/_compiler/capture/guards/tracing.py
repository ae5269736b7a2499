"""Finds the lines that a call runs outside the library, and the names that those lines use."""

from __future__ import annotations

import contextlib
import dis
import enum
import functools
import gc
import importlib.machinery
import importlib.util
import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

from rushlight._compiler.capture.refusal import Place
from rushlight._core import marks
from rushlight._core.warn import PACKAGE_FOLDER

__calls__ = marks.Calls.FOR_THE_USER  # the function that it is given may be a public one

_GLOBAL_ACCESS = {"LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME", "LOAD_LOOKUP"}
_LOAD = "LOAD_(?:FAST|FAST_BORROW|DEREF|GLOBAL|CONST|SMALL_INT) (?:LOAD_ATTR )*"
_SPELLED_OUT = re.compile(f"(LOAD_GLOBAL {_LOAD})LOAD_CONST ({_LOAD})?(?=CALL )")
_CONSTANTS = {"LOAD_CONST", "LOAD_SMALL_INT"}
_COMPARING = {"index", "count", "remove", "eq", "ne", "contains", "indexOf", "countOf"}
_FILLERS = {"EXTENDED_ARG", "PRECALL"}
_TRUSTED_PACKAGES = {
    "rushlight",
    "numpy",
    "scipy",
    "opt_einsum",
    "ml_dtypes",
    "abc",
    "typing",
    "importlib",
}
_STANDARD_FOLDER = os.path.dirname(dis.__file__) + os.sep
# What a line reads is found in its bytecode, which each version of Python changes.
CHECKED_VERSIONS = "cpython-311", "cpython-312", "cpython-313", "cpython-314"
VERSION = f"{sys.implementation.cache_tag}{'t' * ('t' in getattr(sys, 'abiflags', ''))}"
_CLOSURE_ACCESS = {"LOAD_DEREF", *(dis.opname[each] for each in dis.hasfree)}
_IMPORT = sys.modules["_frozen_importlib"]._find_and_load.__code__
_TRUSTED = marks.Tracing.TRUSTED  # asked for at every call, and members are slow to look up


class Origin(enum.Enum):
    USER = enum.auto()  # traced, as is the library's code that is marked `LIKE_USER_CODE`
    STANDARD = enum.auto()  # traced when traced code calls it
    TRUSTED = enum.auto()  # never traced: it keeps no state that the walk cannot see


@functools.cache
def _origin(module: str, file: str | None) -> Origin:
    package = module.partition(".")[0]
    is_standard = package in sys.stdlib_module_names or package.startswith("namedtuple_")
    if is_standard and file is not None and not _is_in_the_standard_library(file):
        return Origin.USER  # a module of the user's, such as `wave` or `profile`
    is_traced = marks.tracing_of(module) is marks.Tracing.LIKE_USER_CODE
    if package in _TRUSTED_PACKAGES and not is_traced:
        return Origin.TRUSTED
    return Origin.STANDARD if is_standard else Origin.USER


def _is_in_the_standard_library(file: str) -> bool:
    is_extension = file.endswith(tuple(importlib.machinery.EXTENSION_SUFFIXES))
    return is_extension or (
        file.startswith(_STANDARD_FOLDER) and "-packages" not in file[len(_STANDARD_FOLDER) :]
    )


def _is_trusted_package(module: str) -> bool:
    return module.partition(".")[0] in _TRUSTED_PACKAGES


def origin_of(module: object, file: object = None) -> Origin:
    """Of a module's name and its file, which by default is that of the module loaded under it."""
    if not isinstance(module, str):
        return Origin.USER
    file = file or getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
    return _origin(module, file if isinstance(file, str) else None)


@dataclass
class Visit:
    """The lines that ran in one function body, with one set of globals."""

    code: CodeType
    globals: dict[str, Any]
    builtins: dict[str, object]
    lines: set[int] = field(default_factory=set)


class Trace(dict[tuple[int, int], Visit]):
    """Visits by the identity of their code and globals."""

    optimizes = False  # whether an optimizer did more than clear gradients
    reads_settings = False  # whether its settings were read outside a step, as by `state_dict`

    limit: Trace | None = None  # if set, a line that it lacks is not run

    def covers(self, other: Trace) -> bool:
        knows = self.optimizes >= other.optimizes and self.reads_settings >= other.reads_settings
        return knows and all(
            key in self and visit.lines <= self[key].lines for key, visit in other.items()
        )

    def merged(self, other: Trace) -> Trace:
        result = Trace(self)
        result.optimizes = self.optimizes or other.optimizes
        result.reads_settings = self.reads_settings or other.reads_settings
        for key, visit in other.items():
            lines = visit.lines | self[key].lines if key in self else visit.lines
            result[key] = Visit(visit.code, visit.globals, visit.builtins, lines)
        return result

    def run(
        self, function: Callable[..., object], args: Sequence[object], kwargs: dict[str, object]
    ) -> object:
        """Call `function` and note its lines. A debugger's own trace function is put back."""
        # At a debugger's prompt, a plain call would not be traced.
        return sys.call_tracing(self._run, (function, args, kwargs))

    def _run(
        self, function: Callable[..., object], args: Sequence[object], kwargs: dict[str, object]
    ) -> object:
        # Its id, since a frame that referred to itself would keep the arguments alive.
        entry, previous = id(sys._getframe()), sys.gettrace()

        is_unwatched = False
        trusted: dict[int, CodeType] = {}  # code that was met before, and is not traced

        def unwatched(frame: FrameType, event: str, argument: object) -> object:
            nonlocal is_unwatched
            is_unwatched = event != "return"
            return unwatched

        def on_call(frame: FrameType, event: str, argument: object) -> Any:
            if is_unwatched or id(frame.f_code) in trusted:
                return None
            if frame.f_code is _IMPORT and _is_trusted_package(frame.f_locals["name"]):
                return unwatched(frame, event, argument)  # a lazy import, which is not repeated
            module, caller = frame.f_globals.get("__name__"), frame.f_back
            origin = origin_of(module, frame.f_globals.get("__file__"))
            if origin is Origin.TRUSTED:
                mark = marks.tracing_of_code(frame.f_code, frame.f_globals["__name__"])
                if mark is not _TRUSTED:
                    if mark is marks.Tracing.KERNEL:
                        return unwatched(frame, event, argument)
                    self.optimizes = True
                    self.reads_settings |= mark is marks.Tracing.READS_SETTINGS
                if frame.f_code is not _IMPORT:
                    trusted[id(frame.f_code)] = frame.f_code
                return None
            is_for_the_library = id(caller) != entry and not (caller and caller.f_trace)
            is_a_finder = caller and caller.f_code.co_filename == _IMPORT.co_filename
            if is_for_the_library and (origin is Origin.STANDARD or is_a_finder):
                return None
            key = id(frame.f_code), id(frame.f_globals)
            if key not in self:
                self[key] = Visit(frame.f_code, frame.f_globals, frame.f_builtins)
            if self.limit is None:
                return _LineNoter(self[key].lines)
            return _LineNoter(self.limit[key].lines if key in self.limit else set(), is_closed=True)

        was_collecting = gc.isenabled()
        gc.disable()  # the collector's callbacks and finalisers would pass for lines of the call
        sys.settrace(on_call)
        try:
            return function(*args, **kwargs)
        finally:
            sys.settrace(previous)
            if was_collecting:
                gc.enable()


class Divergence(BaseException):
    """A call was about to run a line beyond its trace's `limit`. No `except Exception` stops it."""


class _LineNoter:
    def __init__(self, lines: set[int], is_closed: bool = False) -> None:
        self._lines, self._is_closed = lines, is_closed

    def __call__(self, frame: FrameType, event: str, argument: object) -> _LineNoter:
        if event == "line" and frame.f_lineno not in self._lines:
            if self._is_closed:
                raise Divergence((frame.f_code.co_filename, frame.f_lineno))
            self._lines.add(frame.f_lineno)
        return self


def _spelled_out(instructions: list[dis.Instruction]) -> str | None:
    """The name, if these begin with a call such as `getattr(a.b, "name", default)`."""
    if instructions[0].argval not in ("getattr", "hasattr"):
        return None
    operations = [each.opname for each in instructions]
    match = _SPELLED_OUT.match(" ".join([*operations, ""]))
    if match is None:
        return None
    name, call = (instructions[match[group].count(" ")].argval for group in (1, 0))
    return name if isinstance(name, str) and call == 2 + bool(match[2]) else None


def _may_read_whole(instruction: dis.Instruction, previous: dis.Instruction) -> bool:
    """Whether it may compare or format an object, which C does without naming any attribute."""
    if instruction.opname == "COMPARE_OP":
        return instruction.argval in ("==", "!=") and previous.opname not in _CONSTANTS
    is_builtin = instruction.opname == "LOAD_GLOBAL" and instruction.argval in ("str", "repr")
    return is_builtin or instruction.opname.startswith(("FORMAT_", "CONTAINS_OP"))


@functools.lru_cache(maxsize=4096)
def _uses_by_line(code: CodeType) -> dict[int | None, list[tuple[str, Any]]]:
    uses: dict[int | None, list[tuple[str, Any]]] = defaultdict(list)
    instructions = [each for each in dis.get_instructions(code) if each.opname not in _FILLERS]
    for at, each in enumerate(instructions):
        if each.opname == "IMPORT_NAME":
            each = each._replace(argval="." * instructions[at - 2].argval + each.argval)
        elif each.opname == "LOAD_GLOBAL" and (name := _spelled_out(instructions[at : at + 12])):
            each = each._replace(opname="LOAD_LOOKUP")
            uses[each.positions.lineno if each.positions else None].append(("LOAD_ATTR", name))
        elif each.opname == "LOAD_ATTR" and "NULL|self" in each.argrepr:  # since Python 3.12
            each = each._replace(opname="LOAD_METHOD")
        elif _may_read_whole(each, instructions[at - 1]):
            uses[each.positions.lineno if each.positions else None].append(("READ_WHOLE", None))
        is_named = each.opcode in dis.hasname or each.opname in _CLOSURE_ACCESS
        if is_named or each.opname == "MATCH_CLASS" or each.opcode in dis.hasconst:
            uses[each.positions.lineno if each.positions else None].append(
                (each.opname, each.argval)
            )
    return dict(uses)


class Names:
    """Every name that the traced lines use, each with a line to blame."""

    def __init__(self, trace: Trace) -> None:
        self.attributes: dict[str, Place] = {}
        self.variables: dict[str, Place] = {}  # of closures
        self.globals: dict[tuple[int, str], tuple[Visit, Place]] = {}
        self.imports: dict[str, Place] = {}
        self.strings: dict[str, Place] = {}  # what `getattr` may have been given
        self.data: set[str] = set()  # the attributes that are not merely called
        self.passed: set[str] = set()  # the globals, bar a `getattr` whose name is spelled out
        self.has_class_pattern = self.reads_objects_whole = False
        self.optimizes, self.reads_settings = trace.optimizes, trace.reads_settings
        self.codes = {id(visit.code): visit.code for visit in trace.values()}
        # Later entries win: the user's own files over the library's, and stores over loads.
        ordered = sorted(
            trace.values(), key=lambda v: not v.code.co_filename.startswith(PACKAGE_FOLDER)
        )
        for visit in ordered:
            code, uses = visit.code, _uses_by_line(visit.code)
            self.attributes.setdefault(code.co_name, (code.co_filename, code.co_firstlineno))
            found = [
                (use, line)
                for line in sorted(visit.lines, reverse=True)
                for use in uses.get(line, ())
            ]
            for (operation, name), line in sorted(found, key=lambda each: "STORE" in each[0][0]):
                self._note(visit, operation, name, (code.co_filename, line))

    def _note(self, visit: Visit, operation: str, name: Any, place: Place) -> None:
        if operation in _GLOBAL_ACCESS:
            if visit.code.co_name == "__hash__" and name in ("hash", "id"):
                return  # the number only places a key, such as a member of an enum, in a table
            self.globals[id(visit.globals), name] = visit, place
            if operation != "LOAD_LOOKUP":
                self.passed.add(name)
        elif operation == "IMPORT_NAME":
            with contextlib.suppress(ImportError):  # the walk refuses what stays relative
                name = importlib.util.resolve_name(name, visit.globals.get("__package__"))
            self.imports[name] = place
        elif operation == "READ_WHOLE":
            self.reads_objects_whole |= not place[0].startswith(PACKAGE_FOLDER)
        elif operation == "MATCH_CLASS":
            self.has_class_pattern = True
        elif "CONST" in operation or operation == "KW_NAMES":
            if isinstance(name, str) and name.isidentifier():
                self.strings[name] = place
        elif operation in _CLOSURE_ACCESS:
            self.variables[name] = place
        else:
            self.attributes[name] = place
            is_users = not place[0].startswith(PACKAGE_FOLDER)
            self.reads_objects_whole |= is_users and name in _COMPARING
            if operation != "LOAD_METHOD":
                self.data.add(name)
