"""Schedules a program for a GPU, with the CPU's fusion and memory plan but without tiles.

tanh(x @ w) + b  ->  kernel_0(x, w, arena + 0); kernel_1(arena + 0, b, output)
"""

from __future__ import annotations

from rushlight._backends.cuda import kernels
from rushlight._backends.cuda.kernels import Draw, GpuLaunch, PartialReduce
from rushlight._backends.cuda.reductions import split_reductions
from rushlight._compiler import ir
from rushlight._compiler.passes.fusion import Step, fuse
from rushlight._compiler.passes.schedule import Scheduler
from rushlight._core.devices import device


class GpuScheduler(Scheduler[GpuLaunch]):
    def __init__(self, home: device) -> None:
        super().__init__()
        self._home = home

    def steps_of(self, program: ir.Program) -> list[Step]:
        return fuse(split_reductions(program, self._home), set(program.results))

    def launches(self, step: Step) -> list[GpuLaunch]:
        node, locations = step.nodes[-1], self.locations
        launches = [kernels.copy(locations, *piece) for piece in self.pieces_of(node)]
        match node.op:
            case ir.Map():
                launches.append(kernels.elementwise(locations, step))
            case ir.Gather() | ir.Scatter():
                launches.append(kernels.indexed(locations, node, node.op))
            case ir.Check():
                launches.append(kernels.check(locations, node))
            case ir.Iota():
                launches.append(kernels.iota(locations, node))
            case PartialReduce():
                launches.append(kernels.partial_reduce(locations, node, node.op))
            case Draw():
                launches.append(kernels.draw(locations, node, node.op))
        return launches
