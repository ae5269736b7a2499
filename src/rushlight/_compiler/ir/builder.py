"""Makes the nodes of a program. Primitives' `lower` rules are written in its methods.

It simplifies as it goes, so common subexpressions, copies and broadcasts make no node:

    a = x * y; b = y * x; c = b * 1   ->   a = Map(mul, x, y), which b and c refer to
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence

from rushlight._backends.arrays import host
from rushlight._backends.native.launch import Job
from rushlight._compiler import ir, tuning
from rushlight._compiler.ir import COPY, Axes, Node, Ref
from rushlight._core import dtypes, geometry
from rushlight._core.dtypes import dtype as DType
from rushlight._core.geometry import Shape
from rushlight._core.primitive import quiet
from rushlight._core.scalars import Formula
from rushlight._core.spec import Spec
from rushlight._core.symbolic import hint, is_symbolic
from rushlight._core.tensor import Array
from rushlight._primitives import pointwise
from rushlight._primitives.families import Pointwise

COMMUTATIVE = (pointwise.add.formula, pointwise.mul.formula)
_MIN_JOINED = 2  # single columns are left to the regrouping of sums


def formula(primitive: Pointwise) -> Formula:
    assert primitive.formula is not None
    return primitive.formula


class Builder:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.label = ""  # of the nodes that are made from now on
        self._shared: dict[Hashable, Node] = {}

    def append(self, op: ir.Op, inputs: Sequence[Ref], shape: Shape, dtype: DType) -> Node:
        self.nodes.append(node := Node(op, list(inputs), shape, dtype, self.label))
        return node

    def node(self, op: ir.Op, inputs: Sequence[Ref], shape: Shape, dtype: DType) -> Node:
        key = (op, tuple(inputs), shape, dtype)
        if key not in self._shared:
            self._shared[key] = self.append(op, inputs, shape, dtype)
        return self._shared[key]

    def number(self, value: complex, dtype: DType) -> Ref:
        content = quiet().run(host.number_array, value, dtype).tobytes()
        return self.node(ir.Data(content), (), (), dtype).whole()

    def constant(self, array: Array) -> Ref:
        dtype = dtypes.from_numpy(array.dtype)
        return self.node(ir.Data(array.tobytes()), (), array.shape, dtype).whole()

    def iota(self, count: int, dtype: DType) -> Ref:
        return self.node(ir.Iota(), (), (count,), dtype).whole()

    def check(self, condition: Ref) -> Ref:
        """Have the run fail unless `condition` holds everywhere."""
        self.node(ir.Check(), ir.coalesce([condition])[0], (), dtypes.bool_)
        return self.number(True, dtypes.bool_)

    def library_call(self, job: Job, inputs: Sequence[Ref], spec: Spec) -> Ref:
        """The result of a hand-written kernel."""
        return self.node(ir.LibraryCall(job), inputs, spec.shape, spec.dtype).whole()

    def convolution(
        self, job: Job, inputs: Sequence[Ref], spec: Spec, sums_samples: bool, multiplications: int
    ) -> Ref:
        weights = spec.numel if sums_samples else math.prod(inputs[1].shape)
        op = ir.Convolution(job, sums_samples, weights, multiplications)
        return self.node(op, inputs, spec.shape, spec.dtype).whole()

    def map(self, op: ir.Map, inputs: Sequence[Ref], dtype: DType) -> Ref:
        """Apply `op` to inputs of one shape. Along a dimension where none varies, do it once."""
        shape = inputs[0].shape
        if op.formula is pointwise.mul.formula:
            # A product with exactly 1 changes nothing, not even a NaN or the sign of a zero.
            for one, other in (inputs, inputs[::-1]):
                if other.dtype is dtype and self._is_one(one):
                    return other
        if op.formula is pointwise.add.formula and (joined := self._joined(inputs, dtype)):
            return joined.node.whole(shape)
        if op.formula in COMMUTATIVE:
            inputs = sorted(inputs, key=lambda x: (x.node.id, *map(hint, (x.offset, *x.strides))))
        varies = [any(ref.strides[dim] for ref in inputs) for dim in range(len(shape))]
        shrunk = tuple(size if kept else 1 for size, kept in zip(shape, varies, strict=True))
        refs, _ = ir.coalesce([ref.laid(shrunk, ref.strides) for ref in inputs])
        return self.node(op, refs, refs[0].shape, dtype).whole(shrunk).expanded(shape)

    def broadcast_map(self, op: ir.Map, inputs: Sequence[Ref], spec: Spec) -> Ref:
        """As `map`, for a result that the inputs broadcast to."""
        return self.map(op, [x.expanded(spec.shape).in_order_of(spec) for x in inputs], spec.dtype)

    def apply(self, function: Formula, inputs: Sequence[Ref], dtype: DType) -> Ref:
        """As `map`, in the dtype of the first input."""
        return self.map(ir.Map(function, inputs[0].dtype), inputs, dtype)

    def added(self, first: Ref, second: Ref) -> Ref:
        """The second broadcasts to the first."""
        terms = [first, second.expanded(first.shape)]
        return self.apply(formula(pointwise.add), terms, first.dtype)

    def select(self, mask: Ref, chosen: Ref, other: Ref, spec: Spec) -> Ref:
        op = ir.Map(formula(pointwise.where), spec.dtype, conditions=1)
        return self.broadcast_map(op, (mask, chosen, other), spec)

    def broadcast(self, source: Ref | complex, spec: Spec) -> Ref:
        """A number or a reference, expanded and cast to a result with this spec."""
        ref = source if isinstance(source, Ref) else self.number(source, spec.dtype)
        return self.cast(ref.expanded(spec.shape).in_order_of(spec), spec.dtype)

    def _is_one(self, ref: Ref) -> bool:
        return not ref.node.shape and ref.node is self.number(1, ref.dtype).node

    def _joined(self, terms: Sequence[Ref], dtype: DType) -> Ref | None:
        """The sum of pieces among zeros that do not overlap, as the gradient of a split is."""
        pieces, base, numel = [], None, terms[0].node.numel
        for ref in terms:
            op, inputs = ref.node.op, ref.node.inputs
            if not (isinstance(op, ir.Assemble) and op.has_base and ref.is_whole):
                return None
            if not ir.is_zero(inputs[0]) or any(each.dtype is not dtype for each in (ref, *inputs)):
                return None
            base, *own = zip(inputs, op.targets, strict=True)
            pieces += own
        rows = [ir.coalesce([target])[0][0] for _, target in pieces]
        if any(row.strides[-1:] != (1,) or row.shape[-1] < _MIN_JOINED for row in rows):
            return None
        if len({(row.shape[:-1], row.strides) for row in rows}) > 1 or len(rows[0].shape) > 2:
            return None
        width = rows[0].strides[0] if len(rows[0].shape) == 2 else numel
        spans = sorted((row.offset, row.offset + row.shape[-1]) for row in rows)
        if any(a[1] > b[0] for a, b in itertools.pairwise([*spans, (width, width)])):
            return None
        has_gaps = sum(math.prod(row.shape) for row in rows) < numel
        assert base is not None
        return self.assemble([base] * has_gaps + pieces, numel, has_gaps, adds_zero=True)

    def cast(self, ref: Ref, dtype: DType) -> Ref:
        return ref if ref.dtype is dtype else self.map(ir.Map(COPY, dtype), [ref], dtype)

    def copy(self, ref: Ref, shared: bool = True) -> Node:
        """A node that holds the elements of `ref` in order."""
        refs, _ = ir.coalesce([ref])
        make = self.node if shared else self.append
        return make(ir.Map(COPY, ref.dtype), refs, refs[0].shape, ref.dtype)

    def contiguous(self, ref: Ref) -> Ref:
        return ref if ref.is_contiguous else self.copy(ref).whole(ref.shape)

    def shaped(self, ref: Ref, shape: Shape) -> Ref:
        """The same elements in the same order."""
        strides = geometry.view_strides(ref.shape, ref.strides, shape)
        return self.copy(ref).whole(shape) if strides is None else ref.laid(shape, strides)

    def reduce(self, kind: str, ref: Ref, dims: Shape, dtype: DType) -> Ref:
        kept = tuple(size for dim, size in enumerate(ref.shape) if dim not in dims)
        (ref,), reduced = ir.coalesce([ref], [dim in dims for dim in range(len(ref.shape))])
        if not any(reduced):
            return self.cast(ref, dtype)
        return self.node(ir.Reduce(kind, tuple(reduced)), [ref], kept, dtype).whole()

    def scan(self, ref: Ref, dim: int, kind: str = "sum") -> Ref | None:
        sides = [bool(at == dim) for at in range(len(ref.shape))]
        (ref,), scanned = ir.coalesce([ref], sides)
        if not any(scanned):
            return ref
        return self.node(ir.Scan(scanned.index(True), kind), [ref], ref.shape, ref.dtype).whole()

    def product(self, left: Ref, right: Ref, starts_tiles: bool = True) -> Ref:
        *batch, rows, depth = left.shape
        columns, dtype = right.shape[-1], left.dtype
        shape = (*batch, rows, columns)
        if depth == 1:
            is_narrow = not is_symbolic(columns) and 1 < columns <= tuning.MAX_TILED_OUTER_PRODUCT
            has_rows = starts_tiles and is_narrow and not batch and left.strides[0]
            op = ir.Map(formula(pointwise.mul), dtype, rows=rows if has_rows else 0)
            return self.map(op, [left.expanded(shape), right.expanded(shape)], dtype)
        if not left.strides[-2]:
            left, rows = left.laid((*batch, 1, depth), left.strides), 1
        node = self.node(ir.Product(), [left, right], (*batch, rows, columns), dtype)
        return node.whole().expanded(shape)

    def assemble(
        self, pieces: Sequence[tuple[Ref, Ref]], numel: int, has_base: bool, adds_zero: bool = False
    ) -> Ref:
        """A value of `numel` elements, from pieces that are each a source and its `place`.

        With `has_base`, the first piece covers it all. Pieces without elements are left out.
        """
        pieces = [piece for piece in pieces if all(map(hint, piece[0].shape))]
        pairs = [ir.coalesce(_through_copy(*piece, pieces[0][0].node))[0] for piece in pieces]
        op = ir.Assemble(tuple(target for _, target in pairs), has_base, adds_zero)
        return self.node(op, [source for source, _ in pairs], (numel,), pairs[0][0].dtype).whole()

    def overwrite(self, base: Ref, target: Ref, source: Ref) -> Ref:
        """The elements of `base`, in order, with `source` written at `target`."""
        everything = self.place(0, base.shape, geometry.dense_strides(base.shape), base.dtype)
        return self.assemble([(base, everything), (source, target)], math.prod(base.shape), True)

    def gather(self, held: Ref, indices: Sequence[Ref], axes: Axes, wraps: bool) -> Ref:
        """Read `held`, moved along one (size, stride) axis by each index. All have one shape."""
        refs, _ = ir.coalesce([held, *indices])
        return self.node(ir.Gather(axes, wraps), refs, refs[0].shape, held.dtype).whole()

    def scatter(
        self, base: Ref, held: Ref, indices: Sequence[Ref], axes: Axes, source: Ref, **flags: bool
    ) -> Ref:
        """The elements of `base`, with `source` written where `gather` would read.

        `held` is a target, and `flags` are the other fields of `ir.Scatter`.
        """
        (target, *refs), _ = ir.coalesce([held, source.expanded(held.shape), *indices])
        op, inputs = ir.Scatter(target, axes, **flags), [*ir.coalesce([base])[0], *refs]
        return self.node(op, inputs, (math.prod(base.shape),), base.dtype).whole()

    @staticmethod
    def place(offset: int, shape: Shape, strides: Shape, dtype: DType) -> Ref:
        """A target: elements of whichever node is being made."""
        return Ref(_NOWHERE, offset, shape, strides, dtype)

    def program(self, outputs: Sequence[Ref], commits: Mapping[Node, Ref]) -> ir.Program:
        """The nodes that these results need, in the order in which they were made."""
        taken: set[Node] = set()

        def own(ref: Ref) -> Node:
            is_computed = not isinstance(ref.node.op, (ir.Argument, ir.Data))
            is_free = is_computed and ref.is_whole and ref.node not in taken
            taken.add(node := ref.node if is_free else self.copy(ref, shared=False))
            return node

        self.label = "copy"
        owned, written = list(map(own, outputs)), {old: own(new) for old, new in commits.items()}
        effects = set(filter(ir.has_effects, self.nodes))
        live = taken | effects | written.keys()
        for node in reversed(self.nodes):
            if node in live:
                live.update(ref.node for ref in node.inputs)
        nodes = [node for node in self.nodes if node in live]
        late = ir.late_nodes(nodes, written, effects)
        return ir.Program(sorted(nodes, key=late.__contains__), owned, written)


def _through_copy(source: Ref, target: Ref, base: Node) -> tuple[Ref, Ref]:
    """The same move, from where a copy got its elements, unless that is being written over."""
    inputs = source.node.inputs
    is_copy = ir.formula_of(source.node) is COPY and inputs[0].dtype is source.dtype
    is_copy = is_copy and inputs[0].node is not base
    shape = is_copy and source.is_whole and ir.common_refinement(source.shape, source.node.shape)
    return (inputs[0].refined(shape), target.refined(shape)) if shape else (source, target)


_NOWHERE = Node(ir.Op(), [], (), dtypes.uint8)
