"""Introduces ranks that no `mpiexec` started to each other, and tells them when one has failed.

Each rank opens two connections. The first carries lines of JSON: who has arrived, left or failed.
The second is handed to MPICH, which speaks PMI-1 on it, its launchers' line protocol, to swap the
addresses that it needs to start. No tensor passes through here.

`rushlight run --nproc` runs this in a thread. Otherwise rank 0 runs this file as a process, because
MPI holds the GIL while it starts. So the file imports only the standard library.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import socket
import sys
import threading
from collections.abc import Iterator
from typing import Any

_MAX_LINE = 2**16
_MAX_VALUE = 1024
_FIXED_REPLIES = {
    "init": "response_to_init pmi_version=1 pmi_subversion=1 rc=0",
    "get_maxes": f"maxes kvsname_max=256 keylen_max=64 vallen_max={_MAX_VALUE} rc=0",
    "get_appnum": "appnum appnum=0 rc=0",
    "finalize": "finalize_ack rc=0",
}


def send_json(connection: socket.socket, **message: Any) -> None:
    """Send a line of JSON. A peer that has gone is noticed by whoever reads from it."""
    with contextlib.suppress(OSError):
        connection.sendall(json.dumps(message).encode() + b"\n")


def listen_everywhere(port: int = 0) -> socket.socket:
    """A listener for a job that is known to have several machines."""
    has_both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if has_both else socket.AF_INET
    return socket.create_server(
        ("", port), family=family, backlog=socket.SOMAXCONN, dualstack_ipv6=has_both
    )


class Coordinator:
    def __init__(self, listener: socket.socket, size: int, token: str) -> None:
        """Only a process that has the `token` can be a rank."""
        self.endings: dict[int, str | None] = {}  # in order, each with its error if it told one
        self.is_finished = threading.Event()
        self._listeners: list[socket.socket] = []
        self._size, self._token = size, token
        self._lock = threading.Lock()
        self._present: dict[int, socket.socket] = {}
        self._hosts: dict[int, str] = {}
        self._failures: list[dict[str, Any]] = []
        self._job = f"rushlight-{os.urandom(8).hex()}"  # MPICH names shared memory after it
        self._values: dict[str, str] = {}
        self._barrier = threading.Barrier(size)
        self._started = self._users = 0
        self._add(listener)

    def note_exit(self, rank: int, how: str) -> None:
        """Report a rank that ended without ever connecting, which only its launcher can know."""
        with self._lock:
            if rank not in self._hosts:
                self._end(rank, None, f"{how} before it called init_process_group")

    def stop_listening(self) -> None:
        for listener in self._listeners:
            with contextlib.suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)

    def _add(self, listener: socket.socket) -> None:
        self._listeners.append(listener)
        threading.Thread(target=self._accept, args=(listener,), daemon=True).start()

    def _accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):  # the listener has been shut
            while True:
                connection = listener.accept()[0]
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with connection, connection.makefile("rb") as stream:
            lines = iter(lambda: stream.readline(_MAX_LINE), b"")
            with contextlib.suppress(OSError, ValueError, threading.BrokenBarrierError):
                match json.loads(next(lines, b"")):
                    case {
                        "rank": int(rank),
                        "size": int(size),
                        "host": str(host),
                        "token": self._token,
                    }:
                        with self._in_use():
                            if self._admit(connection, rank, size, host):
                                self._watch(connection, rank, lines)
                    case {"job": self._job}:
                        with self._in_use():  # MPICH has a last word as its process exits
                            self._start_mpi(connection, lines)

    @contextlib.contextmanager
    def _in_use(self) -> Iterator[None]:
        with self._lock:
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._hosts and not self._users:
                    self.is_finished.set()

    def _admit(self, connection: socket.socket, rank: int, size: int, host: str) -> bool:
        with self._lock:
            if size != self._size or not 0 <= rank < size:
                send_json(connection, refused=f"the job has {self._size} ranks, not {size}")
                return False
            if rank in self._hosts:
                send_json(connection, refused=f"another process has already arrived as rank {rank}")
                return False
            self._present[rank], self._hosts[rank] = connection, host
            for failure in self._failures:
                send_json(connection, **failure)
            if missing := [each for each in range(size) if each not in self._hosts]:
                self._announce(missing=missing[:8])
            else:
                hosts = [self._hosts[each] for each in range(size)]
                self._values["PMI_process_mapping"] = process_mapping(hosts)
                self._announce(job=self._job, is_local=len(set(hosts)) == 1)
            return True

    def _watch(self, connection: socket.socket, rank: int, lines: Iterator[bytes]) -> None:
        error: str | None = None
        how = "died"
        try:
            while (message := json.loads(next(lines, b"null"))) == {"listen": "everywhere"}:
                self._add(listener := listen_everywhere())
                with self._lock:
                    send_json(connection, port=listener.getsockname()[1])
            match message:
                case {"error": None}:
                    how = ""
                case {"error": str(told)}:
                    error, how = told, f"failed with {told}"
        finally:
            with self._lock:
                del self._present[rank]
                self._end(rank, error, how)

    def _end(self, rank: int, error: str | None, how: str) -> None:
        self.endings.setdefault(rank, error)
        if how:
            self._failures.append({"failed": rank, "how": how})
            self._announce(**self._failures[-1])
            self._barrier.abort()

    def _announce(self, **message: Any) -> None:
        for connection in self._present.values():
            send_json(connection, **message)

    def _start_mpi(self, connection: socket.socket, lines: Iterator[bytes]) -> None:
        with self._lock:
            self._started += 1
            if self._started == self._size:  # the port is free for the next job
                self.stop_listening()
        for line in lines:
            fields = dict(each.partition("=")[::2] for each in line.decode().split())
            reply = self._reply(fields.get("cmd", ""), fields.get("key", ""), fields.get("value"))
            if reply is None:  # such as `abort`; MPICH gives up when the connection closes
                return
            connection.sendall(f"cmd={reply}\n".encode())

    def _reply(self, command: str, key: str, value: str | None) -> str | None:
        match command:
            case "get_my_kvsname":
                return f"my_kvsname kvsname={self._job} rc=0"
            case "get_universe_size":
                return f"universe_size size={self._size} rc=0"
            case "put":
                self._values[key] = value or ""
                return "put_result rc=0"
            case "get" if key in self._values:
                return f"get_result rc=0 value={self._values[key]}"
            case "get":
                return "get_result rc=1 msg=not_found"
            case "barrier_in":
                self._barrier.wait()
                return "barrier_out rc=0"
        return _FIXED_REPLIES.get(command)


def process_mapping(hosts: list[str]) -> str:
    """Which ranks share a machine, as blocks of a first machine, machines, and ranks on each."""
    numbers = {host: number for number, host in enumerate(dict.fromkeys(hosts))}
    blocks: list[list[int]] = []
    for host, run in itertools.groupby(hosts):
        count = len(list(run))
        if blocks and blocks[-1][2] == count and sum(blocks[-1][:2]) == numbers[host]:
            blocks[-1][1] += 1
        else:
            blocks.append([numbers[host], 1, count])
    text = ",".join("({},{},{})".format(*block) for block in blocks)
    # MPICH compares host names itself when the mapping is empty.
    return f"(vector,{text})" if len(text) < _MAX_VALUE - 16 else ""


def _main() -> None:
    descriptor, size, token = json.load(sys.stdin)  # anyone can read a process's arguments
    if not os.fork():  # it may outlive rank 0, so it is not its child
        Coordinator(socket.socket(fileno=descriptor), size, token).is_finished.wait()


if __name__ == "__main__":
    _main()
