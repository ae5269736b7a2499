"""Generates the GPU's kernels, with one thread for each element of the result.

    tanh(x * y)  ->  out[i] = rl_tanh(x[i] * y[i]);  // in thread i

Sizes and strides are parameters, so other shapes need no new build.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rushlight._backends.common import evaluate_fused, fused_operands
from rushlight._backends.cuda.printer import CudaPrinter
from rushlight._backends.native.launch import Location
from rushlight._compiler import ir
from rushlight._compiler.ir import Node, Ref
from rushlight._compiler.ir.kernel import Do, Hint, Kernel
from rushlight._compiler.passes.fusion import Step
from rushlight._core import dtypes
from rushlight._core.geometry import Shape
from rushlight._core.scalars import INDEX, Expression, Machine, Operation, Variable, cast, select

_SMALL = 2**30  # positions below this are computed in 32 bits
_THREAD = Variable(INDEX, "i")
_philox = Operation("philox", result=Machine.NOISE)
_add_to, _multiply_add = Operation("add_to"), Operation("multiply_add")


@dataclass(frozen=True, slots=True)
class Draw(ir.Op):
    """A formula of Philox's noise, whose key is the first input, and of scalars cast to `dtype`."""

    formula: Callable[..., Expression]
    dtype: dtypes.dtype


@dataclass(frozen=True, slots=True)
class PartialReduce(ir.Op):
    """Reduces the product of the inputs along all but their first `kept` dimensions.

    One thread takes every `chunks`-th term of one result, and leaves a partial result. So threads
    never wait for each other, and every run adds in the same order.
    """

    kind: str
    kept: int
    chunks: int
    has_chunks_last: bool  # or else first, among the dimensions of the node


class GpuLaunch(NamedTuple):
    """A kernel's text, and its arguments after the two that all have. The first counts threads."""

    text: str
    words: list[int | Location]
    can_fail: bool


class GpuKernel(Kernel):
    def __init__(self, locations: Mapping[Node, Location], threads: int) -> None:
        super().__init__(locations)
        self._threads = self.reach = threads  # at least as far as any position goes

    def size(self, value: int) -> Expression:
        self.reach += abs(value)
        return self.parameter(value)

    def offsets(
        self, position: Expression, shape: Shape, layouts: Sequence[Shape]
    ) -> list[Expression]:
        """For each set of strides, how far in the element at a flat position is."""
        digits = [position]
        if len(shape) > 1 and any(map(any, layouts)):
            digits = [self.let(position)]
            for size in map(self.size, shape[:0:-1]):
                digits.insert(1, self.let(digits[0] % size))
                self.assign(digits[0], digits[0] / size)
        self.reach += sum(n * abs(s) for each in layouts for n, s in zip(shape, each, strict=True))
        return [self.offset(digits, strides) for strides in layouts]

    def addresses(self, refs: Sequence[Ref]) -> list[Expression]:
        """Where each reference's element for this thread is."""
        refs, _ = ir.coalesce(refs)
        strided = [ref.strides for ref in refs if not ref.is_contiguous]
        offsets = iter(self.offsets(_THREAD, refs[0].shape, strided))
        return [self.pointer(x) + (_THREAD if x.is_contiguous else next(offsets)) for x in refs]

    def elements(self, refs: Sequence[Ref]) -> list[Expression]:
        return [address[0] for address in self.addresses(refs)]

    def launch(self) -> GpuLaunch:
        text = CudaPrinter().function(self, is_small=self.reach < _SMALL)
        places, sizes = [place for _, place in self.pointers], [size for _, size in self.sizes]
        return GpuLaunch(text, [self._threads, *places, *sizes], self.can_fail)

    def storing(self, node: Node, value: Expression) -> GpuLaunch:
        """End the kernel with a store of this thread's element of the node."""
        self.assign(self.pointer(node.whole())[_THREAD], value)
        return self.launch()


def elementwise(locations: Mapping[Node, Location], step: Step) -> GpuLaunch:
    kernel = GpuKernel(locations, math.prod(step.shape))
    loads, refs = fused_operands(step, inputs := [node.inputs for node in step.nodes])
    elements = kernel.elements(refs)
    values = dict[Ref | Node, Expression](zip(loads, map(kernel.let, elements), strict=False))
    for at, value in enumerate(evaluate_fused(kernel, step, inputs, values), len(loads)):
        kernel.assign(elements[at], value)
    return kernel.launch()


