"""Generates the loops that a GPU's kernels are made of. Each is a function of its own.

    tanh(x * y)  ->  for (i = first; i < count; i += stride) out[i] = rl_tanh(x[i] * y[i]);

The threads of the whole GPU may share a loop, or those of one block for a tile of a region's rows.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

from rushlight._backends import tuning
from rushlight._backends.common import evaluate_fused, fused_operands
from rushlight._backends.native.launch import LOCAL, WORKSPACE, Location
from rushlight._compiler import ir
from rushlight._compiler.ir import Node, Ref
from rushlight._compiler.ir.kernel import Do, Fail, Hint, Kernel
from rushlight._compiler.passes.fusion import Step
from rushlight._core import dtypes
from rushlight._core.geometry import Shape
from rushlight._core.scalars import INDEX, Expression, Machine, Operation, Pointer, Variable, cast
from rushlight._core.symbolic import is_same

FLAG = Location(WORKSPACE, 0)  # set by a check that fails
FIRST, STRIDE, ROWS = (Variable(INDEX, name) for name in ("first", "stride", "rows"))
_SMALL = 2**30  # positions below this are computed in 32 bits
_philox = Operation("philox", result=Machine.NOISE)
_add_to, _put = Operation("add_to"), Operation("put")


@dataclass(frozen=True, slots=True)
class Draw(ir.Op):
    """A formula of Philox's noise, whose key is the first input, and of scalars cast to `dtype`."""

    formula: Callable[..., Expression]
    dtype: dtypes.dtype


class Tile(NamedTuple):
    """The part of a region that a block has at one time."""

    rows: int  # of the region
    height: int  # the most in a tile
    shared: Mapping[Node, int]  # where values are in shared memory
    exported: Set[Node]  # those that are in the GPU's memory, or there too


