"""Names of the places where tensors live."""

from __future__ import annotations

import re

_TYPES = ("cpu", "cuda", "meta", "mps", "xpu")
_INTERNED: dict[str, device] = {}


class device:
    """A kind of device and, optionally, which one: `device("cuda:1")`, `device("cpu")`."""

    __slots__ = ("_index", "_type")
    _type: str
    _index: int | None

    def __new__(cls, type: str | int | device, index: int | None = None) -> device:
        """There is one object for each, so that comparing and hashing them runs no Python."""
        if isinstance(type, int):
            type = f"cuda:{type}"
        if not isinstance(type, (str, device)):
            raise TypeError(f"a device is named by a string such as 'cpu', not {type!r}")
        name = str(type) if index is None else f"{type}:{index}"
        parsed = re.fullmatch(r"([a-z]+)(?::(\d+))?", name)
        if parsed is None or parsed[1] not in _TYPES:
            raise RuntimeError(
                f"{name!r} names no device: expected one of {', '.join(_TYPES)}, "
                "optionally followed by a colon and an index"
            )
        self = super().__new__(cls)
        self._type, self._index = parsed[1], None if parsed[2] is None else int(parsed[2])
        return _INTERNED.setdefault(str(self), self)

    @property
    def type(self) -> str:
        """The kind of device."""
        return self._type

    @property
    def index(self) -> int | None:
        """Which device of that kind, if one was named."""
        return self._index

    def __enter__(self) -> device:
        """Within the block, factories make their tensors on this device."""
        from rushlight._core.state import state  # which imports this module

        state.outer_devices += (state.default_device,)
        state.default_device = self
        return self

    def __exit__(self, *exception: object) -> None:
        from rushlight._core.state import state

        state.default_device = state.outer_devices[-1]
        state.outer_devices = state.outer_devices[:-1]

    def __str__(self) -> str:
        return self._type if self._index is None else f"{self._type}:{self._index}"

    def __repr__(self) -> str:
        index = "" if self._index is None else f", index={self._index}"
        return f"device(type={self._type!r}{index})"

    def __reduce__(self) -> tuple[object, ...]:
        return device, (str(self),)


CPU, META = device("cpu"), device("meta")
DeviceLike = device | str | int | None
