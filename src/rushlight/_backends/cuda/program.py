"""A lowered graph as kernels on one GPU, and what it takes to run them on arrays.

Kernels find tensors through a table, and sizes in their words, so a CUDA graph serves for any.
cuBLAS cannot: its addresses and sizes are in the graph. So an input of its that keeps moving is
copied to a place that does not, and with changing sizes its calls come between graphs.
"""

from __future__ import annotations

import functools
import itertools
import operator
import threading
import weakref
from collections.abc import Callable, Sequence

import cupy
import numpy as np

from rushlight._backends.cuda import driver
from rushlight._backends.cuda.blas import cublas_of
from rushlight._backends.cuda.launches import ROOM, GpuLaunch, Word
from rushlight._backends.cuda.schedule import GemmCall, GpuScheduler
from rushlight._backends.cuda.staging import Staging
from rushlight._backends.native.launch import ARENA, CONSTANTS, FIRST_ARGUMENT, Location
from rushlight._compiler import ir
from rushlight._compiler.executable import Run, run_eagerly
from rushlight._compiler.passes.schedule import EagerCall
from rushlight._core import hardware
from rushlight._core.devices import device
from rushlight._core.hardware import GpuMemory, address_of, memory_of
from rushlight._core.spec import Spec
from rushlight._core.symbolic import Symbolic
from rushlight._core.tensor import Array

_OFFSET_BITS = 48  # as in prelude.cuh
_MOST_CAPTURES = 3  # for one input, so that weights which move once are not copied ever after
_KEPT_STAGING = 2**12  # bytes, for an eager call


def _encoded(word: Word) -> int:
    return (word.slot + 1) * 2**_OFFSET_BITS + word.offset if isinstance(word, Location) else word


class GpuCode:
    """A program's schedule, with its kernels built and its constants on the GPU."""

    def __init__(self, lowered: ir.Program, inputs: int, home: device, is_replayed: bool) -> None:
        self.home, self.is_replayed = home, is_replayed
        self.plan = GpuScheduler(driver.capacity_of(home), is_replayed).run(lowered, inputs)
        self.kernels = [each for each in self.plan.launches if isinstance(each, GpuLaunch)]
        self.is_new_code = driver.build((each.text for each in self.kernels), home)
        if any(isinstance(each, GemmCall) for each in self.plan.launches):
            cublas_of(home)
        slots = {
            x: FIRST_ARGUMENT + x.op.index for x in lowered.nodes if isinstance(x.op, ir.Argument)
        }
        self.input_bytes = {slot: node.nbytes for node, slot in slots.items()}
        self.written = {slots[node] for node in lowered.commits}
        self.output_bytes = {
            slot: node.nbytes for slot, node in enumerate(lowered.outputs, FIRST_ARGUMENT + inputs)
        }
        self.slots = FIRST_ARGUMENT + inputs + len(lowered.outputs)
        self.constants = driver.allocate(len(self.plan.constants), home)
        if self.plan.constants:
            content = np.frombuffer(self.plan.constants, np.uint8)
            with driver.on(home):
                driver.upload(self.constants.pointer.ptr, content.ctypes.data, content.size)


class Segment:
    """Launches that follow one another, as one CUDA graph if the program is replayed."""

    def __init__(self) -> None:
        self.launches: list[Callable[[], None]] = []
        self.can_fail = False
        self.graph: cupy.cuda.Graph | None = None

    def queue(self) -> None:
        for launch in self.launches:
            launch()

    def replay(self) -> None:
        if self.graph is None:
            self.graph = driver.capture(self.queue)
        self.graph.launch()


