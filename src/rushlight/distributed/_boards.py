"""Places where rank 0 posts the coordinator's address, for the other ranks to read.

The coordinator starts on loopback. A rank that finds it on another machine says so on the board,
and only then does it listen outside.
"""

from __future__ import annotations

import enum
import os
import socket
import struct
import time
from pathlib import Path
from typing import Protocol

from rushlight.distributed._errors import DistNetworkError
from rushlight.distributed._network import Address, connect

_STORE_MAGIC = 0x3C85F7CE
_STORE_SECONDS = 60.0


class Board(Protocol):
    host: str | None  # rank 0's machine, if the others know a better name for it than it does

    def post(self, notice: str) -> None: ...

    def read(self) -> str:
        """The latest notice, which may be an earlier job's. Raises `OSError` if there is none."""

    def call_from_afar(self) -> None: ...

    def is_called_from_afar(self) -> bool: ...

    def close(self) -> None: ...


class FileBoard:
    """A shared file. Its first line is the notice, and anything after that is a call."""

    host: str | None = None

    def __init__(self, path: Path) -> None:
        self._path, self._has_posted = path, False

    def __str__(self) -> str:
        return str(self._path)

    def post(self, notice: str) -> None:
        self._write(f"{notice}\n", os.O_CREAT | os.O_TRUNC)
        self._has_posted = True

    def read(self) -> str:
        notice, newline, _ = self._path.read_text(errors="replace").partition("\n")
        if not newline:
            raise FileNotFoundError("it has not written its address there")
        return notice

    def call_from_afar(self) -> None:
        if not self.is_called_from_afar():
            self._write("afar\n", os.O_APPEND)

    def is_called_from_afar(self) -> bool:
        return self._path.read_bytes().endswith(b"afar\n")

    def close(self) -> None:
        if self._has_posted:
            self._path.unlink(missing_ok=True)

    def _write(self, text: str, flags: int) -> None:
        with open(os.open(self._path, os.O_WRONLY | flags, 0o600), "w") as file:
            file.write(text)


class _Query(enum.IntEnum):
    VALIDATE = 0
    SET = 1
    GET = 3
    CHECK = 5


class StoreBoard:
    """The key-value store that the agent of `torchrun` serves at MASTER_PORT.

    A query is its number in a byte, and then its arguments. A string follows its length.
    """

    def __init__(self, address: Address, job: str) -> None:
        self.host: str | None = address[0]
        self._name = f"torchrun's store at {address[0]}:{address[1]}"
        self._notice, self._call = (f"/rushlight/{job}/{key}" for key in ("notice", "afar"))
        try:
            self._connection = connect(address, time.monotonic() + _STORE_SECONDS)
        except OSError as error:
            raise DistNetworkError(
                f"{self} cannot be reached: {error}. Under torchrun, a script must leave "
                "MASTER_ADDR and MASTER_PORT as they are"
            ) from None
        self._connection.settimeout(_STORE_SECONDS)
        self._connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._replies = self._connection.makefile("rb")
        self._ask(_Query.VALIDATE, struct.pack("=I", _STORE_MAGIC))

    def __str__(self) -> str:
        return self._name

    def post(self, notice: str) -> None:
        self._ask(_Query.SET, _string(self._notice) + _string(notice))

    def read(self) -> str:
        if not self._has(self._notice):
            raise FileNotFoundError("it has not written its address there")
        (length,) = struct.unpack("=Q", self._ask(_Query.GET, _string(self._notice), 8))
        return self._replies.read(length).decode(errors="replace")

    def call_from_afar(self) -> None:
        self._ask(_Query.SET, _string(self._call) + _string("1"))

    def is_called_from_afar(self) -> bool:
        return self._has(self._call)

    def close(self) -> None:
        self._replies.close()
        self._connection.close()

    def _has(self, key: str) -> bool:
        return self._ask(_Query.CHECK, struct.pack("=Q", 1) + _string(key), 1) == b"\0"

    def _ask(self, query: _Query, arguments: bytes, reply_bytes: int = 0) -> bytes:
        try:
            self._connection.sendall(bytes([query]) + arguments)
            if len(reply := self._replies.read(reply_bytes)) < reply_bytes:
                raise ConnectionError("it closed the connection")
        except OSError as error:
            raise DistNetworkError(f"{self} does not answer: {error}") from None
        return reply


def _string(text: str) -> bytes:
    data = os.fsencode(text)
    return struct.pack("=Q", len(data)) + data
