"""The compiler's own graph: a few kinds of loop over strided operands.

Every node's value is a contiguous array, and all other layout lives in the references to it.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rushlight._backends.native.launch import Job
from rushlight._backends.tuning import SHORT_SUM
from rushlight._core import dtypes, geometry, scalars
from rushlight._core.dtypes import dtype as DType
from rushlight._core.geometry import Shape
from rushlight._core.primitive import Plan
from rushlight._core.scalars import COPY as COPY
from rushlight._core.scalars import Formula
from rushlight._core.spec import Spec
from rushlight._core.symbolic import at_least, hint, is_same, is_symbolic, quotient, split

Axes = tuple[tuple[int, int], ...]  # the size and the stride of each
COMBINE = {"sum": scalars.ADD, "max": scalars.maximum, "min": scalars.minimum}  # by a reduction
_next_id = itertools.count().__next__


class Op:
    """What a node computes. A plain one marks memory that another node's kernel fills."""

    __slots__ = ()


@dataclass(eq=False, slots=True)
class Node:
    op: Op
    inputs: list[Ref] = field(repr=False)  # which would print shared ones exponentially often
    shape: Shape
    dtype: DType
    label: str = ""  # the primitive that it came from
    id: int = field(default_factory=_next_id)

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.numel * self.dtype.itemsize

    def whole(self, shape: Shape | None = None) -> Ref:
        shape = self.shape if shape is None else shape
        return Ref(self, 0, shape, _dense_strides(shape), self.dtype)


_dense_strides = functools.lru_cache(1024)(geometry.dense_strides)


@functools.lru_cache(1024)
def _is_contiguous(shape: Shape, strides: Shape) -> bool:
    return geometry.same_layout(shape, strides, _dense_strides(shape))


class Ref(NamedTuple):
    """Elements of a node's value. Offset and strides count elements of `dtype`."""

    node: Node
    offset: int
    shape: Shape
    strides: Shape
    dtype: DType

    @property
    def is_contiguous(self) -> bool:
        return _is_contiguous(self.shape, self.strides)

    @property
    def is_whole(self) -> bool:
        """Whether it reads all of its node, in order."""
        is_all = self.dtype is self.node.dtype and math.prod(self.shape) == self.node.numel
        return is_all and not self.offset and self.is_contiguous

    @property
    def distinct(self) -> int:
        """How many elements it has, not counting broadcasts."""
        return math.prod(n for n, stride in zip(self.shape, self.strides, strict=True) if stride)

    @property
    def repeats(self) -> bool:
        """Whether it may name an element twice."""
        reach = 0
        steps = zip(map(abs, self.strides), self.shape, strict=True)
        for stride, size in sorted(steps, key=lambda step: hint(step[0])):
            if size > 1 and not at_least(stride, reach + 1):
                return True
            reach += (size - 1) * stride
        return False

    @property
    def runs_forward(self) -> bool:
        return all(stride >= 0 for stride in self.strides)

    def laid(self, shape: Iterable[int], strides: Iterable[int]) -> Ref:
        return Ref(self.node, self.offset, tuple(shape), tuple(strides), self.dtype)

    def permuted(self, order: Sequence[int]) -> Ref:
        return self.laid([self.shape[dim] for dim in order], [self.strides[dim] for dim in order])

    def in_order_of(self, spec: Spec) -> Ref:
        """With the dimensions in the order in which `spec`, of this shape, lays them out."""
        if spec.is_contiguous:
            return self
        return self.permuted(sorted(range(spec.ndim), key=lambda dim: -hint(spec.strides[dim])))

    def expanded(self, shape: Shape) -> Ref:
        return self.laid(shape, geometry.broadcast_strides(self.shape, self.strides, shape))

    def refined(self, shape: Shape) -> Ref:
        """The same elements in a shape that only splits this one's dimensions."""
        strides = geometry.view_strides(self.shape, self.strides, shape)
        assert strides is not None
        return self.laid(shape, strides)


# A "target" is a reference without a node: a place in the node's own value.


@dataclass(frozen=True, slots=True)
class Argument(Op):
    index: int


@dataclass(frozen=True, slots=True)
class Data(Op):
    """Constants live in a table, never in the C, so a new value needs no new build."""

    content: bytes


@dataclass(frozen=True, slots=True)
class Map(Op):
    """A formula of the inputs, which all have the node's shape."""

    formula: Formula
    dtype: DType  # the inputs are cast to this, except for the first few
    conditions: int = 0
    rows: int = 0  # set for an outer product, which may start a tiled region like any product
    adds_derivatives: bool = False  # so that its terms may be reordered


