"""Takes back what a call did to Python state, so that its Python can run a second time.

Other threads go on meanwhile, so nothing is touched that the call itself did not change.
"""

from __future__ import annotations

import collections
import contextlib
import threading
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from rushlight._compiler.capture.guards.cells import MISSING, Cell, Read, Test, fetch
from rushlight._compiler.capture.guards.walk import VALUES, Walk
from rushlight._compiler.capture.recorder import is_placeholder
from rushlight._core.patterns import has_symbols
from rushlight._core.tensor import Tensor, TensorBase, counter_of
from rushlight.autograd._nodes import Node

_SLOTS = (Read.ITEM, Read.LIST_ITEM, Read.ATTRIBUTE)
_FIELDS = ("_array_", "_spec_", "_storage_", "_offset_", "_node_", "_view_", "_leaf_")
_SCALARS = {*VALUES, float}
_REFILLS = {list: "extend", collections.deque: "extend", dict: "update", set: "update"}
_rewinding = threading.RLock()


def is_slot(cell: Cell) -> bool:
    return cell.owner is not None and cell.read in _SLOTS


class Slot(NamedTuple):
    """A place that can be assigned to."""

    read: Read
    owner: Any
    key: Any
    cls: type | None = None  # whose namespace the owner is

    @classmethod
    def of(cls, walk: Walk, cell: Cell) -> Slot:
        assert cell.owner is not None
        return cls(cell.read, cell.owner.value, cell.key, walk.classes.get(cell.owner))

    def get(self) -> object:
        return fetch(self.read, self.owner, self.key)

    def set(self, value: object) -> None:
        read, owner, key, cls = self
        if cls is not None:  # Python's cache of a class's attributes must be told
            type.__setattr__(cls, key, value)
        elif value is MISSING:
            object.__delattr__(owner, key) if read is Read.ATTRIBUTE else owner.pop(key, None)
        elif read is Read.ATTRIBUTE:
            object.__setattr__(owner, key, value)
        else:
            (dict if read is Read.ITEM else list).__setitem__(owner, key, value)


class Snapshot:
    """The state that a call can reach, as it is before the call, without the tensors' values."""

    def __init__(self, walk: Walk) -> None:
        self._walk, self._tensors = walk, [cell.value for cell in walk.tensors]
        self._slots = [Slot.of(walk, cell) for cell in walk.cells if is_slot(cell)]
        self._cell_count = len(self._slots)
        self._slots += [Slot(Read.ATTRIBUTE, x, name) for x in self._tensors for name in _FIELDS]
        self._slots += [Slot(Read.LIST_ITEM, counter_of(x), 0) for x in self._tensors]
        self._values = [slot.get() for slot in self._slots]
        self.is_cut_short = False  # whether the second run stopped, and left anything half done

    @contextlib.contextmanager
    def rewound(self) -> Iterator[None]:
        """The state of the start, for a block. Only this thread sees the specs and gradients."""
        tensors = self._tensors
        nodes = {getattr(x, name, None) for x in tensors for name in ("_node_", "_leaf_")} - {None}
        with (
            _rewinding,
            _thread_local(TensorBase, "_spec_", tensors),
            _thread_local(TensorBase, "_grad", tensors),
            _thread_local(Node, "spec", nodes),
        ):
            ends, containers = [slot.get() for slot in self._slots], self._containers()
            changed = {
                at
                for at, (start, end) in enumerate(zip(self._values, ends, strict=True))
                # A call that changes a plain value is not recorded, so that was another thread.
                if start is not end
                and (at >= self._cell_count or not {type(start), type(end)} <= _SCALARS)
            }
            self.is_cut_short = True
            try:
                for at in changed:
                    self._slots[at].set(self._values[at])
                yield
            finally:
                for container, kind, contents in containers if self.is_cut_short else ():
                    if len(container) != len(contents):
                        container.clear()
                        getattr(container, _REFILLS[kind])(contents)
                for at, (slot, end) in enumerate(zip(self._slots, ends, strict=True)):
                    now = slot.get()
                    if now is not end and (at in changed or self._is_left_over(now, end)):
                        slot.set(end)

    def _containers(self) -> list[tuple[Any, Any, Any]]:
        values = (
            cell.value for cell in self._walk.cells if cell.test in (Test.DISTINCT, Test.KEYS)
        )
        return [(x, kind, kind(x)) for x in values for kind in _REFILLS if isinstance(x, kind)]

    def _is_left_over(self, value: object, end: object) -> bool:
        """Whether the second run put it in a slot that the first run left as it was."""
        items = value if isinstance(value, (tuple, list)) else [value]
        if has_symbols(value) or any(map(is_placeholder, items)):
            return True
        if isinstance(value, Tensor):
            return self.is_cut_short and id(value) in self._walk.cell_of
        is_equal = type(value) is type(end) and type(end) in _SCALARS and value == end
        return self.is_cut_short and not is_equal


@contextlib.contextmanager
def _thread_local(cls: type, name: str, objects: Iterable[object]) -> Iterator[None]:
    """What this thread assigns to that slot of these objects, no other sees, and it is dropped."""
    slot, thread = vars(cls)[name], threading.get_ident()
    values = {id(each): slot.__get__(each) for each in objects}

    def read(owner: object) -> object:
        is_local = id(owner) in values and threading.get_ident() == thread
        return values[id(owner)] if is_local else slot.__get__(owner)

    def write(owner: object, value: object) -> None:
        if id(owner) in values and threading.get_ident() == thread:
            values[id(owner)] = value
        else:
            slot.__set__(owner, value)

    setattr(cls, name, property(read, write))
    try:
        yield
    finally:
        setattr(cls, name, slot)