def copy(
    locations: Mapping[Node, Location], source: Ref, target: Ref, adds_zero: bool
) -> GpuLaunch:
    kernel = GpuKernel(locations, math.prod(source.shape))
    value, written = kernel.elements([source, target._replace(dtype=source.dtype)])
    if adds_zero:
        value = cast(value, dtypes.for_arithmetic(source.dtype)) + 0
    kernel.assign(written, value)
    return kernel.launch()


def iota(locations: Mapping[Node, Location], node: Node) -> GpuLaunch:
    return GpuKernel(locations, node.numel).storing(node, _THREAD)


def draw(locations: Mapping[Node, Location], node: Node, op: Draw) -> GpuLaunch:
    kernel = GpuKernel(locations, node.numel)
    key, *settings = (kernel.pointer(ref)[0] for ref in node.inputs)
    noise = kernel.let(_philox(key, _THREAD))
    value = op.formula(noise, *(cast(each, op.dtype) for each in settings))
    return kernel.storing(node, cast(value, op.dtype))


def partial_reduce(locations: Mapping[Node, Location], node: Node, op: PartialReduce) -> GpuLaunch:
    kernel, refs = GpuKernel(locations, node.numel), node.inputs
    kept, reduced = refs[0].shape[: op.kept], refs[0].shape[op.kept :]
    result: Expression = _THREAD
    chunk, chunks = cast(0, INDEX), cast(1, INDEX)
    if op.chunks > 1:
        chunks = kernel.size(op.chunks)
        divisor = chunks if op.has_chunks_last else kernel.size(math.prod(kept))
        digits = kernel.let(_THREAD / divisor), kernel.let(_THREAD % divisor)
        result, chunk = digits if op.has_chunks_last else digits[::-1]
    starts = kernel.offsets(result, kept, [ref.strides[: op.kept] for ref in refs])
    pointers = [kernel.let(kernel.pointer(x) + at) for x, at in zip(refs, starts, strict=True)]
    wide = dtypes.for_arithmetic(node.dtype)
    total = kernel.let(0, wide)
    with kernel.loop(kernel.size(math.prod(reduced)), chunk, chunks, Hint.UNROLLED) as term:
        steps = kernel.offsets(term, reduced, [ref.strides[op.kept :] for ref in refs])
        first, *second = (kernel.let(p[at], wide) for p, at in zip(pointers, steps, strict=True))
        if not second:
            combined = ir.COMBINE[op.kind](total, first)
        elif wide._kind == "i":
            combined = total + first * second[0]
        else:
            combined = _multiply_add(first, second[0], total)
        if op.kind != "sum":
            combined = select(term == chunk, first, combined)
        kernel.assign(total, combined)
    return kernel.storing(node, total)


def indexed(
    locations: Mapping[Node, Location], node: Node, op: ir.Gather | ir.Scatter
) -> GpuLaunch:
    """A gather, or the writes of a scatter. An index out of range fails before it is used."""
    moving, fixed, indices = ir.indexed_operands(node, op)
    kernel = GpuKernel(locations, math.prod(moving.shape))
    kernel.reach += sum(size * abs(stride) for size, stride in op.axes)
    unmoved, here, *positions = kernel.addresses([moving, fixed, *indices])
    there = kernel.let(unmoved + kernel.shift([each[0] for each in positions], op.axes, op.wraps))
    if isinstance(op, ir.Gather):
        kernel.assign(here[0], there[0])
    elif op.accumulate:
        kernel.add(Do(_add_to(there, kernel.let(here[0], node.dtype))))
    else:
        kernel.assign(there[0], here[0])
    return kernel.launch()


def check(locations: Mapping[Node, Location], node: Node) -> GpuLaunch:
    kernel = GpuKernel(locations, math.prod(node.inputs[0].shape))
    kernel.fail_if(kernel.elements(node.inputs)[0] == 0)
    return kernel.launch()


def texts_of(steps: Iterable[object]) -> list[str]:
    return list(dict.fromkeys(each.text for each in steps if isinstance(each, GpuLaunch)))
