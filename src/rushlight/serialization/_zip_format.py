"""PyTorch's zip format: in one folder, `data.pkl` and a `data/KEY` for each storage."""

from __future__ import annotations

import contextlib
import copy
import io
import struct
import sys
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from rushlight._backends.arrays import blocks
from rushlight._core.tensor import Array
from rushlight.serialization._records import Bounded, Record, read_into_array

SIGNATURE = b"PK\x03\x04"
_LOCAL_HEADER = struct.Struct("<4s22xHH")  # signature, and the lengths of two fields that follow
_ALIGNMENT = 64
_WIDE_FROM, _WIDE_FIELD = 2**30, 20  # from this size a record has the field for 64-bit sizes
_BEST_COMPRESSION = 1032  # of deflate


class _Stream:
    """Counts from where the archive starts, and needs only `write` of the file."""

    def __init__(self, file: Any) -> None:
        self._file, self._position = file, 0

    def write(self, data: Any) -> int:
        view = memoryview(data)
        self._position += len(view)
        while len(view):  # a file without a buffer may take only a part
            count = self._file.write(view)
            view = view[len(view) if count is None else count :]
        return len(data)

    def tell(self) -> int:
        return self._position

    def flush(self) -> None:
        if hasattr(self._file, "flush"):
            self._file.flush()


def write(
    file: Any, pickled: bytes, records: Mapping[str, Record], extra: Mapping[str, bytes]
) -> None:
    stream: Any = _Stream(file)

    def add(name: str, content: bytes | memoryview) -> None:
        entry, is_wide = zipfile.ZipInfo(f"archive/{name}"), len(content) >= _WIDE_FROM
        # An extra field pads each record to a boundary, so that it can be mapped.
        header = _LOCAL_HEADER.size + len(entry.filename.encode()) + 4 + is_wide * _WIDE_FIELD
        padding = -(stream.tell() + header) % _ALIGNMENT
        entry.extra = b"FB" + struct.pack("<H", padding) + bytes(padding)
        with archive.open(entry, "w", force_zip64=is_wide) as target:
            target.write(content)

    with zipfile.ZipFile(stream, "w") as archive:
        add("data.pkl", pickled)
        add("byteorder", sys.byteorder.encode())
        for key, record in records.items():
            add(f"data/{key}", record())
        for name, content in extra.items():
            add(name, content)
        add("version", b"3\n")


@contextlib.contextmanager
def _explained(damage: str) -> Iterator[None]:
    try:
        yield
    except (
        zipfile.BadZipFile, zlib.error, struct.error, EOFError, NotImplementedError, OverflowError,
        ValueError,
    ) as error:  # fmt: skip
        raise RuntimeError(f"the checkpoint is {damage} ({error})") from error


class ZipReader:
    def __init__(self, file: Any, maps: bool) -> None:
        self._file, self._size = file, Bounded(file).end
        with _explained("cut short or damaged: the directory at its end cannot be read"):
            self._archive = zipfile.ZipFile(file)
        entries = self._archive.infolist()
        self._entries = {each.filename.partition("/")[2]: each for each in entries}
        if "data.pkl" not in self._entries:
            is_npz = any(each.filename.endswith(".npy") for each in entries)
            what = "a NumPy archive; use numpy.load" if is_npz else "a zip archive without data.pkl"
            raise RuntimeError(f"the file is not a checkpoint, but {what}")
        self.is_torchscript = "constants.pkl" in self._entries
        self._folder = "data"
        if sum(each.compress_size for each in entries) > self._size:
            raise RuntimeError(f"the checkpoint's records claim more than its {self._size} bytes")
        self._mapping: Array | None = None
        order = self.contents("byteorder") if "byteorder" in self._entries else b"little"
        if order != sys.byteorder.encode():
            raise NotImplementedError(
                f"the checkpoint's byte order, {order!r}, is not this machine's"
            )
        if maps:
            self._mapping = blocks.mapped(file.fileno(), self._size)

    def names(self) -> Collection[str]:
        return self._entries.keys()

    def size(self, name: str) -> int:
        return self._entries[name].file_size

    def contents(self, name: str) -> bytes:
        if name not in self._entries:
            raise RuntimeError(f"the checkpoint is damaged: its record {name} is missing")
        return self._bytes(name).tobytes()

    def within(self, folder: str) -> ZipReader:
        """A reader of `FOLDER.pkl` and its storages, since TorchScript's constants lie apart."""
        reader = copy.copy(self)
        reader._folder = folder
        return reader

    def pickle(self) -> Bounded:
        return Bounded(io.BytesIO(self._bytes(f"{self._folder}.pkl").data))

    def require(self, key: str, nbytes: int) -> None:
        entry = self._entries.get(name := f"{self._folder}/{key}")
        if entry is None:
            raise RuntimeError(f"the checkpoint is damaged: its record {name} is missing")
        if entry.file_size != nbytes:
            raise RuntimeError(
                f"the checkpoint is damaged: its record {name} has {entry.file_size} bytes, "
                f"for a storage of {nbytes}"
            )

    def record(self, key: str, nbytes: int) -> Array:
        self.require(key, nbytes)
        return self._bytes(f"{self._folder}/{key}")

    def _bytes(self, name: str) -> Array:
        entry, damaged = self._entries[name], f"damaged in its record {name}"
        ratios = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: _BEST_COMPRESSION}
        if entry.compress_type not in ratios or entry.flag_bits & 1:
            raise RuntimeError(f"the checkpoint's record {name} is encrypted or oddly compressed")
        most = entry.compress_size * ratios[entry.compress_type]
        if entry.file_size > most or not 0 <= entry.header_offset < self._size:
            raise RuntimeError(f"the checkpoint is {damaged}, which the file cannot hold")
        with _explained(damaged):
            if entry.compress_type == zipfile.ZIP_DEFLATED:
                with self._archive.open(entry) as record:
                    return read_into_array(record, entry.file_size)
            self._file.seek(entry.header_offset)
            signature, *lengths = _LOCAL_HEADER.unpack(self._file.read(_LOCAL_HEADER.size))
        start = entry.header_offset + _LOCAL_HEADER.size + sum(lengths)
        if signature != SIGNATURE or start + entry.file_size > self._size:
            raise RuntimeError(f"the checkpoint is {damaged}, which is not where it should be")
        if self._mapping is not None:
            return self._mapping[start : start + entry.file_size]
        self._file.seek(start)
        memory = read_into_array(self._file, entry.file_size)
        if entry.CRC and zlib.crc32(memory.data) != entry.CRC:  # PyTorch can leave them at 0
            raise RuntimeError(f"the checkpoint is {damaged}, whose checksum is wrong")
        return memory
