"""How a rank finds the others, when no MPI launcher has done that for it."""

from __future__ import annotations

import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rushlight._core.warn import warn
from rushlight.distributed import _coordinator, _network
from rushlight.distributed._boards import Board
from rushlight.distributed._coordinator import send_json
from rushlight.distributed._environment import changed_variables, has_several_nodes
from rushlight.distributed._errors import DistNetworkError, DistStoreError
from rushlight.distributed._network import LOOPBACK, Address, Link, connect, is_loopback, machine


@dataclass(frozen=True)
class Invitation:
    """A coordinator that is already running."""

    address: Address | str
    token: str


class CoordinatorClient(Link):
    """A rank's connection to the coordinator."""

    def __init__(self, connection: socket.socket, token: str, rank: int, size: int) -> None:
        super().__init__(connection)
        self.is_local = False  # whether all ranks are on this machine
        self.failures: dict[int, tuple[str, float]] = {}  # how, and when this rank heard
        self.outside_port: int | None = None
        self.advice = ""  # for when ranks do not come
        self._rank, self._size, self._job = rank, size, ""
        self._missing: list[int] = []
        self.send(rank=rank, size=size, host=machine(), token=token)
        # A loader's workers would keep it open, and so hide this rank's death.
        os.register_at_fork(after_in_child=connection.close)

    def listen(self, seconds: float = 0) -> None:
        """Take in the coordinator's news."""
        for message in self.receive(seconds):
            self._note(message)

    def _note(self, message: Any) -> None:
        match message:
            case {"missing": missing}:
                self._missing = missing
            case {"port": port}:
                self.outside_port = port
            case {"job": job, "is_local": is_local}:
                self._job, self.is_local = job, is_local
            case {"failed": rank, "how": how}:
                self.failures[rank] = how, time.monotonic()
            case {"refused": reason}:
                raise DistStoreError(f"rank {self._rank} cannot join: {reason}")

    def is_waiting(self, deadline: float) -> bool:
        """Wait a moment for the others, and say whether some have yet to come."""
        self.listen(0 if self._job else _network.RETRY_SECONDS)
        for rank, (how, _) in self.failures.items():
            raise DistStoreError(f"the ranks cannot start: rank {rank} {how}")
        if self._job:
            return False
        if self.is_lost:
            raise DistNetworkError(
                "the ranks cannot start: the connection to their meeting place was closed"
            )
        if time.monotonic() >= deadline:
            raise DistStoreError(
                f"init_process_group timed out: ranks {self._missing} of {self._size} have not "
                f"arrived. {self.advice}".removesuffix(". ")
            )
        return True

    @contextlib.contextmanager
    def as_pmi_server(self) -> Iterator[None]:
        """MPICH, if it starts within the block, takes the coordinator for its only launcher."""
        connection = socket.socket(self.connection.family)
        connection.connect(self.connection.getpeername())
        send_json(connection, job=self._job)
        others = ("PMI_", "PMIX_", "OMPI_COMM_WORLD_", "MPI_LOCAL", "MPIR_CVAR_PMI_VERSION")
        hidden = dict.fromkeys(name for name in os.environ if name.startswith(others))
        own = {"PMI_FD": connection.detach(), "PMI_RANK": self._rank, "PMI_SIZE": self._size}
        with changed_variables(hidden | {name: str(value) for name, value in own.items()}):
            yield

    def close(self, error: str | None) -> None:
        self.send(error=error and error[:2000])
        self.connection.close()


