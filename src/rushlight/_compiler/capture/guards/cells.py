"""A flat list of the places in Python state that a call reads, and the check made from it.

A cell reads its value from an earlier cell's. Mutable objects are matched by type and contents, not
by identity, so a guard accepts a fresh batch object and keeps no model alive.
"""

from __future__ import annotations

import ctypes
import enum
import functools
import struct
import types
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rushlight._backends.native import runtime
from rushlight._compiler.capture.refusal import Place
from rushlight._core.geometry import Size
from rushlight._core.tensor import TensorBase

MISSING = object()

# guard.c has the same two enumerations.
Read = enum.IntEnum(
    "Read", "CONSTANT CALL_ITSELF OWNER ITEM ATTRIBUTE LIST_ITEM TUPLE_ITEM APPLY SLOT", start=0
)
Test = enum.IntEnum(
    "Test",
    "ANY IS EQUAL SAME_FLOAT LIVE TYPE_IS DISTINCT SAME_AS LIST_SIZE TUPLE_SIZE KEYS PLACE",
    start=0,
)


def float_bits(value: float) -> int:
    return int(struct.unpack("q", struct.pack("d", value))[0])


@dataclass(eq=False, slots=True)
class Cell:
    number: int
    read: Read
    owner: Cell | None
    key: Any
    value: Any  # kept only while the call is recorded
    label: str  # what the user calls it: a variable, ".attribute", "[key]" or nothing
    place: Place | None
    test: Test = Test.ANY
    expected: Any = None
    detail: int = 0

    def require(self, test: Test, expected: object = None, detail: int = 0) -> None:
        self.test, self.expected, self.detail = test, expected, detail

    def current(self) -> Any:
        return self.value if self.owner is None else fetch(self.read, self.owner.value, self.key)

    def is_unchanged(self) -> bool:
        now = self.current()
        match self.test:
            case Test.LIST_SIZE:
                return list.__len__(now) == self.detail
            case Test.KEYS:
                keys = tuple(dict.keys(now))
                return len(keys) == len(self.expected) and all(map(_same, keys, self.expected))
            case Test.EQUAL | Test.SAME_FLOAT | Test.LIVE:
                return type(now) is type(self.value) and (
                    now is self.value or _same_value(now, self.value)
                )
        # A snapshot is new each time, as is a tuple of sizes that every call stores again.
        return now is self.value or _same_items(now, self.value)

    @property
    def name(self) -> str:
        labels, cell = [], self
        while cell is not None:
            labels.append(cell.label)
            if cell.label[:1] not in ("", ".", "["):
                break
            cell = cell.owner  # type: ignore[assignment]
        return "".join(reversed(labels)).lstrip(".") or "its state"


def _same(first: object, second: object) -> bool:
    return first is second or (
        type(first) is type(second) and type(first) in (str, int) and first == second
    )


def _same_value(first: object, second: Any) -> bool:
    return float_bits(first) == float_bits(second) if isinstance(first, float) else first == second


def _same_items(first: Any, second: Any) -> bool:
    is_tuple = type(first) in (tuple, Size) and type(second) is type(first)
    return is_tuple and len(first) == len(second) and all(map(_same, first, second))


def fetch(read: Read, owner: Any, key: Any) -> Any:
    try:
        match read:
            case Read.OWNER:
                return owner
            case Read.ITEM:
                return dict.get(owner, key, MISSING)
            case Read.ATTRIBUTE:
                return object.__getattribute__(owner, key)
            case Read.LIST_ITEM:
                return list.__getitem__(owner, key)
            case Read.TUPLE_ITEM:
                return tuple.__getitem__(owner, key)
        return key(owner)
    except (AttributeError, IndexError, ValueError):  # ValueError is an empty closure cell
        return MISSING


def place(index: int, itemsize: int) -> int:
    """What `Test.PLACE` expects of an array: the input that it lies in, and its elements' size."""
    return index << 8 | itemsize


@functools.lru_cache(maxsize=256)
def _offset_of(slot: types.MemberDescriptorType) -> int:
    """From the `PyMemberDef`, which follows a descriptor's class and its two names."""
    member = ctypes.c_ssize_t.from_address(id(slot) + object.__basicsize__ + 3 * 8).value
    return ctypes.c_ssize_t.from_address(member + 2 * 8).value


def _as_read_in_c(cell: Cell) -> tuple[Read, int]:
    """A tensor's own fields are read straight from its memory, since they are half of all cells."""
    owner = cell.owner
    if cell.read is Read.ATTRIBUTE and owner and owner.test is Test.DISTINCT:
        slot = (
            getattr(owner.expected, cell.key, None)
            if issubclass(owner.expected, TensorBase)
            else None
        )
        if type(slot) is types.MemberDescriptorType and slot.__objclass__ is TensorBase:
            return Read.SLOT, _offset_of(slot)
    is_position = cell.read in (Read.LIST_ITEM, Read.TUPLE_ITEM)
    return cell.read, cell.key if is_position else id(cell.key)


class Guard:
    """The cells as a table for the runtime's one fixed C function."""

    def __init__(self, cells: list[Cell], inputs: Sequence[bool], exports: Sequence[Cell]) -> None:
        """`inputs` says of each input whether it is written. `check` lists the `exports`."""
        self._cells = cells  # they keep alive the objects whose addresses the table holds
        distinct = sum(cell.test is Test.DISTINCT for cell in cells)
        words = [len(cells), len(inputs), len(exports), 4 << distinct.bit_length(), id(MISSING)]
        for cell in cells:
            read, key = _as_read_in_c(cell)
            words += [read, cell.owner.number if cell.owner else 0, key]
            words += [
                cell.test,
                cell.expected if cell.test is Test.PLACE else id(cell.expected),
                cell.detail,
                0,
                0,
            ]
            cell.value = None
        words += inputs
        self._table = np.array(words + [cell.number for cell in exports], np.int64)
        self._address, self._check = self._table.ctypes.data, runtime.load().check
        self._failed = 0

    def check(self, call: tuple[object, ...]) -> list[Any] | None:
        """The values of the exported cells, if the state is as it was."""
        found: list[object] = []
        failed = self._check(self._address, call, found)
        if failed < 0:
            return found
        self._failed = failed
        return None

    @property
    def last_difference(self) -> Cell | None:
        """The cell that failed last, or None if it was the overlap between tensors."""
        return self._cells[self._failed] if self._failed < len(self._cells) else None