@dataclass(frozen=True, slots=True)
class Iota(Op):
    """Each element's position."""


@dataclass(frozen=True, slots=True)
class Reduce(Op):
    """Combine the input along the dimensions that are marked."""

    kind: str
    reduced: tuple[bool, ...]
    parts: int | None = None  # on the CPU: ranges of the first dimension, each with its results


@dataclass(frozen=True, slots=True)
class Scan(Op):
    """The running sums or extremes of the input along one dimension."""

    dim: int
    kind: str = "sum"


@dataclass(frozen=True, slots=True)
class Product(Op):
    """The matrix product of two inputs with the same leading dimensions."""


@dataclass(frozen=True, slots=True)
class Assemble(Op):
    """Copy each input to its target, in order. With a base, the first input covers everything."""

    targets: tuple[Ref, ...]
    has_base: bool
    adds_zero: bool = False  # as the sum of pieces that each lay among zeros does, to a -0


@dataclass(frozen=True, slots=True)
class Gather(Op):
    """Read the first input, moved along one (size, stride) axis by each of the other inputs."""

    axes: Axes
    wraps: bool
    is_checked: bool = False  # whether a `Check` vouches for its indices


@dataclass(frozen=True, slots=True)
class Scatter(Op):
    """Copy the first input, then write the second to the target, moved as in `Gather`."""

    target: Ref
    axes: Axes
    wraps: bool = False
    accumulate: bool = False
    is_checked: bool = False
    is_masked: bool = False  # then it has no axes, and writes where its third input holds


@dataclass(frozen=True, slots=True)
class Check(Op):
    """Fail unless the input is true everywhere."""


@dataclass(frozen=True, slots=True)
class LibraryCall(Op):
    """A job for the library kernels, which knows the layout of its inputs."""

    job: Job


@dataclass(frozen=True, slots=True)
class Convolution(LibraryCall):
    """Or a transpose of one, of contiguous inputs. Like a product, it treats each sample alone."""

    sums_samples: bool  # as a weight's gradient does; otherwise the second input is the weight
    weights: int  # its elements
    multiplications: int


@dataclass(eq=False, slots=True)
class Eager(Op):
    """A primitive with no C form. `operands` has an Ellipsis for each tensor with elements."""

    plan: Plan
    operands: tuple[object, ...]


def formula_of(node: Node) -> Formula | None:
    return node.op.formula if isinstance(node.op, Map) else None


def accumulator(node: Node) -> DType:
    """The dtype in which a reduction is made on the CPU."""
    (ref,), op = node.inputs, node.op
    assert isinstance(op, Reduce)
    terms = math.prod(size for size, gone in zip(ref.shape, op.reduced, strict=True) if gone)
    is_long = is_symbolic(terms) or terms > SHORT_SUM or ref.dtype.itemsize > 4
    is_widened = op.kind == "sum" and ref.dtype.is_floating_point and is_long
    return dtypes.float64 if is_widened else node.dtype


def factors_of(product: Node) -> list[Ref]:
    """A matrix product's operands, in its shape and then the dimension that it sums along."""
    (left, right), shape = product.inputs, (*product.shape, product.inputs[0].shape[-1])
    return [
        left.laid(shape, (*left.strides[:-1], 0, left.strides[-1])),
        right.laid(shape, (*right.strides[:-2], 0, right.strides[-1], right.strides[-2])),
    ]


def can_fail(node: Node) -> bool:
    op = node.op
    if isinstance(op, (Gather, Scatter)):
        return not op.is_checked
    return op.plan.primitive.can_fail if isinstance(op, Eager) else isinstance(op, Check)


def communicates(node: Node) -> bool:
    return isinstance(node.op, Eager) and node.op.plan.primitive.communicates


def keeps_order(node: Node) -> bool:
    return communicates(node) or (isinstance(node.op, Eager) and node.op.plan.primitive.is_random)


def is_zero(ref: Ref) -> bool:
    return isinstance(ref.node.op, Data) and not any(ref.node.op.content)


def has_effects(node: Node) -> bool:
    """Whether it must run even if nothing reads it."""
    return can_fail(node) or keeps_order(node)


def base_of(node: Node) -> Ref | None:
    """The input that a node first copies whole, and so may overwrite instead."""
    op = node.op
    has_base = isinstance(op, Scatter) or (isinstance(op, Assemble) and op.has_base)
    return node.inputs[0] if has_base else None


