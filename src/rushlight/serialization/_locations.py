"""Which device a loaded storage goes to."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from rushlight._core import devices, placement
from rushlight._ops.storage_classes import UntypedStorage
from rushlight._ops.storages import is_storage

Restore = Callable[[UntypedStorage, str], UntypedStorage]
MapLocation = Callable[[Any, str], Any] | Mapping[str, Any] | devices.device | str | None


def location_tag(storage: Any) -> str:
    """The name under which a file notes a storage's device."""
    return str(storage.device)


def default_restore_location(storage: Any, location: devices.DeviceLike) -> Any:
    """The storage on the device that `location` names."""
    try:
        home = placement.resolve(location)
    except (AssertionError, RuntimeError) as error:
        raise RuntimeError(
            f"cannot load a tensor onto {location!r}: {error}. To load onto the CPU, pass "
            "map_location='cpu'"
        ) from None
    return storage.to(device=home)


def destination(map_location: MapLocation, location: str) -> str | None:
    """Where a storage from `location` goes, or None if a function must see it first."""
    if isinstance(map_location, Mapping):
        return map_location.get(location, location)
    if isinstance(map_location, (str, devices.device)):
        return str(map_location)
    return location if map_location is None else None


def restorer(map_location: MapLocation) -> Restore:
    if map_location is None or isinstance(map_location, (str, devices.device, Mapping)):
        return lambda storage, tag: default_restore_location(
            storage, destination(map_location, tag)
        )
    if not callable(map_location):
        raise TypeError(
            f"map_location is a device, a dict of device names or a function, not {map_location!r}"
        )

    def restore(storage: UntypedStorage, location: str) -> UntypedStorage:
        result = map_location(storage, location)
        if result is None:
            return default_restore_location(storage, location)
        if not is_storage(result):
            raise TypeError(
                f"map_location must give a storage or None, not {type(result).__name__}"
            )
        return result.untyped()

    return restore