def rendezvous(
    place: Invitation | Board | Address, rank: int, size: int, seconds: float
) -> CoordinatorClient:
    """Wait until all ranks have come. Unless a launcher runs a coordinator, rank 0 starts one."""
    deadline = time.monotonic() + seconds
    with contextlib.ExitStack() as cleanup:
        if not isinstance(place, (tuple, Invitation)):
            cleanup.callback(place.close)
        if rank or isinstance(place, Invitation):
            connection, token = _join(place, deadline)
        elif isinstance(place, tuple):
            connection, token = _host(place, size, ""), ""
        else:
            connection = _host((LOOPBACK, 0), size, token := secrets.token_hex(16))
        client = CoordinatorClient(connection, token, rank, size)
        try:
            if not rank and isinstance(place, tuple):
                _advise(place[0], client, size, deadline)
            elif not rank and not isinstance(place, (tuple, Invitation)):
                _attend(place, client, token, deadline)
            while client.is_waiting(deadline):
                pass
        except BaseException as error:
            client.close(f"{type(error).__name__}: {error}")
            raise
    return client


def _attend(board: Board, client: CoordinatorClient, token: str, deadline: float) -> None:
    """Post the coordinator's address, and an outside one if another machine calls for it."""
    notice = [machine(), token, client.connection.getpeername()[1], socket.gethostname()]
    board.post(json.dumps([*notice, None]))
    while not board.is_called_from_afar():
        if not client.is_waiting(deadline):
            return
    client.send(listen="everywhere")
    while client.is_waiting(deadline):
        if client.outside_port:
            board.post(json.dumps([*notice, client.outside_port]))
            return


def _advise(host: str, client: CoordinatorClient, size: int, deadline: float) -> None:
    """Warn if the ranks are late, and the host's name may have misled the user."""
    resolved = client.connection.getpeername()[0]
    is_a_name = not is_loopback(host) and host not in _network.EVERYWHERE
    if is_a_name and is_loopback(resolved) and not has_several_nodes(size):
        client.advice = (
            f"Rank 0 listens on loopback only, since {host} is {resolved} on its machine. "
            "Ranks on other machines need its outside address in place of that name"
        )
        late = time.monotonic() + _network.QUIET_SECONDS
        while client.is_waiting(deadline):
            if time.monotonic() > late:
                warn(f"init_process_group still waits for other ranks. {client.advice}")
                return


def _host(address: Address, size: int, token: str) -> socket.socket:
    """Start a coordinator, and connect first, so that it ends with the job whatever happens."""
    try:
        listener = _network.listen(address, has_several_nodes(size))
    except OSError as error:
        raise DistNetworkError(
            f"rank 0 cannot listen at {address[0]}:{address[1]}: {error}. "
            "MASTER_ADDR must name its machine, and MASTER_PORT a free port"
        ) from None
    with listener:
        connection = socket.create_connection(_network.own_address(listener))
        subprocess.run(
            [sys.executable, "-I", "-S", _coordinator.__file__],
            input=json.dumps([listener.fileno(), size, token]).encode(),
            pass_fds=[listener.fileno()],
            stdout=subprocess.DEVNULL,
            start_new_session=True,
            check=True,
        )
    return connection


def _join(place: Invitation | Board | Address, deadline: float) -> tuple[socket.socket, str]:
    """A connection to the coordinator, and its token."""

    def attempt() -> tuple[socket.socket, str]:
        found = _invitation_at(place)
        return connect(found.address, deadline), found.token

    try:
        return attempt() if isinstance(place, Invitation) else _network.retried(attempt, deadline)
    except OSError as error:
        problem = "the job that `rushlight run` started takes no more ranks"
        if not isinstance(place, Invitation):
            name = f"{place[0]}:{place[1]}" if isinstance(place, tuple) else place
            problem = f"init_process_group timed out: rank 0 cannot be reached at {name}"
        raise DistNetworkError(f"{problem}: {error}") from None


def _invitation_at(place: Invitation | Board | Address) -> Invitation:
    if isinstance(place, Invitation):
        return place
    if isinstance(place, tuple):
        return Invitation(place, "")
    try:
        where, token, local_port, host, outside_port = json.loads(place.read())
    except (ValueError, TypeError):
        raise FileNotFoundError("what is written there is no address") from None
    if where == machine():
        return Invitation((LOOPBACK, local_port), token)
    if outside_port is None:
        place.call_from_afar()
        raise ConnectionError("it does not listen outside its machine")
    return Invitation((place.host or host, outside_port), token)
