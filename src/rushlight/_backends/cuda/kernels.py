"""Makes kernels for a GPU of the compiler's loops, with one thread for each element of the result.

Sizes and strides are parameters, so other shapes need no new build.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from rushlight._backends.cuda.operations import Draw, Fold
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


class Launch(NamedTuple):
    """`words` follow the two addresses that every kernel is given. The first counts threads."""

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

    def launch(self) -> Launch:
        text = CudaPrinter().function(self, is_small=self.reach < _SMALL)
        words = [self._threads, *(word for _, word in (*self.pointers, *self.sizes))]
        return Launch(text, words, self.can_fail)  # type: ignore[arg-type]


def maps(locations: Mapping[Node, Location], step: Step) -> Launch:
    kernel = GpuKernel(locations, math.prod(step.shape))
    inputs = dict.fromkeys(chain.from_iterable(node.inputs for node in step.nodes))
    outside = [ref for ref in inputs if ref.node not in step.nodes]
    refs = [ref.refined(step.shape) for ref in outside] + [n.whole(step.shape) for n in step.writes]
    elements = kernel.elements(refs)
    values: dict[Ref | Node, Expression] = {
        ref: kernel.let(element) for ref, element in zip(outside, elements, strict=False)
    }
    for node in step.nodes:
        assert isinstance(node.op, ir.Map)
        operands = [values[ref.node if ref.node in values else ref] for ref in node.inputs]
        values[node] = kernel.apply(node.op, operands, node.dtype)
    for node, element in zip(step.writes, elements[len(outside) :], strict=True):
        kernel.assign(element, values[node])
    return kernel.launch()


def copy(locations: Mapping[Node, Location], source: Ref, target: Ref, adds_zero: bool) -> Launch:
    kernel = GpuKernel(locations, math.prod(source.shape))
    value, written = kernel.elements([source, target._replace(dtype=source.dtype)])
    if adds_zero:
        value = cast(value, dtypes.for_arithmetic(source.dtype)) + 0
    kernel.assign(written, value)
    return kernel.launch()


def iota(locations: Mapping[Node, Location], node: Node) -> Launch:
    kernel = GpuKernel(locations, node.numel)
    kernel.assign(kernel.pointer(node.whole())[_THREAD], _THREAD)
    return kernel.launch()


def draw(locations: Mapping[Node, Location], node: Node, op: Draw) -> Launch:
    kernel = GpuKernel(locations, node.numel)
    key, *settings = (kernel.pointer(ref)[0] for ref in node.inputs)
    noise = kernel.let(_philox(key, _THREAD))
    value = op.formula(noise, *(cast(each, op.dtype) for each in settings))
    kernel.assign(kernel.pointer(node.whole())[_THREAD], cast(value, op.dtype))
    return kernel.launch()


def fold(locations: Mapping[Node, Location], node: Node, op: Fold) -> Launch:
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
        kernel.assign(
            total, combined if op.kind == "sum" else select(term == chunk, first, combined)
        )
    kernel.assign(kernel.pointer(node.whole())[_THREAD], total)
    return kernel.launch()


def indexed(locations: Mapping[Node, Location], node: Node, op: ir.Gather | ir.Scatter) -> Launch:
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


def check(locations: Mapping[Node, Location], node: Node) -> Launch:
    kernel = GpuKernel(locations, math.prod(node.inputs[0].shape))
    kernel.fail_if(kernel.elements(node.inputs)[0] == 0)
    return kernel.launch()


def texts_of(steps: Iterable[object]) -> list[str]:
    return list(dict.fromkeys(each.text for each in steps if isinstance(each, Launch)))
