"""Runs a job of the fixed kernels as an eager kernel, on the pool that compiled code uses."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from rushlight.core.primitive import Kernel
from rushlight.core.spec import Spec
from rushlight.core.tensor_base import Array
from rushlight.core.threads import threads
from rushlight.native import runtime
from rushlight.native.launch import (
    FIRST_ARGUMENT,
    SPARE,
    Job,
    Location,
    Settings,
    Table,
    aligned_block,
)
from rushlight.native.toolchain import BuildError

_OPERANDS = [Location(FIRST_ARGUMENT + position, 0) for position in range(3)]


_idle: list[Settings] = []


class _Compiler:
    is_missing = False


class EagerKernel:
    """`arrange` gives the job's two operands. Without a C compiler, `fallback` does the work."""

    def __init__(
        self,
        job: Job,
        spec: Spec,
        fallback: Kernel,
        arrange: Callable[..., tuple[Array, Array]] | None = None,
    ) -> None:
        self._job, self._spec, self._fallback, self._arrange = job, spec, fallback, arrange
        self._table: Table | None = None

    def _build(self) -> Table | None:
        try:
            launches = self._job.launches(*_OPERANDS)
            self._scratch_bytes = max(each.scratch_bytes for each in launches)
            self._spare_bytes = max(each.spare_bytes for each in launches)
            self._table = Table(launches, runtime.fixed_address)
        except BuildError:
            _Compiler.is_missing = True
        return self._table

    def __call__(self, *arrays: Array) -> Array:
        if _Compiler.is_missing:
            return self._fallback(*arrays)
        table = self._table or self._build()
        if table is None:
            return self._fallback(*arrays)
        try:
            settings = _idle.pop()
        except IndexError:
            settings = Settings(0, 0, 0)
        if settings.scratch_bytes < self._scratch_bytes or settings.threads != threads.count:
            scratch_bytes = max(settings.scratch_bytes, self._scratch_bytes)
            settings = Settings(threads.count, scratch_bytes, len(_OPERANDS))
        result = np.empty(self._spec.shape, self._spec.numpy)
        operands = [*(self._arrange(*arrays) if self._arrange else arrays), result]
        if self._spare_bytes:
            _spare, settings[SPARE] = aligned_block(self._spare_bytes)
        core = runtime.load()
        core.addresses(operands, settings.arguments)
        core.run(table.address, settings.address, False)
        _idle.append(settings)
        return result
