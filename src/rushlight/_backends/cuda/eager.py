"""A plan's kernel on a GPU: generated if it can be, or else CuPy's, or else the host's."""

from __future__ import annotations

import functools
from typing import Any

from rushlight._backends.arrays import host
from rushlight._backends.cuda import library, transfers
from rushlight._backends.cuda.direct import EagerProgram
from rushlight._backends.cuda.executable import philox_keys
from rushlight._backends.cuda.lowering import GpuLowering, specs_of
from rushlight._compiler import ir
from rushlight._compiler.executable import NumberTable, Run
from rushlight._compiler.ir.graph import GraphBuilder, Window
from rushlight._compiler.passes.decomposition import is_filled
from rushlight._core import hardware
from rushlight._core.primitive import Kernel, Plan, Rule
from rushlight._core.spec import Spec
from rushlight._core.tensor import Array
from rushlight._primitives import copies
from rushlight._primitives.families import Pointwise

_NUMBERS = (bool, int, float, complex)


class EagerGpuKernel:
    """Chooses the plan's kernel at the first call, since fake and symbolic tensors plan too."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._wrapped = plan, plan.made_kernel
        self._is_one_kernel = False
        self._home = next(x.device for x in specs_of(plan) if x.device in hardware.devices)

    def __call__(self, *operands: object) -> Array:
        try:
            return self._kernel(*operands)
        except library.HostFallback:
            pass  # so that the host's error has no other in front of it
        return self.on_host(*operands)

    @functools.cached_property
    def _host_kernel(self) -> Kernel:
        return self._wrapped or self._plan.primitive.specialise(self._plan)

    def write(self, target: Array, *operands: Any) -> bool:
        """Compute a pointwise result straight into `target`, unless it overlaps an operand."""
        kernel, spec = self._kernel, self._plan.spec
        if not self._is_one_kernel or hardware.memory_of(target) is None:
            return False
        layout = spec.shape, spec.byte_strides, spec.numpy
        if (target.shape, target.strides, target.dtype) != layout:
            return False
        start = hardware.address_of(target)
        for operand, read in zip(operands, self._plan.operands, strict=True):
            is_other = operand is not target and type(read) is Spec
            if is_other and -spec.span < start - hardware.address_of(operand) < read.span:
                return False
        try:
            kernel(*operands, result=target)
        except library.HostFallback:
            return False
        return True

    def on_host(self, *operands: Any) -> Array:
        result = self._host_kernel(*map(hardware.on_host, operands))
        spec = self._plan.spec
        return transfers.copied(result, spec) if spec.device in hardware.devices else result

    @functools.cached_property
    def _kernel(self) -> Kernel:
        plan, primitive = self._plan, self._plan.primitive
        if primitive is copies.constant or (primitive is copies.convert and plan.crosses_devices):
            return lambda values: transfers.copied(values, plan.spec)
        # The empty operand of a draw tells only how vmap treats it.
        is_usual = is_filled(plan) or (primitive.is_random and plan.spec.numel)
        if is_usual and (generated := self._generated()):
            return generated
        return library.kernel(plan) if is_usual and primitive in library.FUNCTIONS else self.on_host

    def _generated(self) -> Kernel | None:
        plan, home, builder, operands = self._plan, self._home, GraphBuilder(), list[object]()
        for position, spec in enumerate(plan.operands):
            if isinstance(spec, Spec):
                value = builder.input(spec.span)
                operands.append(Window(value if spec.numel else None, 0, spec))
            elif spec in _NUMBERS:
                operands.append(builder.number(spec))
            elif plan.primitive.is_random and not position:
                operands.append(spec.__new__(spec))  # stands for the generator of each call
            else:
                return None
        graph = builder.finish([(builder.call(plan, operands), plan.spec)])
        lowered = (lowering := GpuLowering(graph)).lower()
        if any(isinstance(each.op, ir.Eager) and each.op.plan is plan for each in lowered.nodes):
            return None
        program = EagerProgram(lowered, graph.input_count + 2, home)
        table = NumberTable(list(lowering.slots.values()))
        tensors = [(at, x.device is home) for at, x in enumerate(plan.operands) if type(x) is Spec]
        numbers = [at for at, kind in enumerate(plan.operands) if kind in _NUMBERS]

        draws, self._is_one_kernel = len(lowering.generators), program.is_one_kernel

        def kernel(*given: Any, result: Array | None = None) -> Array:
            arrays = [given[at] if here else hardware.on_host(given[at]) for at, here in tensors]
            run = Run([given[at] for at in numbers])
            try:
                arrays.append(table.filled(run))
            except OverflowError:
                raise library.HostFallback from None
            keys = philox_keys(given[:1] * draws)
            result = hardware.allocate(plan.spec) if result is None else result
            if not program.run([*arrays, keys, result], run):
                raise library.HostFallback
            return result

        return kernel


def writer(plan: Plan) -> Rule:
    kernel = plan.kernel
    assert isinstance(kernel, EagerGpuKernel)
    is_pointwise = isinstance(plan.primitive, Pointwise)

    def write(target: Array, *operands: Any) -> None:
        if is_pointwise and kernel.write(target, *operands):
            return
        is_copy = plan.primitive is copies.copy and isinstance(plan.operands[1], Spec)
        values = operands[1] if is_copy else plan.kernel(*operands)
        if hardware.memory_of(target) is None:
            host.assign(target, hardware.on_host(values))
        else:
            transfers.assign(target, values)

    return write
