"""Scheduling for a GPU: the CPU's fusion and plan of memory, without tiles."""

from __future__ import annotations

from typing import Any

from rushlight._backends.cpu.schedule import EagerCall, Scheduler
from rushlight._backends.cuda import kernels
from rushlight._backends.cuda.folding import folded
from rushlight._backends.cuda.operations import Fold, Generate
from rushlight._compiler import ir
from rushlight._compiler.passes.fusion import Step, fuse
from rushlight.core.devices import device

_RENDERERS = {
    ir.Gather: kernels.render_indexed,
    ir.Scatter: kernels.render_indexed,
    ir.Check: kernels.render_check,
    Fold: kernels.render_fold,
    Generate: kernels.render_generated,
}


class GpuScheduler(Scheduler):
    def __init__(self, home: device) -> None:
        super().__init__(vector_bytes=0)
        self._home = home

    def steps_of(self, program: ir.Program) -> list[Step]:
        return fuse(folded(program, self._home), set(program.results))

    def _launches(self, step: Step, is_shared_out: bool = True) -> list[Any]:
        node, locations = step.nodes[-1], self.locations
        if isinstance(node.op, ir.Eager):
            return [EagerCall(node.op, [*map(self._at, step.reads)], locations[node], step.label)]
        if isinstance(node.op, ir.Map):
            return [kernels.render_maps(locations, step)]
        launches = [kernels.render_copy(locations, *piece) for piece in self.pieces_of(node)]
        if not isinstance(node.op, ir.Assemble):
            launches.append(_RENDERERS[type(node.op)](locations, node))
        return launches
