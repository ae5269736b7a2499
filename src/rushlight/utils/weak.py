"""Weak mappings by identity, since `==` between tensors gives no truth value."""

import weakref
from collections.abc import Iterator, Mapping, MutableMapping
from typing import TYPE_CHECKING, TypeVar

from rushlight._core.missing import missing_name

__all__ = ["WeakIdKeyDictionary", "WeakTensorKeyDictionary"]

K = TypeVar("K")
V = TypeVar("V")


class WeakIdKeyDictionary(MutableMapping[K, V]):
    """As `weakref.WeakKeyDictionary`, but two keys are the same only if they are one object."""

    def __init__(self, dict: Mapping[K, V] | None = None) -> None:
        self._keys: weakref.WeakValueDictionary[int, K] = weakref.WeakValueDictionary()
        self._values: MutableMapping[int, tuple[V, weakref.ref[K]]] = {}
        self.update(dict or {})

    def __getitem__(self, key: K) -> V:
        if id(key) not in self._keys:
            raise KeyError(key)
        return self._values[id(key)][0]

    def __setitem__(self, key: K, value: V) -> None:
        values, identity = self._values, id(key)
        values[identity] = value, weakref.ref(key, lambda _: values.pop(identity, None))
        self._keys[identity] = key

    def __delitem__(self, key: K) -> None:
        del self._keys[id(key)], self._values[id(key)]

    def __iter__(self) -> Iterator[K]:
        return iter(self._keys.values())

    def __len__(self) -> int:
        return len(self._keys)


WeakTensorKeyDictionary = WeakIdKeyDictionary

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
