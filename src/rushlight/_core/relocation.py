"""Moves a storage to other memory, and with it every tensor that shows it."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import CodeType, FrameType

import numpy as np

from rushlight._core import deferral, devices, dtypes, hardware, holders, ownership
from rushlight._core.gpus import Allocation
from rushlight._core.kinds import Indirect, Level, Valueless, kind_of, open_dry_run
from rushlight._core.spec import Spec, make_spec
from rushlight._core.state import not_replayable
from rushlight._core.tensor import Array, Storage, Tensor, alias, storage_of

# A tensor stands for its storage, whose other tensors are then quicker to find.
Owner = Tensor | Storage
_SECONDS_FOR_A_WRITE = 60

# A queue sends tensors on a thread of its own, while the program goes on writing them. So writes to
# the storage that is moving wait, and the move waits for those that had begun. Since only a move
# pays for that, it finds them by their frames.
moving = 0  # the id of that storage
moves = 0  # how many have ended
_lock = threading.RLock()
_waiting: set[int] = set()
_WRITERS: set[CodeType] = {alias.__code__}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class _Outside(Valueless):
    """The kind of a tensor whose storage has shrunk, until that is large enough again."""

    def error(self) -> RuntimeError:
        return RuntimeError(f"{self.noun} cannot be used; resize_() the storage to hold it")

    def new(self, spec: Spec) -> Tensor:
        raise self.error()

    def values(self, tensor: Tensor, how: str) -> Array:
        raise self.error()


OUTSIDE = _Outside("a tensor that lies outside its storage", accepts_real_operands=True)


def storage_behind(owner: Owner) -> Storage:
    return owner if isinstance(owner, Storage) else storage_of(owner)


def _holders(owner: Owner) -> list[Tensor]:
    found = holders.of_storage(owner) if isinstance(owner, Storage) else holders.of_tensor(owner)
    return [each for each in found if hasattr(each, "_array_")]  # another thread may be making one


def note_writers(*functions: Callable[..., object]) -> None:
    """Name the functions within which memory is being written, or given to a new tensor."""
    _WRITERS.update(each.__code__ for each in functions)


@contextlib.contextmanager
def no_moves() -> Iterator[None]:
    """Waits for the move that is under way, if any. No other thread begins one within the block."""
    _waiting.add(thread := threading.get_ident())
    try:
        with _lock:
            _waiting.discard(thread)
            yield
    finally:
        _waiting.discard(thread)


def _writes_of_others() -> Iterator[FrameType]:
    frame: FrameType | None
    for thread, frame in sys._current_frames().items():
        is_running = thread != threading.get_ident() and thread not in _waiting
        while is_running and frame is not None:
            if frame.f_code in _WRITERS:
                yield frame
            frame = frame.f_back


def _let_others_finish() -> None:
    begun, deadline = set(_writes_of_others()), time.monotonic() + _SECONDS_FOR_A_WRITE
    while begun and time.monotonic() < deadline:
        time.sleep(1e-4)
        begun.intersection_update(_writes_of_others())


def move(owner: Owner, memory: Array) -> None:
    """Go to these bytes, and take along as many of the old ones as fit."""
    global moving, moves
    not_replayable("moves a tensor's storage")
    with _lock:
        moving = id(storage_behind(owner))
        try:
            _let_others_finish()
            _switch(memory, _holders(owner), storage_behind(owner))
            if threading.active_count() > 1:  # which may have made views meanwhile
                _let_others_finish()
                _show(_holders(owner), storage_behind(owner))
        finally:
            moves += 1
            moving = 0


def _switch(memory: Array, tensors: list[Tensor], storage: Storage) -> None:
    deferral.flush()
    if count := min(storage.nbytes, memory.nbytes):
        hardware.assign(memory[:count], ownership.bytes_of(storage.memory)[:count])
    storage.memory, storage.nbytes = memory, memory.nbytes
    storage.is_external = ownership.is_external(memory)
    _show(tensors, storage)


def _show(tensors: list[Tensor], storage: Storage) -> None:
    for each in tensors:
        if kind_of(each) in (None, OUTSIDE):
            spec = each._spec_
            if not spec.numel or each._offset_ + spec.span <= storage.nbytes:
                each._array_ = storage.window(spec, each._offset_)
            else:
                each._kind_, each._inner_, each._array_ = OUTSIDE, None, None  # type: ignore[assignment]


def is_resizable(storage: Storage) -> bool:
    """Whether nothing outside the library would be left behind on the old memory."""
    if storage.memory is None:
        return True
    if hardware.memory_of(storage.memory) is not None:
        return hasattr(storage, "allocation")
    return ownership.is_own(storage.memory) and ownership.loan_of(storage) is None


def resize(owner: Owner, nbytes: int, device: devices.device) -> None:
    """Give a storage another size. On the host, new bytes are zero."""
    not_replayable("resizes a tensor's storage")
    spec = make_spec((nbytes,), dtypes.uint8, device)
    if storage_behind(owner).memory is None:
        storage_behind(owner).nbytes = nbytes
        return
    if not is_resizable(storage_behind(owner)):
        raise RuntimeError(
            "this storage is not resizable, since its memory is shared with NumPy, a buffer, a "
            "file or another process; clone() the tensor first"
        )
    allocation = Allocation(spec) if device.type == "cuda" else None
    if device in hardware.devices:
        move(owner, hardware.new_memory(spec))
    elif isinstance(block := ownership.block_of(storage_behind(owner).memory), bytearray):
        move(owner, np.ndarray(nbytes, np.uint8, type(block)(nbytes)))  # pinned memory stays so
    else:
        move(owner, np.zeros(nbytes, np.uint8))
    if allocation is not None:
        storage_behind(owner).allocation = allocation


def can_grow(tensor: Tensor) -> bool:
    """Whether its elements lie in its storage as its spec says, which those of a batch do not."""
    while isinstance(kind := kind_of(tensor), Level):
        if tensor._inner_ is None or tensor._inner_._spec_.ndim != tensor._spec_.ndim:
            return False
        tensor = tensor._inner_
    return (kind is None or isinstance(kind, (Valueless, Indirect))) and open_dry_run() is None


def make_room(tensor: Tensor, spec: Spec) -> None:
    """Grow a tensor's storage, if it must, so that it could have this spec where it starts."""
    needed = tensor._offset_ + spec.span
    if spec.numel and needed > storage_of(tensor).nbytes:
        resize(tensor, needed, spec.device)
