"""A recorded graph that runs on a GPU."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Sequence

import numpy as np

from rushlight._backends.arrays.generator import Generator
from rushlight._backends.cuda import driver
from rushlight._backends.cuda.lowering import GpuLowering
from rushlight._backends.cuda.program import GpuCode, GpuProgram, Segment
from rushlight._backends.tuning import GPU_TIMED_RUNS, MAX_SPARE_BYTES, MAX_UPLOAD_BYTES
from rushlight._compiler import ir
from rushlight._compiler.executable import Executable, Run, Timing, Unbuildable
from rushlight._compiler.ir.graph import Graph, Input, windows_of
from rushlight._compiler.passes.schedule import EagerCall
from rushlight._core import gpus, hardware
from rushlight._core.symbolic import hint
from rushlight._core.tensor import Array

_NO_KEYS = np.empty(0, np.uint64)


def philox_keys(generators: Sequence[Generator]) -> Array:
    """Draw a Philox key from each generator, whose own stream stays on the host."""
    keys = [each._words(1, wide=True)[0] for each in generators]
    return np.array(keys, np.uint64) if keys else _NO_KEYS


class GpuExecutable(Executable):
    def _lowering(self, graph: Graph) -> GpuLowering:
        homes, on_host = graph.devices() & hardware.devices, _host_bytes(graph)
        if len(homes) > 1:
            raise Unbuildable("a step can be compiled for one GPU, and this one uses several")
        if on_host > MAX_UPLOAD_BYTES:
            raise Unbuildable(f"each replay would copy {on_host:,} bytes of CPU tensors to the GPU")
        (self._home,), lowering = homes, GpuLowering(graph)
        self._drawing = lowering.generators
        return lowering

    def _build(self, program: ir.Program, graph: Graph) -> None:
        code = GpuCode(program, graph.input_count + 2, self._home, is_replayed=True)
        self._program = GpuProgram(code, has_symbols=bool(graph.symbols))
        self.plan, self.is_new_code = code.plan, code.is_new_code
        self._nanoseconds: list[int] = []
        nbytes = sum(hint(spec.span) for _, spec in graph.outputs)
        self._spare_bytes = nbytes if not graph.symbols and nbytes <= MAX_SPARE_BYTES else 0
        self._spares: list[list[Array]] = []

    def _new_outputs(self, run: Run) -> list[Array]:
        try:
            return self._spares.pop()
        except IndexError:
            return super()._new_outputs(run)

    def _allocate_ahead(self) -> None:
        """Get the next run's outputs while the GPU is busy, as there is one for each gradient."""
        if self._spare_bytes and not self._spares:
            with contextlib.suppress(MemoryError, gpus.OutOfMemoryError):
                self._spares.append(super()._new_outputs(Run()))

    def _listing(self) -> list[str]:
        return list(dict.fromkeys(each.text for each in self._program.code.kernels))

    def _attempt(self, arrays: list[Array], outputs: list[Array], run: Run) -> bool:
        arrays = [*arrays, philox_keys(self._drawing), *outputs]
        if self.runs not in GPU_TIMED_RUNS:
            return self._program.run(arrays, run, self._allocate_ahead)
        with driver.on(self._home):
            driver.wait()
            began = time.perf_counter_ns()
            has_passed = self._program.run(arrays, run)
            driver.wait()
        self._nanoseconds.append(time.perf_counter_ns() - began)
        return has_passed

    @property
    def kept_bytes(self) -> int:
        return 0 if self.symbols else self.plan.arena_bytes + self._spare_bytes

    def release_memory(self) -> None:
        self._program.release_memory()
        self._spares.clear()

    def timings(self) -> Iterator[Timing]:
        """One time for all the kernels, since those of a graph cannot be timed apart."""
        between = [each for each in self._program.segments if isinstance(each, EagerCall)]
        kernels = len(self.plan.launches) - len(between)
        graphs = sum(isinstance(each, Segment) for each in self._program.segments)
        captured = "one CUDA graph" if graphs == 1 else f"{graphs} CUDA graphs"
        yield Timing(f"{kernels} kernels in {captured}", min(self._nanoseconds, default=0))
        yield from (Timing(each.label, 0, is_eager=True) for each in between)


def _host_bytes(graph: Graph) -> int:
    windows = (x for call in graph.calls() for x in windows_of(call))
    on_host = {x.value for x in windows if x.spec.device not in hardware.devices}
    return sum(hint(each.nbytes) for each in on_host if isinstance(each, Input))
