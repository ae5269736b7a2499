"""Runs the few kernels of an eager call with as little as possible done on the host.

Addresses, and numbers from the host, go in the kernels' parameters, so nothing is copied ahead.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Sequence

from rushlight._backends.cuda import driver
from rushlight._backends.cuda.blas import cublas_of
from rushlight._backends.cuda.launches import ROOM, GpuLaunch
from rushlight._backends.cuda.program import GpuCode, GpuProgram
from rushlight._backends.cuda.schedule import GemmCall
from rushlight._backends.native.launch import FIRST_ARGUMENT, Location
from rushlight._compiler import ir
from rushlight._compiler.executable import Run
from rushlight._core.devices import device
from rushlight._core.hardware import address_of, data_of, memory_of
from rushlight._core.tensor import Array

Runner = Callable[[Sequence[Array], Run], bool]
_ROOM = struct.Struct(f"{ROOM}q")
_EMPTY = (0,) * ROOM
_SLOT = 16  # bytes for a number
_Call = Callable[[list[int], Sequence[int]], None]  # takes the table and the room's words


class EagerProgram:
    """Whether each array is on the host must be the same on every run."""

    def __init__(self, lowered: ir.Program, inputs: int, home: device) -> None:
        self._code = GpuCode(lowered, inputs, home, is_replayed=False)
        self._runner: Runner | None = None
        self.is_one_kernel = len(self._code.plan.launches) == 1 and not self._code.plan.can_fail

    def run(self, arrays: Sequence[Array], run: Run) -> bool:
        """As `GpuProgram.run`."""
        if self._runner is None:
            self._runner = _direct(self._code, arrays) or GpuProgram(self._code).run
        return self._runner(arrays, run)


def _direct(code: GpuCode, arrays: Sequence[Array]) -> Runner | None:
    sizes = {slot: n for slot, n in (code.input_bytes | code.output_bytes).items() if n}
    on_host = [slot for slot in sizes if memory_of(arrays[slot - FIRST_ARGUMENT]) is None]
    on_gpu = [(slot, slot - FIRST_ARGUMENT) for slot in sizes if slot not in on_host]
    fits = all(sizes[x] <= _SLOT and x in code.input_bytes.keys() - code.written for x in on_host)
    if code.plan.can_fail or not fits or len(on_host) * _SLOT > _ROOM.size:
        return None
    calls: list[_Call] = []
    for launch in code.plan.launches:
        if isinstance(launch, GpuLaunch) and launch.is_by_value:
            calls.append(_kernel_call(launch, on_host, code.home))
        elif isinstance(launch, GemmCall) and not on_host:
            calls.append(_gemm_call(launch, code.home))
        else:
            return None
    home, arena_bytes = code.home, code.plan.arena_bytes
    empty = [0, code.constants.pointer.ptr, *[0] * (code.slots - 2)]
    numbers = [(slot - FIRST_ARGUMENT, sizes[slot]) for slot in on_host]
    pack = struct.Struct(
        f"{_SLOT}s" * len(numbers) + "x" * (_ROOM.size - _SLOT * len(numbers))
    ).pack

    def run(arrays: Sequence[Array], _: Run) -> bool:
        table, room = empty.copy(), _EMPTY
        for slot, at in on_gpu:
            table[slot] = address_of(arrays[at])
        if numbers:
            parts = [ctypes.string_at(data_of(arrays[at]), size) for at, size in numbers]
            room = _ROOM.unpack(pack(*parts))
        with driver.on(home):
            if arena_bytes:
                table[0] = (_arena := driver.allocate_here(arena_bytes, home)).pointer.ptr
            for call in calls:
                call(table, room)
        return True

    return run


def _kernel_call(launch: GpuLaunch, on_host: list[int], home: device) -> _Call:
    queue = driver.launcher(launch, home)
    fixed, places = list[int](), list[tuple[int, int, int]]()
    for at, word in enumerate(launch.words):
        if isinstance(word, Location) and word.slot in on_host:
            word = ~(8 * (1 + len(launch.words)) + _SLOT * on_host.index(word.slot) + word.offset)
        elif isinstance(word, Location):
            places.append((at, *word))
            word = 0
        fixed.append(word)

    def call(table: list[int], room: Sequence[int]) -> None:
        words = fixed.copy()
        for at, slot, offset in places:
            words[at] = table[slot] + offset
        queue([0, *words, *room])

    return call


def _gemm_call(gemm: GemmCall, home: device) -> _Call:
    multiply = cublas_of(home).multiply
    return lambda table, _: multiply(gemm, [table[slot] + offset for slot, offset in gemm.places])
