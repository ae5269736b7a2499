"""Puts the Python state that a call can reach back as it was, without the tensors' values."""

from __future__ import annotations

from typing import Any

from rushlight._compiler.capture.guards.cells import MISSING, Cell, Read, Test, fetch
from rushlight._compiler.capture.guards.walk import VALUES, Walk
from rushlight.core.tensor_base import counter_of

_SLOTS = (Read.ITEM, Read.LIST_ITEM, Read.ATTRIBUTE)
_FIELDS = ("_array_", "_spec_", "_storage_", "_offset_", "_node_", "_view_", "_leaf_")
_SCALARS = (*VALUES, float)


def is_slot(cell: Cell) -> bool:
    return cell.owner is not None and cell.read in _SLOTS


def store(walk: Walk, cell: Cell, value: object) -> None:
    assert cell.owner is not None
    if cell.owner in walk.classes:  # Python's cache of a class's attributes must be told
        type.__setattr__(walk.classes[cell.owner], cell.key, value)
    elif cell.read is Read.ATTRIBUTE:
        _set_attribute(cell.owner.value, cell.key, value)
    elif value is MISSING:
        del cell.owner.value[cell.key]
    else:
        (dict if cell.read is Read.ITEM else list).__setitem__(cell.owner.value, cell.key, value)


def _set_attribute(owner: object, name: str, value: object) -> None:
    object.__delattr__(owner, name) if value is MISSING else object.__setattr__(owner, name, value)


class Snapshot:
    def __init__(self, walk: Walk) -> None:
        self._walk, tensors = walk, [cell.value for cell in walk.tensors]
        self._slots = [(cell, cell.current()) for cell in walk.cells if is_slot(cell)]
        self._fields = [
            (x, name, fetch(Read.ATTRIBUTE, x, name)) for x in tensors for name in _FIELDS
        ]
        self._versions = [(counter, counter[0]) for counter in map(counter_of, tensors)]
        self._containers: list[tuple[Any, Any]] = [
            (
                cell.value,
                list.copy(cell.value) if cell.test is Test.LIST_SIZE else dict.copy(cell.value),
            )
            for cell in walk.cells
            if cell.test in (Test.LIST_SIZE, Test.KEYS)
        ]

    def restore(self, is_cut_short: bool = False) -> None:
        """A call that ran to its end has changed no plain value, so that would be another
        thread's work. One that `is_cut_short` may have left anything half done.
        """
        for container, contents in self._containers if is_cut_short else ():
            if isinstance(contents, list):
                list.__setitem__(container, slice(None), contents)
            elif dict.keys(container) != contents.keys():
                container.clear()
                container.update(contents)
        for cell, value in self._slots:
            now = cell.current()
            if now is not value and (is_cut_short or not {type(now), type(value)} <= {*_SCALARS}):
                store(self._walk, cell, value)
        for tensor, name, value in self._fields:
            if fetch(Read.ATTRIBUTE, tensor, name) is not value:
                _set_attribute(tensor, name, value)
        for counter, version in self._versions:
            counter[0] = version
