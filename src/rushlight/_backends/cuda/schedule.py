"""Scheduling for a GPU: the CPU's fusion and plan of memory, without tiles."""

from __future__ import annotations

from rushlight._backends.cuda import kernels
from rushlight._backends.cuda.folding import folded
from rushlight._backends.cuda.kernels import Launch
from rushlight._backends.cuda.operations import Draw, Fold
from rushlight._compiler import ir
from rushlight._compiler.passes.fusion import Step, fuse
from rushlight._compiler.passes.schedule import Scheduler
from rushlight._core.devices import device


class GpuScheduler(Scheduler[Launch]):
    def __init__(self, home: device) -> None:
        super().__init__()
        self._home = home

    def steps_of(self, program: ir.Program) -> list[Step]:
        return fuse(folded(program, self._home), set(program.results))

    def launches(self, step: Step) -> list[Launch]:
        node, locations = step.nodes[-1], self.locations
        launches = [kernels.copy(locations, *piece) for piece in self.pieces_of(node)]
        match node.op:
            case ir.Map():
                launches.append(kernels.maps(locations, step))
            case ir.Gather() | ir.Scatter():
                launches.append(kernels.indexed(locations, node, node.op))
            case ir.Check():
                launches.append(kernels.check(locations, node))
            case ir.Iota():
                launches.append(kernels.iota(locations, node))
            case Fold():
                launches.append(kernels.fold(locations, node, node.op))
            case Draw():
                launches.append(kernels.draw(locations, node, node.op))
        return launches
