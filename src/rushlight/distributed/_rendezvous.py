"""How a rank finds the others, when no MPI launcher has done that for it."""

from __future__ import annotations

import contextlib
import json
import os
import select
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rushlight.distributed import _coordinator
from rushlight.distributed._coordinator import send_json
from rushlight.distributed._errors import DistNetworkError, DistStoreError

Address = tuple[str, int] | str  # a host and a port, or the path of a launcher's socket
_RETRY_SECONDS = 0.05


class CoordinatorClient:
    """A rank's connection to the coordinator."""

    def __init__(self, connection: socket.socket, rank: int, size: int) -> None:
        self.is_local = False  # whether all ranks are on this machine
        self.is_lost = False
        self.failures: dict[int, tuple[str, float]] = {}  # how, and when this rank heard
        self._connection, self._rank, self._size = connection, rank, size
        self._unread, self._job = b"", ""
        self._missing: list[int] = []
        connection.settimeout(None)
        send_json(connection, rank=rank, size=size, host=socket.gethostname())
        # A loader's workers would keep it open, and so hide this rank's death.
        os.register_at_fork(after_in_child=connection.close)

    def listen(self, seconds: float = 0) -> None:
        """Take in the coordinator's news."""
        if self.is_lost:
            return
        poll = select.poll()
        poll.register(self._connection, select.POLLIN)
        if not poll.poll(1000 * seconds):
            return
        try:
            data = self._connection.recv(2**16)
            *lines, self._unread = (self._unread + data).split(b"\n")
            messages = list(map(json.loads, lines))
        except (OSError, ValueError):
            data, messages = b"", []
        self.is_lost = not data
        for message in messages:
            self._note(message)

    def _note(self, message: Any) -> None:
        match message:
            case {"missing": missing}:
                self._missing = missing
            case {"job": job, "is_local": is_local}:
                self._job, self.is_local = job, is_local
            case {"failed": rank, "how": how}:
                self.failures[rank] = how, time.monotonic()
            case {"refused": reason}:
                raise DistStoreError(f"rank {self._rank} cannot join: {reason}")

    def await_everyone(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while True:
            self.listen(min(max(deadline - time.monotonic(), 0), 60))
            for rank, (how, _) in self.failures.items():
                raise DistStoreError(f"the ranks cannot start: rank {rank} {how}")
            if self._job:
                return
            if self.is_lost:
                raise DistNetworkError(
                    "the ranks cannot start: the connection to their meeting place was closed"
                )
            if time.monotonic() >= deadline:
                raise DistStoreError(
                    f"init_process_group timed out after {seconds:g} s: ranks "
                    f"{self._missing} of {self._size} have not arrived"
                )

    @contextlib.contextmanager
    def as_pmi_server(self) -> Iterator[None]:
        """MPICH, if it starts within the block, takes the coordinator for its launcher."""
        connection = socket.socket(self._connection.family)
        connection.connect(self._connection.getpeername())
        send_json(connection, job=self._job)
        variables = {"PMI_FD": connection.detach(), "PMI_RANK": self._rank, "PMI_SIZE": self._size}
        os.environ.update({name: str(value) for name, value in variables.items()})
        try:
            yield
        finally:
            for name in variables:
                del os.environ[name]

    def close(self, error: str | None) -> None:
        send_json(self._connection, error=error and error[:2000])
        self._connection.close()


def rendezvous(endpoint: Address | Path, rank: int, size: int, seconds: float) -> CoordinatorClient:
    """Wait until all ranks have come to an address, or to the one that a shared file names."""
    deadline = time.monotonic() + seconds
    with contextlib.ExitStack() as cleanup:
        if rank or isinstance(endpoint, str):
            connection = _connect(endpoint, deadline)
        elif isinstance(endpoint, Path):
            host = socket.gethostname()
            connection = _host((host, 0), size)
            cleanup.callback(endpoint.unlink, missing_ok=True)
            endpoint.write_text(f"{host} {connection.getpeername()[1]}\n")
        else:
            connection = _host(endpoint, size)
        client = CoordinatorClient(connection, rank, size)
        try:
            client.await_everyone(seconds)
        except BaseException as error:
            client.close(f"{type(error).__name__}: {error}")
            raise
    return client


def _host(address: tuple[str, int], size: int) -> socket.socket:
    """Start a coordinator, and connect first, so that it ends with the job whatever happens."""
    try:
        found = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)
        family, *_, local = min(found, key=lambda each: each[0] != socket.AF_INET)
        # Some systems give their own name a loopback address, which no other machine can reach.
        is_named = address[0] in (socket.gethostname(), socket.gethostname().partition(".")[0])
        is_hidden = is_named and address[0] != "localhost" and str(local[0]).startswith("127.")
        bound = ("", address[1]) if is_hidden else local
        listener = socket.create_server(bound, family=family, backlog=2 * size)
    except OSError as error:
        raise DistNetworkError(
            f"rank 0 cannot listen at {address[0]}:{address[1]}: {error}. "
            "MASTER_ADDR must name its machine, and MASTER_PORT a free port"
        ) from None
    with listener:
        connection = socket.create_connection((str(local[0]), listener.getsockname()[1]))
        arguments = [_coordinator.__file__, str(listener.fileno()), str(size)]
        subprocess.run(
            [sys.executable, "-I", "-S", *arguments],
            pass_fds=[listener.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
            check=True,
        )
    return connection


def _connect(endpoint: Address | Path, deadline: float) -> socket.socket:
    if isinstance(endpoint, str):
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(endpoint)
        except OSError as error:
            connection.close()
            raise DistNetworkError(
                f"the job that `rushlight run --nproc` started takes no more ranks: {error}"
            ) from None
        return connection
    while True:  # rank 0 may not be there yet
        try:
            address = _address_in(endpoint) if isinstance(endpoint, Path) else endpoint
            timeout = min(max(deadline - time.monotonic(), _RETRY_SECONDS), 10)
            return socket.create_connection(address, timeout)
        except (OSError, ValueError) as error:
            if time.monotonic() >= deadline:
                name = endpoint if isinstance(endpoint, Path) else f"{endpoint[0]}:{endpoint[1]}"
                raise DistNetworkError(
                    f"init_process_group timed out: rank 0 cannot be reached at {name}: {error}"
                ) from None
        time.sleep(_RETRY_SECONDS)


def _address_in(file: Path) -> tuple[str, int]:
    line, newline, _ = file.read_text().partition("\n")
    if not newline:
        raise ValueError("it has not written its address there")
    host, port = line.split()
    return host, int(port)
