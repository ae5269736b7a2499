"""Sockets for ranks and launchers to meet by. None listens outside unless the job needs it to."""

from __future__ import annotations

import contextlib
import ipaddress
import json
import os
import select
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from rushlight.distributed._coordinator import listen_everywhere, send_json

T = TypeVar("T")
Address = tuple[str, int]

LOOPBACK = "127.0.0.1"
EVERYWHERE = ("0.0.0.0", "::")
RETRY_SECONDS = 0.05
QUIET_SECONDS = 20.0  # of waiting for others, before a hint at why they may not come
_CONNECT_SECONDS = 10.0
_MAX_LINE = 2**16


def machine() -> str:
    """Equal for processes that share a loopback interface. Containers can share a name alone."""
    parts = [socket.gethostname()]
    with contextlib.suppress(OSError):
        parts.append(os.readlink("/proc/self/ns/net"))
        parts.append(Path("/proc/sys/kernel/random/boot_id").read_text().strip())
    return " ".join(parts)


def is_loopback(host: str) -> bool:
    """Whether a host is spelled as a loopback address, whatever it resolves to."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.partition(".")[0] in ("localhost", "ip6-localhost")


def listen(address: Address, has_several_nodes: bool) -> socket.socket:
    """Listen at that address alone, unless other nodes know its name by another one."""
    found = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)
    family, *_, local = min(found, key=lambda each: each[0] != socket.AF_INET)
    # Some systems give their own name a loopback address, which no other machine can reach.
    if has_several_nodes and is_loopback(str(local[0])) and not is_loopback(address[0]):
        return listen_everywhere(address[1])
    return socket.create_server(local, family=family, backlog=socket.SOMAXCONN)


def own_address(listener: socket.socket) -> Address:
    """Where its own machine reaches a listener."""
    host, port = listener.getsockname()[:2]
    return LOOPBACK if host in EVERYWHERE else host, port


def connect(address: Address | str, deadline: float) -> socket.socket:
    """One attempt, at a host and port or at the path of a Unix socket."""
    if not isinstance(address, str):
        seconds = min(max(deadline - time.monotonic(), RETRY_SECONDS), _CONNECT_SECONDS)
        return socket.create_connection(address, seconds)
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(address)
    except OSError:
        connection.close()
        raise
    return connection


def retried(attempt: Callable[[], T], deadline: float) -> T:
    """Repeat what fails until its peer is there. The last `OSError` is raised."""
    while True:
        try:
            return attempt()
        except OSError:
            if time.monotonic() >= deadline:
                raise
        time.sleep(RETRY_SECONDS)


class Link:
    """A connection that carries lines of JSON."""

    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(None)
        self.connection, self.is_lost = connection, False
        self._unread = b""

    def send(self, **message: object) -> None:
        send_json(self.connection, **message)

    def receive(self, seconds: float = 0) -> list[Any]:
        """The messages that have come, or that come within the time."""
        if self.is_lost:
            return []
        poll = select.poll()
        poll.register(self.connection, select.POLLIN)
        if not poll.poll(1000 * seconds):
            return []
        try:
            data = self.connection.recv(_MAX_LINE)
            *lines, self._unread = (self._unread + data).split(b"\n")
            messages = list(map(json.loads, lines))
        except (OSError, ValueError):
            data, messages = b"", []
        self.is_lost = not data or len(self._unread) > _MAX_LINE
        return messages
