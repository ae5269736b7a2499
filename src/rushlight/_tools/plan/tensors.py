"""The tensors of a dry run. Small ones are real; weights and what comes of them are fake.

Every call of a primitive ends in `PlanKind.apply`, so the program takes the same path through the
library, and makes and frees the same storages, as in a real run.
"""

from __future__ import annotations

import contextlib
import dataclasses
import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from rushlight._core import devices, dtypes, interpreters, mutation
from rushlight._core.kinds import META, ZERO, DryRunKind, innermost, kind_of
from rushlight._core.primitive import Plan, quiet
from rushlight._core.spec import Spec
from rushlight._core.tensor import Array, Storage, Tensor, alias, counter_of, storage_of, wrap
from rushlight._tools.plan import files, placeholders
from rushlight._tools.plan.locations import Running
from rushlight._tools.plan.memory import (
    ACTIVATIONS,
    NEVER,
    OTHER,
    PARAMETERS,
    Allocation,
    Block,
    MemoryTracker,
)
from rushlight.utils.flop_counter import _flops

# The most elements of a real result. Integers and booleans are indices, lengths and masks.
_SMALL_FLOATS, _SMALL_INTEGERS = 2**20, 2**22
_REAL_BYTES = 2**27  # once real tensors take this much, only tiny ones are added
_TINY = 2**14  # also the limit for dropout's draws, which nothing reads
BACKWARD = "(backward pass)"
_DERIVED = (PARAMETERS, ACTIVATIONS)


