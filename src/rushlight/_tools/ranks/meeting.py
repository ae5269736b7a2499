"""How the launchers of a job's nodes find each other, and number their ranks.

The head, which becomes node 0, listens at the endpoint until the others have come. It then frees
that port, and runs the ranks' coordinator on another. The connections stay open for the job.
"""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import secrets
import select
import socket
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from rushlight._tools.ranks.flags import Job
from rushlight._tools.ranks.nodes import Head, Member, Node, Place
from rushlight.distributed import _network
from rushlight.distributed._coordinator import Coordinator, listen_everywhere
from rushlight.distributed._errors import DistNetworkError, DistStoreError
from rushlight.distributed._network import Link

_MAX_FOLDER_BYTES = 80  # a socket's whole path may have about 100


def meet(job: Job, cleanup: contextlib.ExitStack) -> Node:
    """Wait for the other nodes, if there are any."""
    if job.nodes == 1:
        return _alone(job, cleanup)
    deadline = time.monotonic() + job.seconds_to_meet

    def attempt() -> Node:
        if (listener := _listener(job)) is None:
            return _join(job, deadline, cleanup)
        with listener:
            return _lead(job, listener, deadline, cleanup)

    try:
        return _network.retried(attempt, deadline)
    except OSError as error:
        raise DistNetworkError(
            f"node 0 cannot be reached at {_name(job)} within {job.seconds_to_meet:g} s: {error}"
        ) from None


def _name(job: Job) -> str:
    return "{}:{}".format(*job.endpoint)


def _coordinator(
    listener: socket.socket, size: int, cleanup: contextlib.ExitStack
) -> tuple[Coordinator, str]:
    token = secrets.token_hex(16)
    coordinator = Coordinator(cleanup.enter_context(listener), size, token)
    cleanup.callback(coordinator.stop_listening)
    return coordinator, token


def _alone(job: Job, cleanup: contextlib.ExitStack) -> Head:
    is_too_deep = len(os.fsencode(tempfile.gettempdir())) > _MAX_FOLDER_BYTES
    folder = cleanup.enter_context(tempfile.TemporaryDirectory(dir="/tmp" if is_too_deep else None))
    address = str(Path(folder, "ranks"))
    listener = socket.create_server(address, family=socket.AF_UNIX, backlog=2 * job.count)
    coordinator, token = _coordinator(listener, job.count, cleanup)
    place = Place(0, 0, job.count, job.master_addr or job.endpoint[0], address, token)
    return Head(job, place, coordinator, {})


def _listener(job: Job) -> socket.socket | None:
    """None unless this node is the head."""
    if job.is_head is not None and not job.is_head:
        return None
    try:
        try:
            return _network.listen(job.endpoint, has_several_nodes=True)
        except OSError as error:
            # The others may know the head by an address that is translated on the way.
            is_foreign = error.errno == errno.EADDRNOTAVAIL or isinstance(error, socket.gaierror)
            if job.is_head and is_foreign:
                return listen_everywhere(job.endpoint[1])
            raise
    except OSError as error:
        if job.is_head:
            raise DistNetworkError(
                f"node 0 cannot listen at {_name(job)}: {error}. Choose a free port, and give "
                "each node a --node-rank of its own"
            ) from None
        return None


def _join(job: Job, deadline: float, cleanup: contextlib.ExitStack) -> Member:
    link = Link(_network.connect(job.endpoint, deadline))
    with contextlib.ExitStack() as unless_admitted:
        unless_admitted.enter_context(link.connection)
        link.send(run_id=job.run_id, nodes=job.nodes, node=job.node, count=job.count)
        while not link.is_lost and time.monotonic() < deadline:
            for message in (messages := link.receive(_network.RETRY_SECONDS)):
                match message:
                    case {"refused": reason}:
                        raise DistStoreError(f"this node cannot join at {_name(job)}: {reason}")
                    case {"place": [node, first, size, master_addr, port, token]}:
                        cleanup.push(unless_admitted.pop_all())
                        host = job.endpoint[0]
                        place = Place(node, first, size, master_addr or host, (host, port), token)
                        return Member(place, link, messages)
        if link.is_lost:
            raise ConnectionError("what listens there is not `rushlight run`, or it has ended")
        raise DistStoreError(
            f"not all {job.nodes} nodes have come to {_name(job)} in {job.seconds_to_meet:g} s"
        )


def _lead(
    job: Job, listener: socket.socket, deadline: float, cleanup: contextlib.ExitStack
) -> Head:
    members = _gather(job, listener, deadline, cleanup)
    starts = list(itertools.accumulate([job.count, *(count for _, count in members)]))
    host = listener.getsockname()[0]
    own = listen_everywhere() if host == "::" else _network.listen((host, 0), False)
    address, size = _network.own_address(own), starts[-1]
    coordinator, token = _coordinator(own, size, cleanup)
    ranks = {}
    for node, ((link, count), first) in enumerate(zip(members, starts, strict=False), 1):
        link.send(place=[node, first, size, job.master_addr, address[1], token])
        ranks[link] = range(first, first + count)
    place = Place(0, 0, size, job.master_addr or job.endpoint[0], address, token)
    return Head(job, place, coordinator, ranks)


def _gather(
    job: Job, listener: socket.socket, deadline: float, cleanup: contextlib.ExitStack
) -> list[tuple[Link, int]]:
    """Each other node's connection and number of ranks, in the order of the nodes."""
    links: list[Link] = []
    members: dict[int, tuple[Link, int]] = {}
    late = time.monotonic() + _network.QUIET_SECONDS
    while missing := [node for node in range(1, job.nodes) if node not in members]:
        if (now := time.monotonic()) > min(late, deadline):
            host, port = listener.getsockname()[:2]
            text = f"nodes {missing[:8]} of {job.nodes} have not come to {host}:{port}"
            text += ", which no other machine can reach" * _network.is_loopback(host)
            if now > deadline:
                raise DistStoreError(f"after {job.seconds_to_meet:g} s, {text}")
            print(f"rushlight: still waiting, since {text}", file=sys.stderr)
            late = deadline
        while select.select([listener], [], [], _network.RETRY_SECONDS)[0]:
            links.append(Link(cleanup.enter_context(listener.accept()[0])))
        for link in links:
            for message in link.receive():
                _admit(job, link, message, members)
            if link.is_lost:
                link.connection.close()
        links = [link for link in links if not link.is_lost]
        members = {node: each for node, each in members.items() if not each[0].is_lost}
    return [members[node] for node in sorted(members)]


def _admit(job: Job, link: Link, message: Any, members: dict[int, tuple[Link, int]]) -> None:
    free = [node for node in range(1, job.nodes) if node not in members]
    match message:
        case {"run_id": run_id} if run_id != job.run_id:
            link.send(refused="the job there has another --rdzv-id")
        case {"nodes": nodes} if nodes != job.nodes:
            link.send(refused=f"the job there has {job.nodes} nodes, not {nodes}")
        case {"run_id": _, "node": int() | None as node, "count": int(count)} if count > 0:
            if free and (node is None or node in free):
                members[node or free[0]] = link, count
            else:
                link.send(refused="another node has already taken its place; check --node-rank")