def patches(argument: Node, last: Node) -> list[Node]:
    """The nodes that make `last` by writing over parts of `argument`, if that is all it is."""
    chain, node = [], last
    while (base := base_of(node)) and base.is_contiguous and not base.offset:
        if math.prod(base.shape) * base.dtype.itemsize != base.node.nbytes:
            break
        chain.append(node)
        node = base.node
    return chain[::-1] if node is argument else []


def late_nodes(nodes: Sequence[Node], commits: Mapping[Node, Node], early: set[Node]) -> set[Node]:
    """The writes to arguments, and what follows from them, that no `early` node waits for.

    They go last, since an argument is written in place only after all that reads it or may fail.
    """
    for node in reversed(nodes):
        if node in early:
            early.update(ref.node for ref in node.inputs)
    late = {node for pair in commits.items() for node in (pair[1], *patches(*pair))} - early
    for node in nodes:
        if any(ref.node in late for ref in node.inputs):
            late.add(node)
    return late


def indexed_operands(node: Node, op: Gather | Scatter) -> tuple[Ref, Ref, list[Ref]]:
    """What the indices move through, the other side of the copy, and the indices."""
    if isinstance(op, Gather):
        return node.inputs[0], node.whole(), node.inputs[1:]
    return (
        op.target._replace(node=node, dtype=node.dtype),
        node.inputs[1],
        node.inputs[2 + op.is_masked :],
    )


@dataclass
class Program:
    """Nodes in an order in which they can run. Each result is a node of its own."""

    nodes: list[Node]
    outputs: list[Node]
    commits: dict[Node, Node]  # an argument, and what is to be written over it

    @property
    def results(self) -> list[Node]:
        return [*self.outputs, *self.commits.values()]

    @property
    def partial_writes(self) -> set[Node]:
        """The nodes that each change a part of an argument."""
        return {node for pair in self.commits.items() for node in patches(*pair)}


def coalesce(
    refs: Sequence[Ref], tags: Sequence[bool] | None = None
) -> tuple[list[Ref], list[bool]]:
    """Drop dimensions of size 1, and merge neighbours that have one tag and are one run in all."""
    if len(refs[0].shape) == 1 and refs[0].shape[0] != 1:
        return list(refs), [bool(tags and tags[0])]
    shape: list[int] = []
    columns: list[tuple[int, ...]] = []
    kept: list[bool] = []
    for dim, size in enumerate(refs[0].shape):
        if size == 1:
            continue
        column, tag = tuple(ref.strides[dim] for ref in refs), tags[dim] if tags else False
        if shape and kept[-1] == tag and all(map(is_same, columns[-1], [size * x for x in column])):
            shape[-1] *= size
            columns[-1] = column
        else:
            shape.append(size)
            columns.append(column)
            kept.append(tag)
    return [
        ref.laid(shape, [column[at] for column in columns]) for at, ref in enumerate(refs)
    ], kept


def compose(inner: Ref, offset: int, shape: Shape, strides: Shape) -> Ref | None:
    """A window on the contiguous copy of `inner`, as a reference to `inner`'s own node."""
    ((inner,), _) = coalesce([inner])
    radix = geometry.dense_strides(inner.shape)

    def digits(position: int) -> list[int]:
        result = []
        for weight in radix:
            digit, position = split(position, weight)
            result.append(digit)
        return result

    def moved(steps: list[int]) -> int:
        return sum(step * stride for step, stride in zip(steps, inner.strides, strict=True))

    reach = first = digits(offset)
    steps = [digits(stride if size > 1 else 0) for size, stride in zip(shape, strides, strict=True)]
    for size, step in zip(shape, steps, strict=True):
        reach = [far + (size - 1) * digit for far, digit in zip(reach, step, strict=True)]
    is_forward = all(at_least(digit, 0) for each in (first, *steps) for digit in each)
    if not (is_forward and all(map(at_least, inner.shape, [far + 1 for far in reach]))):
        return None  # a carry from one dimension into the next is not a stride
    return Ref(
        inner.node, inner.offset + moved(first), shape, tuple(map(moved, steps)), inner.dtype
    )


def common_refinement(first: Shape, second: Shape) -> Shape | None:
    """The coarsest shape that splits the dimensions of both, if there is one."""
    if geometry.same_shape(first, second):
        return first
    cuts = {math.prod(shape[:end]) for shape in (first, second) for end in range(len(shape) + 1)}
    sizes = [quotient(b, a) for a, b in itertools.pairwise(sorted(cuts, key=hint))]
    return None if None in sizes else tuple(filter(None, sizes))
