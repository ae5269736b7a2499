"""Runs convolutions, and the loops between them, on a few samples at a time.

    y = conv(x, w); p = pool(y); s = sum(p)   ->   y0 = conv(x[:n], w); p0 = pool(y0); s0 = sum(p0)
                                                   y1 = conv(x[n:], w); ...; s = s0 + s1

A large batch's activations outgrow the cache, and each pass over them would go to main memory.
Every tile has nodes of its own, so later passes fuse them, and their memory is used again.
"""

from __future__ import annotations

import dataclasses
import itertools
import math

from rushlight._backends.native.convolutions import ArgmaxPool, Convolution
from rushlight._compiler import ir, tuning
from rushlight._compiler.ir import Node, Ref
from rushlight._compiler.ir.builder import Builder, formula
from rushlight._compiler.passes.row_blocks import keeps_to_rows
from rushlight._core.symbolic import is_symbolic
from rushlight._primitives import pointwise


def tile_samples(program: ir.Program) -> None:
    """For the batch of the largest convolution, if it is large enough and its size is fixed."""
    convolutions = [x for x in program.nodes if isinstance(x.op, ir.Convolution) and _is_fixed(x)]
    if not convolutions:
        return
    largest = max(convolutions, key=_activations)
    samples, nbytes = largest.inputs[0].shape[0], _activations(largest) * largest.dtype.itemsize
    most = min(samples // tuning.MIN_TILE_SAMPLES, tuning.MAX_TILED_NODES // len(program.nodes))
    count = min(nbytes // tuning.SAMPLE_TILE_BYTES, most, tuning.MAX_SAMPLE_TILES)
    if count >= tuning.MIN_SAMPLE_TILES:
        program.nodes = _Tiles(samples, count).run(program)


def _is_fixed(node: Node) -> bool:
    numbers = (n for x in node.inputs for n in (x.offset, x.node.numel, *x.shape, *x.strides))
    return not is_symbolic(*node.shape, *numbers)


def _activations(node: Node) -> int:
    """The elements of the larger of a convolution's input and output."""
    first, second = (math.prod(ref.shape) for ref in node.inputs)
    return max(first, second if _sums_samples(node) else node.numel)


def _sums_samples(node: Node) -> bool:
    op = node.op
    return (
        op.sums_samples
        if isinstance(op, ir.Convolution)
        else isinstance(op, ir.Reduce) and op.reduced[0]
    )


def _sliced_inputs(node: Node) -> int:
    """How many of the first inputs have samples. The rest are weights or tables."""
    return (
        1 if isinstance(node.op, ir.LibraryCall) and not _sums_samples(node) else len(node.inputs)
    )


class _Tiles:
    def __init__(self, samples: int, count: int) -> None:
        self._samples = samples
        self._spans = list(itertools.pairwise(samples * at // count for at in range(count + 1)))
        self._nodes: list[Node] = []
        self._parts: dict[Node, list[Node]] = {}  # of each node that has samples
        self._joined: set[Node] = set()  # those that are whole as well
        self._members: dict[Node, None] = {}  # which will run together, one tile after another
        self._late: dict[Node, None] = {}  # what needs all of those tiles

    def run(self, program: ir.Program) -> list[Node]:
        apart, has_late_effect = {*program.commits.values(), *program.partial_writes}, False
        for node in program.nodes:
            sources = [ref.node for ref in node.inputs]
            if node not in apart and self._is_local(node):
                if any(
                    x in self._late or (x in self._members and _sums_samples(x)) for x in sources
                ):
                    self._close()
                    has_late_effect = False
                self._members[node] = None
                if not _sums_samples(node):
                    self._parts[node] = []
                continue
            is_ordered = ir.has_effects(node) or isinstance(node.op, ir.Eager)
            waits = any(x in self._late or x in self._members for x in sources)
            if waits or node in apart or (is_ordered and has_late_effect):
                self._late[node], has_late_effect = None, has_late_effect or is_ordered
            else:
                self._add_whole(node)
        self._close()
        for node in program.results:
            self._join(node)
        return self._nodes

    def _is_local(self, node: Node) -> bool:
        """Whether each of its samples needs only that sample of what is in tiles."""
        op, samples, count = node.op, self._samples, _sliced_inputs(node)
        refs, shared = node.inputs[:count], node.inputs[count:]
        if isinstance(op, ir.Convolution):  # each tile goes through all the weights
            is_wanted = _is_fixed(node) and _activations(node) >= op.weights * len(self._spans)
            is_wanted = is_wanted and refs[0].shape[0] == samples
        elif isinstance(op, ir.LibraryCall):
            is_wanted = isinstance(op.job, ArgmaxPool) and refs[0].node in self._parts
            is_wanted = is_wanted and _is_fixed(node) and not op.job.planes % samples  # type: ignore[attr-defined]
        else:
            is_loop = isinstance(op, (ir.Map, ir.Reduce, ir.Gather, ir.Scatter, ir.Assemble))
            is_wanted = is_loop and any(ref.node in self._parts for ref in refs) and _is_fixed(node)
        if not is_wanted or any(ref.node in self._parts for ref in shared):
            return False
        if isinstance(op, ir.Reduce) and op.reduced[0] and op.kind != "sum":
            return False
        axes = op.axes if isinstance(op, ir.Gather | ir.Scatter) else ()
        moved = [(x, axes * (isinstance(op, ir.Gather) and not at)) for at, x in enumerate(refs)]
        checked = [(ref, own) for ref, own in moved if ref.node in self._parts]
        checked += [(target._replace(node=node), axes) for target in _targets(op)]
        is_split = all(ref.shape and not ref.shape[0] % samples for ref in refs)
        return is_split and all(keeps_to_rows(ref, samples, own) for ref, own in checked)

    def _add_whole(self, node: Node) -> None:
        for ref in node.inputs:
            self._join(ref.node)
        self._nodes.append(node)

    def _join(self, node: Node) -> None:
        if node in self._parts and node not in self._joined:
            parts, width = self._parts[node], node.numel // self._samples
            node.inputs = [part.whole((part.numel,)) for part in parts]
            starts = (first * width for first, _ in self._spans)
            places = (
                Builder.place(at, *ref[2:]) for at, ref in zip(starts, node.inputs, strict=True)
            )
            node.op = ir.Assemble(tuple(places), has_base=False)
            self._joined.add(node)
            self._nodes.append(node)

    def _close(self) -> None:
        """Write the members for each tile, and then what waited for them."""
        totals: dict[Node, Ref] = {}
        for tile, node in itertools.product(range(len(self._spans)), self._members):
            self._nodes.append(part := self._part(node, tile))
            if node in self._parts:
                self._parts[node].append(part)
                continue
            if node in totals:
                terms = [totals[node], part.whole((node.numel,))]
                add = ir.Map(formula(pointwise.add), node.dtype)
                self._nodes.append(part := Node(add, terms, (node.numel,), node.dtype, node.label))
            totals[node] = part.whole((node.numel,))
        for node, total in totals.items():
            node.op, node.inputs = ir.Map(ir.COPY, node.dtype), [total.node.whole(node.shape)]
        for node in (*totals, *self._late):
            self._add_whole(node)
        self._members, self._late = {}, {}

    def _part(self, node: Node, tile: int) -> Node:
        (first, end), samples, op = self._spans[tile], self._samples, node.op

        def fewer(count: int) -> int:
            return count // samples * (end - first)

        def shortened(ref: Ref) -> Ref:
            return ref._replace(shape=(fewer(ref.shape[0]), *ref.shape[1:]))

        def sliced(ref: Ref) -> Ref:
            if ref.node in self._parts:
                return shortened(ref)._replace(node=self._parts[ref.node][tile])
            skipped = ref.shape[0] // samples * first * ref.strides[0]
            return shortened(ref)._replace(offset=ref.offset + skipped)

        if isinstance(op, ir.Assemble):
            op = dataclasses.replace(op, targets=tuple(map(shortened, op.targets)))
        elif isinstance(op, ir.Scatter):
            op = dataclasses.replace(op, target=shortened(op.target))
        elif isinstance(op, ir.Map):
            op = dataclasses.replace(op, rows=0)
        elif isinstance(op, ir.LibraryCall) and isinstance(op.job, Convolution):
            op = ir.LibraryCall(op.job._replace(samples=end - first))
        elif isinstance(op, ir.LibraryCall) and isinstance(op.job, ArgmaxPool):
            op = ir.LibraryCall(op.job._replace(planes=fewer(op.job.planes)))
        count, shape = _sliced_inputs(node), node.shape
        if node in self._parts:
            is_split = shape and not shape[0] % samples
            shape = (fewer(shape[0]), *shape[1:]) if is_split else (fewer(node.numel),)
        inputs = [*map(sliced, node.inputs[:count]), *node.inputs[count:]]
        return Node(op, inputs, shape, node.dtype, node.label)


def _targets(op: ir.Op) -> tuple[Ref, ...]:
    return (op.target,) if isinstance(op, ir.Scatter) else getattr(op, "targets", ())