class GpuProgram:
    """One that is replayed keeps its memory. It is the `Places` of the run in progress."""

    is_host = False

    def __init__(self, code: GpuCode, has_symbols: bool = False) -> None:
        self.code, self._has_symbols = code, has_symbols
        self.segments: list[Segment | GemmCall | EagerCall] = []
        words, held = list[int | Symbolic](), set[int]()
        this = weakref.proxy(self)  # or a cycle would hold the memory
        for call in code.plan.launches:
            if isinstance(call, EagerCall) or (has_symbols and isinstance(call, GemmCall)):
                self.segments.append(call)
                continue
            if not (self.segments and isinstance(segment := self.segments[-1], Segment)):
                self.segments.append(segment := Segment())
            if isinstance(call, GpuLaunch):
                segment.launches.append(_kernel_call(this, call, words))
                segment.can_fail |= call.can_fail
            else:
                segment.launches.append(functools.partial(GpuProgram._multiply, this, call))
                held.update(slot for slot, _ in call.places if slot >= FIRST_ARGUMENT)
        self._held = sorted(held) if code.is_replayed else []  # graphs have their addresses
        self._words = np.array([getattr(word, "hint", word) for word in words], np.int64)
        self._changing = np.flatnonzero([isinstance(word, Symbolic) for word in words])
        symbolic = [word for word in words if isinstance(word, Symbolic)]
        self._evaluate = symbolic[0].symbols.evaluator(symbolic) if symbolic else None
        self._lock = threading.Lock()  # the stream keeps runs apart, if each is queued as a whole
        self.release_memory()

    def release_memory(self) -> None:
        with self._lock:
            self._reset()

    def _reset(self) -> None:
        self.staging = Staging(self._words, self.code.slots, self.code.home)
        self.arena: GpuMemory | None = None
        self._mirrors: dict[int, GpuMemory] = {}
        self._held_at: dict[int, list[int]] = {}  # the addresses that each has had
        arguments = self.code.slots - FIRST_ARGUMENT
        self._seen: Sequence[weakref.ref[Array] | None] = [None] * arguments
        self._addresses = np.zeros(self.code.slots, np.int64)
        self._addresses[CONSTANTS] = self.code.constants.pointer.ptr
        self._forget_graphs()

    def _forget_graphs(self) -> None:
        for segment in self.segments:
            if isinstance(segment, Segment):
                segment.graph = None

    def run(self, arrays: Sequence[Array], run: Run, meanwhile: Callable[[], object] = int) -> bool:
        """Run on the inputs and then the outputs. False if a check on values fails.

        If the host has to wait at the end, it calls `meanwhile` first.
        """
        with self._lock, driver.on(self.code.home):
            self._arrays = arrays
            try:
                self._prepare(arrays, run)
                return self._execute(run, meanwhile)
            finally:
                self._arrays = ()
                if self._has_symbols or not self.code.is_replayed:
                    self.arena = None
                if not self.code.is_replayed and self.staging.nbytes > _KEPT_STAGING:
                    self._reset()

    def _prepare(self, arrays: Sequence[Array], run: Run) -> None:
        code, staging, addresses = self.code, self.staging, self._addresses
        # An array has one weak reference, which tells cheaply whether it was here last time.
        seen = list(map(weakref.ref, arrays))
        for at in itertools.compress(itertools.count(), map(operator.is_not, seen, self._seen)):
            addresses[FIRST_ARGUMENT + at] = address_of(arrays[at])
        self._seen = seen
        if self._has_symbols or not staging.nbytes:
            self._lay_out(arrays, run)
        if self.arena is None and (nbytes := run.sizes.number(code.plan.arena_bytes)):
            self.arena = driver.allocate_here(nbytes, code.home)
            addresses[ARENA] = self.arena.pointer.ptr
        if self._evaluate:
            staging.words[self._changing] = self._evaluate(*run.sizes.values)
        staging.send(addresses, self._evaluate is not None)
        for slot in self._held:
            address = int(staging.table[slot])
            earlier = self._held_at.setdefault(slot, [address])
            if slot not in self._mirrors and address != earlier[-1]:
                if len(earlier) >= _MOST_CAPTURES:
                    self._mirrors[slot] = driver.allocate_here(code.input_bytes[slot], code.home)
                earlier.append(address)
                self._forget_graphs()
            if slot in self._mirrors:
                driver.copy(self._mirrors[slot].pointer.ptr, address, code.input_bytes[slot])

    def _lay_out(self, arrays: Sequence[Array], run: Run) -> None:
        def on_host(sizes: dict[int, int]) -> dict[int, int]:
            slots = (x for x in sizes if memory_of(arrays[x - FIRST_ARGUMENT]) is None)
            return {slot: n for slot in slots if (n := run.sizes.number(sizes[slot]))}

        read, outputs = on_host(self.code.input_bytes), on_host(self.code.output_bytes)
        written = {slot: read.pop(slot) for slot in self.code.written if slot in read}
        if self.staging.lay_out(read, written, outputs, slack=1 + self._has_symbols):
            self._forget_graphs()

    def _execute(self, run: Run, meanwhile: Callable[[], object]) -> bool:
        staging, may_have_failed = self.staging, False
        for segment in self.segments:
            if isinstance(segment, Segment):
                segment.replay() if self.code.is_replayed else segment.queue()
                may_have_failed |= segment.can_fail
            elif isinstance(segment, GemmCall):
                self._multiply(segment.with_sizes(run.sizes))
            elif (may_have_failed and staging.has_failed()) or not run_eagerly(segment, self, run):
                return False
            else:
                may_have_failed = False
        if not (may_have_failed or staging.has_answers):
            return True
        meanwhile()
        return staging.receive(self._addresses)

    def _multiply(self, call: GemmCall) -> None:
        mirrors, table = self._mirrors, self.staging.table
        addresses = [
            (mirrors[slot].pointer.ptr if slot in mirrors else int(table[slot])) + offset
            for slot, offset in call.places
        ]
        cublas_of(self.code.home).multiply(call, addresses)

    def _place(self, location: Location, spec: Spec) -> Array:
        slot, memory = location.slot, self.arena
        if slot in self.staging.offsets:
            memory = self.staging.block
        elif slot == CONSTANTS:
            memory = self.code.constants
        elif slot != ARENA:
            memory = memory_of(self._arrays[slot - FIRST_ARGUMENT])
        assert memory is not None
        offset = int(self.staging.table[slot]) + location.offset - memory.pointer.ptr
        return np.ndarray(spec.shape, spec.numpy, memory, offset, spec.byte_strides)

    def array(self, location: Location, spec: Spec) -> Array:
        if not spec.numel:
            return hardware.allocate(spec.fresh())
        place = self._place(location, spec)
        return place if spec.device in hardware.devices else hardware.on_host(place)

    def store(self, location: Location, spec: Spec, values: Array) -> None:
        if spec.numel:
            hardware.assign(self._place(location, spec), values)


def _kernel_call(
    program: GpuProgram, launch: GpuLaunch, words: list[int | Symbolic]
) -> Callable[[], None]:
    """What queues a launch. Its words go in its parameter, or are added to those given."""
    own, start = list(map(_encoded, launch.words)), 8 * len(words)
    queue = driver.launcher(launch, program.code.home)
    if launch.is_by_value:
        return lambda: queue([program.staging.table_address, *own, *[0] * ROOM])
    words += own
    return lambda: queue([program.staging.table_address, program.staging.start + start])
