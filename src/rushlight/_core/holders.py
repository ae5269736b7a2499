"""Finds the tensors that show a storage. It keeps no list of them, which would slow every view."""

from __future__ import annotations

import gc
import sys
import weakref
from collections.abc import Iterable

from rushlight._core.tensor import Storage, Tensor, storage_of

_FROZEN_BEFORE_ANY_TENSOR = gc.get_freeze_count()
# By the id of a storage, its tensors at the last search. One search so serves a whole model.
_last_seen: dict[int, list[weakref.ref[Tensor]]] = {}


def of_storage(storage: Storage) -> list[Tensor]:
    """The tensors over a storage, by a search of all of Python's objects."""
    global _last_seen
    seen: dict[int, list[weakref.ref[Tensor]]] = {}
    for tensor in _all_tensors():
        if len(getattr(tensor, "_counter_", None) or ()) > 1:
            storage_of(tensor)  # a result that the tape saved has yet to look its storage up
        if (own := getattr(tensor, "_storage_", None)) is not None:
            seen.setdefault(id(own), []).append(weakref.ref(tensor))
    _last_seen = seen
    return _seen_with(storage)


def of_tensor(tensor: Tensor) -> list[Tensor]:
    """The tensors over its storage. Reference counts mostly show that no search is needed."""
    known = [tensor, *_seen_with(storage_of(tensor))]
    if tensor._view_ is not None and tensor._view_.base._storage_ is tensor._storage_:
        known.append(tensor._view_.base)
    known = list({id(each): each for each in known}.values())
    return known if are_all(known) else of_storage(storage_of(tensor))


def are_all(tensors: list[Tensor]) -> bool:
    """Whether nothing else refers to the storage of these tensors, or may yet look it up."""
    if _references(tensors[0], "_storage_") > len(tensors):
        return False
    sharing: dict[int, list[Tensor]] = {}
    for each in tensors:
        if len(each._counter_ or ()) > 1:
            sharing.setdefault(id(each._counter_), []).append(each)
    return all(_references(group[0], "_counter_") == len(group) for group in sharing.values())


def _references(tensor: Tensor, field: str) -> int:
    value, probe = getattr(tensor, field), object()
    return sys.getrefcount(value) - sys.getrefcount(probe)


def _seen_with(storage: Storage) -> list[Tensor]:
    alive = (each() for each in _last_seen.get(id(storage), ()))
    return [each for each in alive if each is not None and each._storage_ is storage]


def _all_tensors() -> Iterable[Tensor]:
    count = gc.get_freeze_count()
    if is_frozen := count not in (0, _FROZEN_BEFORE_ANY_TENSOR):  # `gc.freeze` hides objects
        gc.unfreeze()
    classes = [Tensor]
    for cls in classes:
        classes += type.__subclasses__(cls)
    # A list of all objects would hold the tuples that other threads are still building.
    objects = gc.get_referrers(*classes)
    if is_frozen:
        gc.freeze()
    known = set(map(id, classes))  # `isinstance` would run the code of proxies
    return [each for each in objects if id(type(each)) in known]
