"""A recorded graph as built code that can be run on arrays. It knows nothing of guards."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from rushlight.arrays import host
from rushlight.compiler.codegen import lowering, memory
from rushlight.compiler.codegen.memory import ARENA, CONSTANTS, FIRST_ARGUMENT, Location
from rushlight.compiler.codegen.schedule import EagerCall, Function, Launch, Schedule, schedule
from rushlight.compiler.graph import Call, Graph, Window
from rushlight.core.dispatch import quiet
from rushlight.core.spec import Spec
from rushlight.core.tensor_base import Array
from rushlight.core.threads import threads
from rushlight.native import cache, runtime
from rushlight.native.toolchain import Unit

_SETTINGS = 3  # entries before the base pointers, as `rl_run` reads them
_FUNCTIONS_PER_UNIT = 12
_built: dict[Function, int] = {}  # addresses; a library is never unloaded


def _indented(body: str) -> Iterable[str]:
    depth = 1
    for line in body.splitlines():
        yield "    " * (depth - line.startswith("}")) + line
        depth += line.count("{") - line.count("}")


def _definition(name: str, function: Function) -> str:
    return "\n".join([f"RL_KERNEL({name}) {{", *_indented(function.body), "    return 0;", "}\n"])


def _build(functions: list[Function]) -> None:
    """Build those that this process has not built yet, in a few units that compile side by side."""
    names = {each: f"kernel_{n}" for n, each in enumerate(f for f in functions if f not in _built)}
    # Tiles are planned for the runtime's vectors, and a compiler may have been changed since.
    width = runtime.load().vector_bytes
    header = f'#include "functions.h"\n_Static_assert(RL_VECTOR_BYTES == {width}, "vectors");\n'
    units = []
    for fuses in (True, False):
        texts = [_definition(name, f) for f, name in names.items() if f.fuses_multiply_add is fuses]
        count = min(-(-len(texts) // _FUNCTIONS_PER_UNIT), 4)
        for share in range(count):
            units.append(Unit("\n".join([header, *texts[share::count]]), fuses))
    if units:
        library = cache.library(units)
        _built.update({each: runtime.address(library[name]) for each, name in names.items()})


def _aligned_bytes(size: int) -> tuple[Array, int]:
    block = np.empty(size + memory.ALIGNMENT, np.uint8)
    return block, memory.aligned(block.ctypes.data)


class _Workspace:
    """The memory that one run needs. Runs on different Python threads each get their own."""

    def __init__(self, plan: Schedule, constants: Array, slots: int) -> None:
        self.threads, share = threads.count, memory.aligned(plan.scratch_bytes)
        self.arena, arena = _aligned_bytes(plan.arena_bytes)
        self.scratch, scratch = _aligned_bytes(share * self.threads)
        self.settings = (ctypes.c_int64 * (_SETTINGS + slots))(scratch, share, self.threads)
        self.settings[_SETTINGS + ARENA] = arena
        self.settings[_SETTINGS + CONSTANTS] = constants.ctypes.data
        self.address = ctypes.addressof(self.settings)
        self.arguments = self.address + 8 * (_SETTINGS + FIRST_ARGUMENT)

    def array(self, location: Location, spec: Spec) -> Array:
        if not spec.numel:
            return host.allocate(spec.fresh())
        start = self.settings[_SETTINGS + location.slot] + location.offset
        block: Any = (ctypes.c_char * spec.span).from_address(start)
        return np.ndarray(spec.shape, spec.dtype._numpy, block, 0, spec.byte_strides)

    def run_eagerly(self, step: EagerCall) -> None:
        plan, inputs, arrays = step.op.plan, iter(step.inputs), []
        for operand, spec in zip(step.op.operands, plan.operands, strict=True):
            if operand is ... or isinstance(operand, Window):
                operand = self.array(next(inputs) if operand is ... else step.result, spec)
            arrays.append(operand)
        self.array(step.result, plan.spec)[...] = quiet().run(plan.kernel, *arrays)


class Executable:
    def __init__(self, graph: Graph) -> None:
        self._runtime = runtime.load()
        plan = schedule(lowering.lower(graph), graph.input_count, self._runtime.vector_bytes)
        launches = [each for each in plan.launches if isinstance(each, Launch)]
        used = (item for each in launches for item in (each.function, *each.arguments))
        functions = list(dict.fromkeys(f for f in used if isinstance(f, Function) and f.body))
        if os.environ.get("RUSHLIGHT_DEBUG", "0") not in ("", "0"):
            code = (_definition(f"kernel_{n}", each) for n, each in enumerate(functions))
            print("# The recorded graph", graph, "\n# Its C", *code, sep="\n", file=sys.stderr)
        _build(functions)
        self._plan, self._constants = (
            plan,
            np.frombuffer(bytes(plan.constants) + b"\0", np.uint8).copy(),
        )
        self._slots = FIRST_ARGUMENT + graph.input_count + len(graph.outputs)
        self._output_specs = [spec for _, spec in graph.outputs]
        self._tables: list[Array] = []
        self._segments = self._link(plan)
        self._idle: list[_Workspace] = []
        draws = [v for v in graph.values if isinstance(v, Call) and v.plan.primitive.is_random]
        self._generators = list(dict.fromkeys(draw.operands[0] for draw in draws))

    def _link(self, plan: Schedule) -> list[int | EagerCall]:
        """Consecutive launches become one table, which one C call runs."""
        segments: list[Any] = []
        for each in plan.launches:
            if isinstance(each, EagerCall):
                segments.append(each)
                continue
            if not segments or not isinstance(segments[-1], list):
                segments.append([])
            row = [each.function, each.count, each.grain, len(each.arguments), *each.arguments]
            segments[-1] += [self._address(x) if isinstance(x, Function) else x for x in row]
        for position, segment in enumerate(segments):
            if isinstance(segment, list):
                self._tables.append(np.array([*segment, 0], np.int64))
                segments[position] = self._tables[-1].ctypes.data
        return segments

    def _address(self, function: Function) -> int:
        return (
            _built[function]
            if function.body
            else runtime.address(self._runtime.library[function.name])
        )

    def run(self, arrays: list[Array]) -> list[Array] | None:
        """Run on arrays that start where the inputs do, and return the outputs.

        If a check on values fails, the result is None and nothing has been written or drawn.
        """
        outputs = [host.allocate(spec) for spec in self._output_specs]
        try:
            space = self._idle.pop()
        except IndexError:
            space = None
        if space is None or space.threads != threads.count:
            space = _Workspace(self._plan, self._constants, self._slots)
        native, streams = self._runtime, [each._snapshot() for each in self._generators]
        native.addresses(arrays + outputs, space.arguments)
        for segment in self._segments:
            if isinstance(segment, EagerCall):
                has_failed = _fails(space, segment)
            else:
                has_failed = native.run(segment, space.address)
            if has_failed:
                for generator, stream in zip(self._generators, streams, strict=True):
                    generator._restore(stream)
                return None
        self._idle.append(space)
        return outputs


def _fails(space: _Workspace, step: EagerCall) -> bool:
    try:
        space.run_eagerly(step)
    except Exception:
        if step.op.plan.primitive.can_fail:
            return True
        raise
    return False