class GpuLoop(Kernel):
    """In a tile, the first dimension of each reference runs along the rows. If it `is_generic`,
    all sizes are parameters, so that other shapes need no new build.
    """

    def __init__(
        self, locations: Mapping[Node, Location], tile: Tile | None = None, is_generic: bool = False
    ) -> None:
        super().__init__(locations)
        self.tile, self.is_generic = tile, is_generic
        self.row_bytes: dict[str, int] = {}  # how far each pointer moves from row to row
        self.is_in_place = tile is None  # whether it may write what it reads, by another pointer
        self.items = 0  # the most that threads share out
        self._reach = 0  # at least as far as any position goes

    @property
    def is_small(self) -> bool:
        """Whether positions fit in 32 bits, which is much quicker. It guards symbolic sizes."""
        return self._reach + self.items < _SMALL

    def size(self, value: int) -> Expression:
        return self.parameter(value) if self.is_generic else super().size(value)

    def most(self, size: int) -> int:
        """How much of a first dimension the loop has at once."""
        return size // self.tile.rows * self.tile.height if self.tile else size

    def extent(self, size: int) -> Expression:
        """How much of it the loop has this time."""
        if self.tile is None:
            return self.parameter(size)
        return cast(size, INDEX) if is_same(self.tile.rows, 1) else ROWS * (size // self.tile.rows)

    def start_of(self, ref: Ref, is_exported: bool = False) -> Variable:
        """Where a reference begins: in shared memory if it is there, unless `is_exported`."""
        tile, size = self.tile, ref.dtype.itemsize
        self._reach += sum(n * abs(s) for n, s in zip(ref.shape, ref.strides, strict=True))
        if tile and ref.node in tile.shared and not is_exported:
            return self.pointer(
                Location(LOCAL, tile.shared[ref.node] + ref.offset * size), ref.dtype
            )
        pointer = self.pointer(ref)
        if tile and not is_same(tile.rows, 1):
            self.row_bytes[pointer.name] = ref.shape[0] // tile.rows * ref.strides[0] * size
        return pointer

    def targets_of(self, ref: Ref) -> list[Variable]:
        """The places to which a value is written."""
        is_twice = self.tile and ref.node in self.tile.shared and ref.node in self.tile.exported
        return [self.start_of(ref), *([self.start_of(ref, True)] if is_twice else [])]

    @contextlib.contextmanager
    def shared_out(
        self, count: Expression, most: int, is_short: bool = False
    ) -> Iterator[Variable]:
        """A loop over a thread's items. If its body `is_short`, several wait for memory at once."""
        self.items, threads = most, tuning.GPU_REGION_BLOCK
        if self.tile and most <= threads:
            with self.when(count > FIRST):
                yield FIRST
            return
        is_unrolled = is_short and self.tile is not None and most > 3 * threads
        stride = threads if self.tile else STRIDE
        with self.loop(count, FIRST, stride, Hint.UNROLLED if is_unrolled else Hint.ROLLED) as item:
            yield item

    def digits(self, position: Expression, shape: Sequence[int]) -> list[Expression]:
        digits: list[Expression] = [self.let(position)] if shape else []
        for size in map(self.size, shape[:0:-1]):
            digits.insert(1, self.let(digits[0] % size))
            self.assign(digits[0], digits[0] / size)
        return digits

    @contextlib.contextmanager
    def elements(self, refs: Sequence[Ref]) -> Iterator[list[Expression]]:
        """A loop over references of one shape, which gives how far into each the element is."""
        refs, _ = ir.coalesce(refs)
        shape: Shape = refs[0].shape
        count = math.prod(shape)
        with self.shared_out(self.extent(count), self.most(count), is_short=True) as position:
            is_flat = all(ref.is_contiguous or not any(ref.strides) for ref in refs)
            digits = [] if is_flat else self.digits(position, shape)
            yield [position if x.is_contiguous else self.offset(digits, x.strides) for x in refs]

    def fail(self) -> None:
        if not self.can_fail:
            self.pointers.append((Variable(Pointer(dtypes.int64), "flag"), FLAG))
        self.add(Fail())
        self.can_fail = True

    def require_below(self, position: Variable, limit: Expression) -> None:
        """The thread goes on with a harmless position, since others may wait for it."""
        with self.when((position < 0) | (position >= limit)):
            self.fail()
            self.assign(position, 0)

    def shift(
        self, indices: Sequence[Expression], axes: Sequence[tuple[int, int]], wraps: bool
    ) -> Expression:
        self._reach += sum(size * abs(stride) for size, stride in axes)
        return super().shift(indices, axes, wraps)


def elementwise(loop: GpuLoop, step: Step) -> None:
    inputs = [node.inputs for node in step.nodes]
    loads, refs = fused_operands(step, inputs)
    with loop.elements(refs) as offsets:
        values: dict[Ref | Node, Expression] = {
            load: loop.let(loop.start_of(ref)[at])
            for load, ref, at in zip(loads, refs, offsets, strict=False)
        }
        results = evaluate_fused(loop, step, inputs, values)
        for at, value in enumerate(results, len(loads)):
            for target in loop.targets_of(refs[at]):
                loop.assign(target[offsets[at]], value)


def copy(loop: GpuLoop, source: Ref, target: Ref, adds_zero: bool) -> None:
    target = target._replace(dtype=source.dtype)
    with loop.elements([source, target]) as (read, written):
        value: Expression = loop.start_of(source)[read]
        if adds_zero:
            value = cast(value, dtypes.for_arithmetic(source.dtype)) + 0
        loop.assign(loop.start_of(target)[written], value)


def iota(loop: GpuLoop, node: Node) -> None:
    with loop.elements([ref := node.whole()]) as (position,):
        loop.assign(loop.start_of(ref)[position], position)


def draw(loop: GpuLoop, node: Node, op: Draw) -> None:
    key, *settings = (loop.let(loop.start_of(ref)[0]) for ref in node.inputs)
    with loop.elements([ref := node.whole()]) as (position,):
        noise = loop.let(_philox(key, position))
        value = op.formula(noise, *(cast(each, op.dtype) for each in settings))
        loop.assign(loop.start_of(ref)[position], cast(value, op.dtype))


def indexed(loop: GpuLoop, node: Node, op: ir.Gather | ir.Scatter) -> None:
    """A gather, or the writes of a scatter. An index out of range is never used."""
    moving, fixed, indices = ir.indexed_operands(node, op)
    with loop.elements([moving, fixed, *indices]) as (unmoved, here, *places):
        positions = [loop.start_of(ref)[at] for ref, at in zip(indices, places, strict=True)]
        there = loop.let(
            loop.start_of(moving) + (unmoved + loop.shift(positions, op.axes, op.wraps))
        )
        if isinstance(op, ir.Gather):
            value = loop.let(there[0])
            for target in loop.targets_of(fixed):
                loop.assign(target[here], value)
        else:
            write = _add_to if op.accumulate else _put
            loop.add(Do(write(there, loop.let(loop.start_of(fixed)[here], node.dtype))))


def check(loop: GpuLoop, node: Node) -> None:
    with loop.elements(node.inputs) as (at,), loop.when(loop.start_of(node.inputs[0])[at] == 0):
        loop.fail()