class PlanKind(DryRunKind):
    def __init__(
        self,
        tracker: MemoryTracker,
        running: Running,
        on_read: Callable[[str], None],
        is_real: bool,
    ) -> None:
        super().__init__("a tensor of a dry run", accepts_real_operands=True)
        self._tracker, self._running, self._on_read = tracker, running, on_read
        self.flops, self.is_real = 0, is_real

    def values(self, tensor: Tensor, how: str) -> Array:
        if how not in ("saving it", "pickling it") and tensor._spec_.numel:
            self._on_read(how)
        return placeholders.placeholder(tensor, how)

    def reads_record(self, dtype: dtypes.dtype, count: int) -> bool:
        if self.is_real or dtype._differentiable:
            return self.is_real or count <= 1
        return count <= (_TINY if dtype.itemsize == 1 else _SMALL_INTEGERS)  # bytes may be weights

    def saving_to(self, file: Any) -> Any:
        return file if files.is_sandboxed(file) else None

    def claim(self, tensor: Tensor) -> Block | None:
        if tensor._spec_.device is devices.META:
            return None
        if kind_of(tensor) is ZERO:  # which is how a worker's fake tensor is unpickled
            tensor._kind_ = self
        storage = storage_of(tensor)
        block = getattr(storage, "allocation", None)
        if isinstance(block, Block):
            return block
        storage.allocation = block = None  # the simulated GPU must not count it twice
        return self._track(tensor, OTHER)

    def _track(self, tensor: Tensor, role: str, is_of_weights: bool = False) -> Block:
        running, storage, spec = self._running, storage_of(tensor), tensor._spec_
        module, is_float32 = running.module, spec.dtype is dtypes.float32
        if module is not None or running.backward_passes:
            module, role = module or BACKWARD, ACTIVATIONS
        entry = Allocation(storage.nbytes, module, role, is_float32, is_of_weights, running.layer)
        block = storage.allocation = Block(self._tracker, self._tracker.usage(spec.device), entry)
        if running.is_counting:
            block.count()
        return block

    def is_plain(self, tensor: Tensor) -> bool:
        """Whether it has a storage of its own to count, as a sparse or wrapped tensor has not."""
        return kind_of(tensor) in (None, self)

    def block_of(self, value: object) -> Block | None:
        """That of a tensor's memory, beneath any transform's wrappers."""
        if isinstance(value, Tensor) and self.is_plain(value := innermost(value)):
            return self.claim(value)
        return None

    def count(self, value: object) -> None:
        """Count a tensor that was made in an `uncounted` block, unless one is still open."""
        if self._running.is_counting and (block := self.block_of(value)) is not None:
            block.count()

    @property
    def is_counting(self) -> bool:
        return self._running.is_counting

    @contextlib.contextmanager
    def uncounted(self, is_so: bool = True) -> Iterator[None]:
        """For what Rushlight does in several steps, and PyTorch in one kernel or in place."""
        was_counting, self._running.is_counting = self._running.is_counting, not is_so
        try:
            yield
        finally:
            self._running.is_counting = was_counting

    def with_own_storage(self, tensor: Tensor) -> Tensor:
        """An alias that is not counted, and does not keep the tensor's memory counted."""
        result, storage = alias(tensor), storage_of(tensor)
        result._storage_, result._counter_ = Storage(storage.memory, storage.nbytes), [0]
        if (block := self.claim(tensor)) is not None:
            entry = dataclasses.replace(block.entry, allocated_at=NEVER)
            usage = self._tracker.usage(tensor._spec_.device)
            result._storage_.allocation = Block(self._tracker, usage, entry)
        return result

    def buffer(self, like: Spec, nbytes: float, role: str = ACTIVATIONS) -> Tensor:
        """Memory that PyTorch has and Rushlight has not, with the dtype and device of `like`."""
        result = self.new(like.fresh((int(nbytes) // like.dtype.itemsize,)))
        self._track(result, role)
        return result

    def use_scratch(self, like: Spec, temporaries: float, workspace: float = 0) -> None:
        """Take so many bytes for a moment."""
        held = self.buffer(like, temporaries) if temporaries else None
        if workspace:
            entry = Allocation(int(workspace), None, ACTIVATIONS, like.dtype is dtypes.float32)
            entry.allocated_at = entry.freed_at = self._tracker.tick()
            self._tracker.usage(like.device).workspaces.append(entry)
        del held

    def allow_for(self, like: Spec, nbytes: int) -> None:
        """Note memory that PyTorch may have, or not, at the peak."""
        self._tracker.usage(like.device).uncertain += nbytes

    def apply(self, plan: Plan, operands: Sequence[Any], into: Tensor | None) -> Tensor:
        if plan.spec.device is devices.META or any(kind_of(each) is META for each in operands):
            return interpreters.without_values(plan, operands, into, META, has_real=False)
        primitive = plan.primitive
        if primitive.is_view:
            if kind_of(operands[0]) is not ZERO:
                self.claim(operands[0])
            return interpreters.view_of(plan, operands[0], kind_of(operands[0]))
        zeros = [kind_of(each) is ZERO for each in operands]
        if True in zeros:
            if into is None and primitive.keeps_zero and primitive.keeps_zero(*zeros):
                return ZERO.new(plan.spec)
            pairs = zip(operands, zeros, strict=True)
            operands = [self._dense(each) if is_zero else each for each, is_zero in pairs]
        is_known, role, sources = True, OTHER, []
        for each in operands if primitive.name != "full_like" else ():  # which reads no values
            if isinstance(each, Tensor):
                block = self.claim(each)
                is_known = is_known and each._array_ is not None
                sources += [] if block is None else [block.entry]
                if block is not None and block.entry.role in _DERIVED:
                    role = ACTIVATIONS if each.requires_grad else role
                    role = ACTIVATIONS if block.entry.role == ACTIVATIONS else role
        if into is None:
            is_of_weights = all(x.is_of_weights or x.role == PARAMETERS for x in sources)
            origin = role, is_of_weights and bool(sources)
            result = self._result(plan, operands, is_known and self._is_small(plan), origin)
        else:
            result = self._write(plan, operands, into, is_known)
        self.flops += _flops(primitive.name, result, operands)
        return result

    def _is_small(self, plan: Plan) -> bool:
        if self.is_real:
            return True
        is_noise = plan.primitive.is_random and self._running.module is not None
        if is_noise or self._tracker.real_bytes > _REAL_BYTES:
            return plan.spec.numel <= _TINY
        is_float = plan.spec.dtype._differentiable
        return plan.spec.numel <= (_SMALL_FLOATS if is_float else _SMALL_INTEGERS)

    def _dense(self, zero: Tensor) -> Tensor:
        result = self.new(spec := zero._spec_)
        if self.is_real:
            result._storage_, result._counter_ = Storage(np.zeros(spec.span, np.uint8)), [0]
            result._array_ = result._storage_.window(spec, 0)
        self.claim(result)
        return result

    def _result(
        self, plan: Plan, operands: Sequence[Any], is_real: bool, origin: tuple[str, bool]
    ) -> Tensor:
        spec: Spec = plan.spec
        if is_real:
            result = wrap(quiet().run(plan.kernel, *interpreters.arrays_of(operands)), spec)
        else:
            result = self.new(spec)
        block = self._track(result, *origin)
        if is_real:
            block.holds_real(spec.span)
        elif not spec.dtype._differentiable:
            block.guess = placeholders.guess_for(plan, operands)
            if self._is_small(plan):
                block.guess_each(placeholders.elements_for(plan, operands))
        return result

    def _write(self, plan: Plan, operands: Sequence[Any], into: Tensor, is_known: bool) -> Tensor:
        writer = mutation.checked_writer(plan, operands, into)
        block = self.claim(into)
        if is_known and into._array_ is not None:
            quiet().run(writer, into._array_, *interpreters.arrays_of(operands))
        else:
            if block is not None and not into._spec_.dtype._differentiable:
                block.guess = placeholders.guess_for(plan, operands)
                block.guess_each(placeholders.elements_after(writer, operands, into))
            self.make_fake(into)
        counter_of(into)[0] += 1
        return into

    def make_fake(self, *tensors: Tensor) -> None:
        """Make fakes of some tensors over one storage, and of all others that show it."""
        storage = storage_of(tensors[0])
        if storage.memory is None:
            return
        bases = [each._view_.base for each in tensors if each._view_ is not None]
        holders = list({id(x): x for x in (*tensors, *bases) if x._storage_ is storage}.values())
        # A storage keeps no list of its tensors, and searching for them is slow.
        probe = object()
        if sys.getrefcount(storage) > sys.getrefcount(probe) + len(holders):
            holders = [each for each in gc.get_referrers(storage) if isinstance(each, Tensor)]
        for each in holders:
            if each._storage_ is storage and each._array_ is not None:
                each._kind_, each._inner_, each._array_ = self, None, None  # type: ignore[assignment]
        storage.memory = None
        block = getattr(storage, "allocation", None)
        if isinstance(block, Block) and block.elements is None:
            block.holds_real(0)
