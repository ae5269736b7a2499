"""Messages from one rank to another.

A rank takes in whatever has been sent to it whenever it waits for anything, and matches receives
with messages itself. So the order in which two ranks send and receive cannot block them, any tag
will do, and a message of the wrong size is an error that can be explained.
"""

from __future__ import annotations

import collections
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rushlight._core.tensor import Array
from rushlight.distributed._operation import Operation, pieces

EXIT_NOTICE = "exit"  # the topic of a rank's last message
_LENGTH_BYTES = 4
_LAST, _MORE = range(2)  # MPI's tags, for the pieces of a message
_NOTHING = np.empty(0, np.uint8)


class Message(NamedTuple):
    source: int
    topic: str
    note: Any
    payload: Array


class Sending(Operation):
    requests: collections.deque[Any]
    number: int  # among those to the same rank

    def departed_peer(self, exits: dict[int, Any]) -> int | None:
        (peer,) = self.peers
        return peer if peer in exits and exits[peer]["received"] < self.number else None


class Receiving(Operation):
    topic: str

    def accepts(self, message: Message) -> bool:
        return message.topic == self.topic and message.source in self.peers

    def departed_peer(self, exits: dict[int, Any]) -> int | None:
        return self.peers[0] if all(peer in exits for peer in self.peers) else None


class Mailbox:
    def __init__(self, mpi: Any, communicator: Any) -> None:
        self.exits: dict[int, Any] = {}
        self.sending: list[Sending] = []
        self.received = collections.Counter[int]()
        self._mpi, self._communicator, self._status = mpi, communicator, mpi.Status()
        self._sent = collections.Counter[int]()
        self._arriving: dict[int, collections.deque[tuple[Any, Array, int]]] = {}
        self._begun: dict[int, list[Array]] = {}  # the pieces so far, by their sender
        self._unexpected: list[Message] = []
        self._posted: list[Receiving] = []

    @property
    def pieces_under_way(self) -> int:
        return sum(map(len, self._arriving.values()))

    def send(
        self, name: str, peer: int, topic: str, seconds: float, note: Any, payload: Array = _NOTHING
    ) -> Sending:
        """`note` goes as JSON, after the bytes of `payload`. Both are copied."""
        label = json.dumps([topic, note]).encode()
        trailer = np.frombuffer(label + len(label).to_bytes(_LENGTH_BYTES), np.uint8)
        operation = Sending(name, (peer,), seconds)
        *first, last = pieces(np.concatenate([payload, trailer]))
        start = self._communicator.Isend
        operation.requests = collections.deque(start(piece, peer, _MORE) for piece in first)
        operation.requests.append(start(last, peer, _LAST))
        self._sent[peer] += 1
        operation.number = self._sent[peer]
        self.sending.append(operation)
        return operation

    def receive(self, name: str, peers: Sequence[int], topic: str, seconds: float) -> Receiving:
        receive = Receiving(name, peers, seconds)
        receive.topic = topic
        for position, message in enumerate(self._unexpected):
            if receive.accepts(message):
                receive.finish(self._unexpected.pop(position))
                return receive
        self._posted.append(receive)
        return receive

    def advance(self) -> None:
        for operation in self.sending:
            while operation.requests and operation.requests[0].Test():
                operation.requests.popleft()
                operation.steps += 1
            if not operation.requests:
                operation.finish()
        self.sending = [each for each in self.sending if not each.is_done]
        status = self._status
        while found := self._communicator.Improbe(status=status):
            buffer = np.empty(status.Get_count(self._mpi.BYTE), np.uint8)
            queue = self._arriving.setdefault(status.Get_source(), collections.deque())
            queue.append((found.Irecv(buffer), buffer, status.Get_tag()))
        for source, queue in list(self._arriving.items()):
            while queue and queue[0][0].Test():  # a short one must not overtake a long one
                _, buffer, tag = queue.popleft()
                self._begun.setdefault(source, []).append(buffer)
                if tag == _LAST:
                    parts = self._begun.pop(source)
                    self._deliver(source, np.concatenate(parts) if parts[1:] else buffer)
            if not queue:
                del self._arriving[source]

    def _deliver(self, source: int, buffer: Array) -> None:
        end = len(buffer) - _LENGTH_BYTES
        start = end - int.from_bytes(buffer[end:].tobytes())
        topic, note = json.loads(buffer[start:end].tobytes())
        self.received[source] += 1
        if topic == EXIT_NOTICE:
            self.exits[source] = note
            return
        message = Message(source, topic, note, buffer[:start])
        self._posted = [each for each in self._posted if not each.is_abandoned]
        for receive in self._posted:
            if receive.accepts(message):
                self._posted.remove(receive)
                receive.finish(message)
                return
        self._unexpected.append(message)
