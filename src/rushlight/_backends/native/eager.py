"""Runs a job of the library kernels as an eager kernel, on the pool that compiled code uses."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rushlight._backends.native import launch, runtime
from rushlight._backends.native.launch import Job, LaunchTable, Location, RunContext
from rushlight._backends.native.toolchain import BuildError
from rushlight._backends.tuning import MAX_KEPT_SCRATCH
from rushlight._core.primitive import Kernel
from rushlight._core.spec import Spec
from rushlight._core.tensor import Array
from rushlight._core.threads import threads

_OPERANDS = [Location(launch.FIRST_ARGUMENT + position, 0) for position in range(3)]
_idle: list[RunContext] = []


def _context_with(scratch_bytes: int) -> RunContext:
    """A context with enough scratch memory, which no other Python thread is using."""
    try:
        context = _idle.pop()
    except IndexError:
        return RunContext(threads.count, scratch_bytes, len(_OPERANDS))
    if context.scratch_bytes >= scratch_bytes and context.threads == threads.count:
        return context
    return RunContext(threads.count, max(context.scratch_bytes, scratch_bytes), len(_OPERANDS))


class _Built(NamedTuple):
    table: LaunchTable
    scratch_bytes: int
    workspace_bytes: int


class _Compiler:
    is_missing = False


class EagerKernel:
    """A kernel that runs `job` on the two operands that `arrange` gives.

    `fallback` does the work without a C compiler. C may not read a misaligned array, as the weights
    in an older safetensors file are. It gets a copy where that has the same strides.
    """

    def __init__(
        self,
        job: Job,
        spec: Spec,
        fallback: Kernel,
        arrange: Callable[..., tuple[Array, Array]] | None = None,
    ) -> None:
        self._job, self._spec, self._fallback, self._arrange = job, spec, fallback, arrange
        self._built: _Built | None = None

    def _build(self) -> _Built | None:
        try:
            launches = self._job.launches(*_OPERANDS)
            self._built = _Built(
                LaunchTable(launches, runtime.library_address),
                max(each.scratch_bytes for each in launches),
                max(each.workspace_bytes for each in launches),
            )
        except BuildError:
            _Compiler.is_missing = True
        return self._built

    def __call__(self, *arrays: Array) -> Array:
        if _Compiler.is_missing:
            return self._fallback(*arrays)
        built = self._built or self._build()
        first, second = self._arrange(*arrays) if self._arrange else arrays
        if built is None:
            return self._fallback(*arrays)
        if not (first.flags.aligned and second.flags.aligned):
            if not all(x.flags.aligned or x.flags.forc for x in (first, second)):
                return self._fallback(*arrays)
            first, second = (np.require(x, None, "A") for x in (first, second))
        context = _context_with(built.scratch_bytes)
        result = np.empty(self._spec.shape, self._spec.numpy)
        if built.workspace_bytes:
            _workspace, context[launch.WORKSPACE] = launch.aligned_block(built.workspace_bytes)
        core = runtime.load()
        core.addresses([first, second, result], context.arguments)
        core.run(built.table.address, context.address, False)
        if context.scratch_bytes <= MAX_KEPT_SCRATCH:
            _idle.append(context)
        return result
