"""The calls that have been queued since the last flush, and the memory that they use."""

from __future__ import annotations

import itertools
import operator
import weakref
from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rushlight._compiler import tuning
from rushlight._compiler.capture.deferred.log import Code, Entry, Repeat, Shifted, split
from rushlight._core import hardware
from rushlight._core import tensor as tensor_base
from rushlight._core.devices import CPU
from rushlight._core.gpus import Allocation
from rushlight._core.primitive import Operand
from rushlight._core.spec import Spec
from rushlight._core.tensor import Array, Storage, Tensor, storage_of, wrap
from rushlight._ops.pickling import register_storage_class

if TYPE_CHECKING:
    from rushlight._compiler.capture.deferred.lazy_tape import LazyTape
    from rushlight._compiler.capture.deferred.unbuilt import UnbuiltRun


class Input(NamedTuple):
    """Memory from before the segment. `array` starts `offset` bytes into `memory`."""

    array: Array
    spec: Spec
    memory: Array
    offset: int


class Result(Storage):
    """The storage of a queued call's result."""

    __slots__ = ("label", "serial")
    label: object  # that of its segment, which it must not keep alive
    serial: int


register_storage_class(Result)


class Segment:
    """A log of queued calls. It keeps inputs alive but no results, so dead ones are skipped."""

    def __init__(self) -> None:
        self.label = object()  # of its results
        self.next_serial = itertools.count().__next__
        self.log: list[Entry] = []
        self.calls: list[Entry] = []  # what the log held when it was closed
        self.results: dict[int, weakref.ref[Storage]] = {}
        self.numbers: dict[int, float] = {}
        self.inputs: dict[int, Input] = {}
        self.positions: dict[int, int] = {}  # results that lie from 0 up to these bounds
        self.ranges: dict[Hashable, tuple[int, int]] = {}  # of indices among the inputs
        self.lazy_tapes: list[weakref.ref[LazyTape]] = []
        self.peeks = 0
        self.replayed = 0  # how many calls modules have made within single entries
        self.is_unsettled = False  # whether a module was being recorded, so that it will not recur
        self.interrupted: UnbuiltRun | None = None  # one that stopped partway, out of memory
        # Beyond these lengths, each call or write asks whether to flush first.
        self.limit = self.write_limit = tuning.SEGMENT_CALLS
        self.is_closed = self.has_ended_step = self.is_too_heavy = False
        self.is_in_training = False  # whether a step has ended shortly before it
        self._unwritten: set[int] = set()
        self._whole: dict[int, int] = {}  # by the id of their memory, the inputs that start with it
        # By the id of their memory, the inputs that start part of the way into it.
        self._windows: dict[int, dict[int, int]] = {}
        self._snapshots: dict[tuple[int, int, int], tuple[bytes, int]] = {}
        self._held: list[tuple[weakref.ref[Storage], int]] = []
        self._bytes_until_count = tuning.MAX_ORPHANED_BYTES

    def serial_of(self, storage: Storage) -> int | None:
        """What the log calls a result, or an input that starts where its memory does."""
        if type(storage) is Result and storage.label is self.label:
            return storage.serial
        return self._whole.get(id(storage.memory))

    def uses(self, tensor: Tensor) -> bool:
        storage = tensor._storage_ or storage_of(tensor)
        return self.serial_of(storage) is not None or id(storage.memory) in self._windows

    def is_pending(self, tensor: Tensor) -> bool:
        """Whether a queued call has yet to write its memory."""
        serial = None if tensor._storage_ is None else self.serial_of(tensor._storage_)
        return serial is not None and serial not in self._unwritten

    def values_at_hand(self, operands: Sequence[Operand]) -> list[object] | None:
        """What a kernel takes for these operands, unless one is pending."""
        values = []
        for each in operands:
            if not isinstance(each, Tensor):
                values.append(each)
            elif each._storage_ is None or not self.is_pending(each):
                values.append(each._array_)
            else:
                return None
        return values

    def any_is_pending(self, operands: Sequence[Operand]) -> bool:
        return self.values_at_hand(operands) is None

    def code_of(self, tensor: Tensor, is_written: bool = False) -> Code:
        storage, offset = tensor._storage_ or storage_of(tensor), tensor._offset_
        if (serial := self.serial_of(storage)) is not None:
            if not offset:
                return serial
            if serial not in self._unwritten:
                return Shifted(serial, offset)
        elif storage.is_external and not is_written:
            return self._snapshot(tensor, storage)
        elif not offset:
            self._unwritten.add(serial := self._add_input(tensor, storage))
            self._whole[id(storage.memory)] = serial
            return serial
        # A batch is often a slice of the data, whose start must stay out of the log.
        windows = self._windows.get(id(storage.memory))
        if windows is None or offset not in windows:
            serial = self._add_input(tensor, storage, is_held=windows is not None)
            windows = self._windows.setdefault(id(storage.memory), {})
            windows[offset] = serial
        return windows[offset]

    def _add_input(self, tensor: Tensor, storage: Storage, is_held: bool = False) -> int:
        serial = self.next_serial()
        fields = tensor._array_, tensor._spec_, storage.memory, tensor._offset_
        self.inputs[serial] = tuple.__new__(Input, fields)
        if storage.nbytes > tuning.TINY_INPUT and not is_held:
            self._hold(storage)
        return serial

    def _hold(self, storage: Storage) -> None:
        """Count an input's bytes, so that batches which the program has dropped do not pile up."""
        self._held.append((weakref.ref(storage), storage.nbytes))
        self._bytes_until_count -= storage.nbytes
        if self._bytes_until_count < 0:
            self._bytes_until_count = tuning.MAX_ORPHANED_BYTES // 4
            if (
                sum(size for alive, size in self._held if alive() is None)
                > tuning.MAX_ORPHANED_BYTES
            ):
                self.is_too_heavy, self.limit = True, -1

    def live_bytes(self) -> int:
        return sum([x.nbytes for x in map(operator.call, self.results.copy().values()) if x])

    def large_inputs(self) -> Iterable[Storage]:
        return filter(None, [alive() for alive, _ in self._held])

    def _snapshot(self, tensor: Tensor, storage: Storage) -> int:
        """A copy of memory that others may write. An unchanged one serves again."""
        spec, key = tensor._spec_, (id(storage.memory), tensor._offset_, tensor._spec_.span)
        content = np.ndarray(spec.span, np.uint8, storage.memory, tensor._offset_).tobytes()
        earlier, serial = self._snapshots.get(key, (None, 0))
        if content != earlier:
            copy, serial = Storage(np.frombuffer(content, np.uint8)), self.next_serial()
            self.inputs[serial] = Input(copy.window(spec, 0), spec, copy.memory, 0)
            self._snapshots[key] = content, serial
            self._hold(copy)
        return serial

    def add(self, repeat: Repeat, numbers: Iterable[float], operands: Iterable[Code]) -> int:
        """Log recorded calls, and give their first serial."""
        first = self.next_serial()
        self.next_serial = itertools.count(first + repeat.pattern.length).__next__
        self.numbers.update(enumerate(numbers, first))
        self.log.append((first, repeat, *operands))
        return first

    def new_result(self, serial: int, spec: Spec) -> Tensor:
        """Allocate the result of a call that is already in the log."""
        storage: Result = tensor_base.blank(Result)
        Storage.__init__(storage, hardware.new_memory(spec))
        if spec.device is not CPU:
            storage.allocation = Allocation(spec)
        storage.label, storage.serial = self.label, serial
        self.results[serial] = weakref.ref(storage)
        result = wrap(storage.window(spec, 0), spec)
        result._storage_, result._counter_ = storage, [0]
        return result

    def can_write(self, target: Tensor) -> bool:
        """Whether a write may wait. One to an input must cover it, since built code replaces it."""
        storage, spec = target._storage_ or storage_of(target), target._spec_
        if self.is_pending(target):
            return True
        is_whole = spec.span == storage.nbytes and spec.is_dense
        return is_whole and not storage.is_external

    def has_windows_on(self, target: Tensor) -> bool:
        return id(storage_of(target).memory) in self._windows

    def code_of_target(self, target: Tensor) -> Code:
        code = self.code_of(target, is_written=True)
        self._unwritten.discard(code)
        if self.positions:
            self.positions.pop(split(code)[0], None)
        return code

    def close(self) -> None:
        """Fix the calls to run. Another thread may do so while the owner is still adding one."""
        self.is_closed, self.limit, self.write_limit = True, -1, -1
        self.calls = self.log.copy()

    def take_as_inputs(self, part: Segment) -> None:
        """Drop the calls whose results a part of this segment has made."""
        live = part.live_results()
        for serial, plan, *_ in (entry for entry in part.calls if entry[0] in live):
            storage = live[serial]
            self.inputs[serial] = Input(storage.window(plan.spec, 0), plan.spec, storage.memory, 0)
            self._unwritten.add(serial)
            del self.results[serial]
        self.log[:] = [entry for entry in self.log if entry[0] not in live]

    def resolve_lazy_tapes(self) -> None:
        """Give memory to the results that they save, and let go of what they no longer need."""
        tapes = [tape for alive in self.lazy_tapes if (tape := alive()) is not None]
        for tape, held in [(tape, tape.keep_what_is_saved()) for tape in tapes]:
            tape.leave_segment(held)
        self.lazy_tapes.clear()

    def reopen(self) -> None:
        self.is_closed = self.has_ended_step = self.is_too_heavy = False
        self.limit = self.write_limit = len(self.log) + tuning.SEGMENT_CALLS

    @property
    def is_unrolled_loop(self) -> bool:
        """Whether it is long and no training step: slow to build, with little gain for a call."""
        return len(self.calls) + self.replayed > tuning.SEGMENT_CALLS and not self.has_ended_step

    def live_results(self) -> dict[int, Storage]:
        references = self.results.copy()
        storages = list(map(operator.call, references.values()))
        return dict(itertools.compress(zip(references, storages, strict=True), storages))  # type: ignore[arg-type]


def is_costly_to_copy(tensor: Tensor, is_picked_from: bool) -> bool:
    """Whether external memory is too large, or too little read, to copy for a queued call."""
    spec = tensor._spec_
    if hardware.devices and spec.device in hardware.devices:
        return True
    is_sparse = is_picked_from or spec.span > 2 * spec.numel * spec.dtype.itemsize
    most = tuning.SMALL_SNAPSHOT if is_sparse else tuning.LARGEST_SNAPSHOT
    return spec.span > most
