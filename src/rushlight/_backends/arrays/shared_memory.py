"""Memory that processes share, and how one hands it to another.

It normally has no name, so that nothing is left behind when its processes are killed. Each process
then keeps a descriptor of it, which a receiver must fetch while the sender lives. With named files
it needs neither: each holder, and each message on its way, has a hard link of its own.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import mmap
import os
import threading
import weakref
from typing import TYPE_CHECKING

import numpy as np

from rushlight._backends.tuning import SLAB_MAX_BYTES, SLAB_MIN_BYTES, SLAB_PIECES
from rushlight._core.tensor import Array

if TYPE_CHECKING:
    from multiprocessing.resource_sharer import DupFd

_FOLDER_VARIABLE = "RUSHLIGHT_SHARED_FOLDER"  # how child processes find their parent's
_REMOVER = 'trap "" HUP INT TERM; read _; rm -rf -- "$0"'


class SharedBlock:
    """A mapping of the start of a file. Python's own `mmap` would take a second descriptor."""

    def __init__(self, descriptor: int, size: int, path: str | None) -> None:
        from multiprocessing.util import Finalize

        libc, access = _libc(), mmap.PROT_READ | mmap.PROT_WRITE
        address = libc.mmap(None, size, access, mmap.MAP_SHARED, descriptor, 0)
        if address == ctypes.c_void_p(-1).value:
            raise OSError(code := ctypes.get_errno(), os.strerror(code))
        weakref.finalize(self, libc.munmap, address, size).atexit = False
        self.address, self.size, self.path = address, size, path
        self.__array_interface__ = {
            "version": 3, "shape": (size,), "typestr": "|u1", "data": (address, False)
        }  # fmt: skip
        if path is None:
            self.descriptor = os.dup(descriptor)
            weakref.finalize(self, os.close, self.descriptor).atexit = False
        else:  # which also runs when a child process ends, after its queues have sent all
            Finalize(self, _remove, (path,), exitpriority=-100)

    def piece(self, offset: int, nbytes: int) -> Array:
        return np.asarray(self)[offset : offset + nbytes]

    def __reduce__(self) -> tuple[object, ...]:
        from multiprocessing import context, reduction

        if self.path is not None:
            os.link(self.path, link := _new_path(os.path.dirname(self.path)))
            return _opened, (link, self.size)
        if (launch := context.get_spawning_popen()) is not None:
            _awaiting_launch.setdefault(launch, []).append(self)
        return _fetched, (reduction.DupFd(self.descriptor), self.size)


_mapped: weakref.WeakValueDictionary[tuple[int, int, int], SharedBlock]
_mapped = weakref.WeakValueDictionary()  # so that what arrives twice has one address
# A process is started only after its arguments are pickled, and by then some may have been freed.
_awaiting_launch: weakref.WeakKeyDictionary[object, list[SharedBlock]] = weakref.WeakKeyDictionary()


@functools.cache
def _libc() -> ctypes.CDLL:
    libc, pointer, size = ctypes.CDLL(None, use_errno=True), ctypes.c_void_p, ctypes.c_size_t
    libc.mmap.argtypes = pointer, size, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long
    libc.mmap.restype, libc.munmap.argtypes = pointer, (pointer, size)
    return libc


def _remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def _new_path(folder: str) -> str:
    return os.path.join(folder, f"rushlight-{os.urandom(12).hex()}")


def block_over(descriptor: int, size: int, path: str | None = None) -> SharedBlock:
    """The descriptor stays the caller's, and the link at `path` does not."""
    status = os.fstat(descriptor)
    block = _mapped.get(key := (status.st_dev, status.st_ino, size))
    if block is None:
        block = _mapped[key] = SharedBlock(descriptor, size, path)
    elif path is not None:
        _remove(path)
    return block


def _opened(path: str, size: int) -> SharedBlock:
    with open(path, "r+b", buffering=0) as file:
        return block_over(file.fileno(), size, path)


def _fetched(handle: DupFd, size: int) -> SharedBlock:
    try:
        descriptor = handle.detach()
    except (ConnectionError, EOFError, FileNotFoundError) as error:
        raise RuntimeError(
            "the process that sent this tensor has ended, and its memory with it. Keep it alive "
            "until the tensor is received, or call set_sharing_strategy('file_system') first"
        ) from error
    with open(descriptor, "r+b", buffering=0):
        return block_over(descriptor, size)


def _folder_for_names() -> str:
    """A shell removes it when this process has ended, however that came about."""
    import tempfile

    if not os.path.isdir(folder := os.environ.get(_FOLDER_VARIABLE, "")):
        home = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
        folder = os.environ[_FOLDER_VARIABLE] = tempfile.mkdtemp(prefix="rushlight-", dir=home)
        reader, _held_until_exit = os.pipe()
        actions = [(os.POSIX_SPAWN_DUP2, reader, 0)]
        arguments = ["sh", "-c", _REMOVER, folder]
        os.posix_spawn(
            "/bin/sh", arguments, {"PATH": os.defpath}, file_actions=actions, setsid=True
        )
        os.close(reader)
    return folder


class _Allocator:
    """Small storages of about one size share a block, so that descriptors do not run out."""

    def __init__(self) -> None:
        self.folder: str | None = None
        self.restart()

    def restart(self) -> None:
        """A forked process must not fill the blocks that its parent is filling."""
        self.lock = threading.RLock()
        self._filling: dict[int, tuple[weakref.ref[SharedBlock], int]] = {}

    def use_names(self, is_named: bool) -> None:
        with self.lock:
            self.folder = _folder_for_names() if is_named else None
            self._filling.clear()

    def allocate(self, nbytes: int) -> Array:
        if nbytes > SLAB_MAX_BYTES:
            return self._new_block(nbytes).piece(0, nbytes)
        size = max(1 << (nbytes - 1).bit_length(), SLAB_MIN_BYTES)
        with self.lock:
            latest, offset = self._filling.get(size, (None, 0))
            block = None if latest is None else latest()
            if block is None or offset == block.size:
                block, offset = self._new_block(size * SLAB_PIECES), 0
            self._filling[size] = weakref.ref(block), offset + size
        return block.piece(offset, nbytes)

    def _new_block(self, size: int) -> SharedBlock:
        import tempfile

        path = self.folder and _new_path(self.folder)
        if path is None and hasattr(os, "memfd_create"):
            with open(os.memfd_create("rushlight"), "r+b", buffering=0) as memory:
                memory.truncate(size)
                return block_over(memory.fileno(), size)
        with open(path, "x+b") if path else tempfile.TemporaryFile() as file:
            try:
                file.truncate(size)
                if hasattr(os, "posix_fallocate"):  # or a full disk would be a signal, later
                    os.posix_fallocate(file.fileno(), 0, size)
                return block_over(file.fileno(), size, path)
            except OSError:
                if path:
                    _remove(path)
                raise


allocator = _Allocator()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=allocator.restart)
