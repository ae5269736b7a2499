"""The format before zip: five pickles in a row, and then each storage's length and bytes.

The pickles hold a magic number, a version, facts about the machine, the object, and the storages'
keys in the order of their records.
"""

from __future__ import annotations

import pickle
import sys
from collections.abc import Mapping
from typing import Any

from rushlight._core.tensor import Array
from rushlight.serialization import _names
from rushlight.serialization._records import Bounded, Record, element_of, fields_of, read_into_array
from rushlight.serialization._unpickling import ScanningUnpickler, load_checked

_MAGIC, _VERSION = 119547037146038801333356, 1001
_SIGNATURES = tuple(pickle.dumps(_MAGIC, protocol) for protocol in range(6))


def matches(head: bytes) -> bool:
    return head.startswith(_SIGNATURES)


def write(
    file: Any, pickled: bytes, records: Mapping[str, Record], counts: Mapping[str, int]
) -> None:
    machine = {
        "protocol_version": _VERSION,
        "little_endian": sys.byteorder == "little",
        "type_sizes": {"short": 2, "int": 4, "long": 4},
    }
    for value in (_MAGIC, _VERSION, machine):
        file.write(pickle.dumps(value, 2))
    file.write(pickled + pickle.dumps(list(records), 2))
    for key, record in records.items():
        file.write(counts[key].to_bytes(8, "little"))
        file.write(record())


class LegacyReader:
    """Finds every record first, so that the pickle's objects are made from their real values."""

    def __init__(self, file: Any) -> None:
        self._source = source = Bounded(file)
        _, version, _ = (load_checked(ScanningUnpickler(source)) for _ in range(3))
        if version != _VERSION:
            raise RuntimeError(f"the checkpoint has version {version!r}, and {_VERSION} is known")
        self._start = file.tell()
        load_checked(survey := ScanningUnpickler(source))
        keys, itemsizes = load_checked(ScanningUnpickler(source)), _itemsizes(survey.references)
        if not isinstance(keys, list) or not all(type(k) is str and k in itemsizes for k in keys):
            raise RuntimeError("the checkpoint is damaged: it lists storages that it does not use")
        self._records: dict[str, tuple[int, int]] = {}
        for key in keys:
            nbytes = int.from_bytes(length := file.read(8), "little") * itemsizes[key]
            if len(length) < 8 or nbytes > source.remaining():
                raise RuntimeError(
                    f"the checkpoint is cut short: it ends {source.remaining()} bytes into a "
                    f"storage of {nbytes}"
                )
            self._records[key] = file.tell(), nbytes
            file.seek(file.tell() + nbytes)
        self.end = file.tell()

    def pickle(self) -> Bounded:
        self._source.file.seek(self._start)
        return self._source

    def require(self, key: str, nbytes: int) -> None:
        if key not in self._records or self._records[key][1] != nbytes:
            raise RuntimeError(f"the checkpoint is damaged: it has no {nbytes} bytes under {key!r}")

    def record(self, key: str, nbytes: int) -> Array:
        self.require(key, nbytes)
        file, (start, _) = self._source.file, self._records[key]
        in_pickle = file.tell()
        file.seek(start)
        memory = read_into_array(file, nbytes)
        file.seek(in_pickle)
        return memory


def _itemsizes(references: list[Any]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for reference in references:
        if reference[0] != "module":
            stand_in, key, *_ = fields_of(reference)
            module, name = getattr(stand_in, "global_name", ("", ""))
            is_torchs = module.partition(".")[0] == "torch"
            element = element_of(_names.find(module, name) if is_torchs else None)
            sizes.setdefault(key, element.itemsize)
    return sizes
