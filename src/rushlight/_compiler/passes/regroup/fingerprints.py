"""Tells which values are the same polynomial, without multiplying anything out.

    y = (a + b) * w; z = a * w + b * w   ->   y and z have one fingerprint

A few rows of the program are computed modulo a prime, with random numbers for its inputs and for
whatever is no sum or product. By the Schwartz-Zippel lemma, values that differ then differ in
their fingerprints too. A minus sign is one more unknown, so no terms cancel: two values with one
fingerprint add up the same terms, and have the same bound on their rounding error.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from rushlight._compiler import ir, tuning
from rushlight._compiler.ir import Node, Ref
from rushlight._compiler.passes.regions import by_rows, stays_in_row
from rushlight._compiler.passes.regroup.rewriting import whole_number
from rushlight._core.dtypes import dtype as DType
from rushlight._core.geometry import Shape
from rushlight._core.symbolic import is_symbolic, quotient
from rushlight._core.tensor import Array
from rushlight._primitives import pointwise

PRIME, _ROWS = 2**31 - 1, 3
Fingerprint = tuple[int, ...]  # a number for each of the rows


def divided(first: Fingerprint, second: Fingerprint) -> Fingerprint:
    """Zero where the divisor is."""
    return tuple(x * _inverse(y) % PRIME for x, y in zip(first, second, strict=True))


@functools.lru_cache(4096)
def _inverse(number: int) -> int:
    return number and pow(number, -1, PRIME)


@functools.lru_cache(256)
def _positions(offset: int, shape: Shape, strides: Shape) -> Array:
    steps = np.ix_(*(np.arange(size) * stride for size, stride in zip(shape, strides, strict=True)))
    return np.asarray(sum(steps, offset))


class Fingerprints:
    """Of the nodes whose rows each need only the same row of their inputs."""

    def __init__(self, program: ir.Program, rows: int) -> None:
        self.rows = rows
        self.local: dict[Node, Array] = {}  # those nodes' rows
        self.scales: dict[Fingerprint, Ref] = {}  # what they read one number of for each row
        self._random = np.random.default_rng(0)
        self._unknown_rows: dict[tuple[Node, DType], Array] = {}
        self._shared: dict[tuple[Node, DType], Array] = {}  # values that every row reads alike
        self._projections: dict[tuple[int, int], Array] = {}
        self._minus = self._drawn()
        for node in program.nodes:
            if node.dtype.is_floating_point and node.dtype.itemsize >= 4:
                self._evaluate(node)

    def of(self, node: Node, projection: int = 0) -> Fingerprint:
        """Each `projection` weighs a row's elements in another way."""
        values = self.local[node]
        if (key := (values.shape[1], projection)) not in self._projections:
            self._projections[key] = self._drawn(key[0]) if key[0] > 1 else np.ones(1, np.int64)
        return tuple(((values * self._projections[key] % PRIME).sum(1) % PRIME).tolist())

    def is_aligned(self, ref: Ref) -> bool:
        """Whether its first dimension goes through its node's rows, one after another."""
        split, width = by_rows(ref, self.rows), self._width(ref.node, ref.dtype)
        return bool(split and width and stays_in_row(split, width))

    def _width(self, node: Node, dtype: DType) -> int:
        """Or 0, if it has no rows. An argument is bytes, which its readers give a dtype."""
        width = quotient(node.nbytes, self.rows * dtype.itemsize)
        return 0 if width is None or is_symbolic(width) or width > tuning.MAX_FEATURES else width

    def _drawn(self, *shape: int) -> Array:
        return self._random.integers(1, PRIME, shape)

    def _rows_of(self, node: Node, dtype: DType) -> Array:
        if dtype is node.dtype and node in self.local:
            return self.local[node]
        if (node, dtype) not in self._unknown_rows:
            self._unknown_rows[node, dtype] = self._drawn(_ROWS, self._width(node, dtype))
        return self._unknown_rows[node, dtype]

    def _read_shared(self, ref: Ref) -> Array | None:
        node, numel = ref.node, ref.node.nbytes // ref.dtype.itemsize
        if is_symbolic(numel, ref.offset, *ref.shape, *ref.strides):
            return None
        if max(numel, math.prod(ref.shape)) > tuning.MAX_FINGERPRINTED:
            return None
        if (key := (node, ref.dtype)) not in self._shared:
            if ref.dtype is not node.dtype or (count := whole_number(node)) is None:
                self._shared[key] = self._drawn(numel)
            else:
                self._shared[key] = np.array(
                    [count if count >= 0 else -count * self._minus % PRIME]
                )
        return np.asarray(self._shared[key][_positions(*ref[1:4])])

    def _read(self, ref: Ref) -> Array | None:
        """With the rows first."""
        if (split := by_rows(ref, self.rows)) is None:
            return None
        row = split.laid(split.shape[1:], split.strides[1:])
        if self.is_aligned(ref):
            values = self._rows_of(ref.node, ref.dtype)[:, _positions(*row[1:4])]
        elif split.strides[0] or (shared := self._read_shared(row)) is None:
            return None
        else:
            values = np.broadcast_to(shared, (_ROWS, *row.shape))
        if row.distinct == 1:
            scale = split.laid(split.shape[:1], split.strides[:1])
            self.scales.setdefault(tuple(values.reshape(_ROWS, -1)[:, 0].tolist()), scale)
        return values

    def _evaluate(self, node: Node) -> None:
        op, inputs = node.op, node.inputs
        if any(x.dtype is not node.dtype for x in inputs[getattr(op, "conditions", 0) :]):
            return
        if isinstance(op, ir.Map):
            if op.dtype is not node.dtype or op.formula not in ARITHMETIC:
                return
            if not is_symbolic(node.numel) and node.numel <= tuning.MAX_FEATURES:
                shared = [x for ref in inputs if (x := self._read_shared(ref)) is not None]
                if len(shared) == len(inputs):
                    self._shared[node, node.dtype] = self._mapped(op, shared).reshape(-1)
        elif not isinstance(op, (ir.Product, ir.Reduce, ir.Assemble)):
            return
        if self._width(node, node.dtype) and (values := self._by_rows(node)) is not None:
            self.local[node] = values.reshape(_ROWS, -1)

    def _by_rows(self, node: Node) -> Array | None:
        op, inputs = node.op, node.inputs
        if isinstance(op, ir.Product):
            if len(node.shape) > 2 or (left := self._read(inputs[0])) is None:
                return None
            if (right := self._read_shared(inputs[1])) is None or len(right) > tuning.MAX_FEATURES:
                return None
            high, low = np.divmod(left, 2**16)  # so that no sum overflows
            return np.asarray((high @ right % PRIME * 2**16 + low @ right) % PRIME)
        values = [x for ref in inputs if (x := self._read(ref)) is not None]
        if len(values) < len(inputs):
            return None
        if isinstance(op, ir.Map):
            return self._mapped(op, values)
        if isinstance(op, ir.Assemble):
            return self._assembled(node, op, values)
        if not isinstance(op, ir.Reduce) or op.kind != "sum" or op.reduced[0]:
            return None
        summed = tuple(at - len(op.reduced) for at, gone in enumerate(op.reduced) if gone)
        return np.asarray(values[0].sum(summed) % PRIME)

    def _mapped(self, op: ir.Map, values: list[Array]) -> Array:
        first, last = values[0], values[-1]
        match ARITHMETIC[op.formula]:
            case pointwise.add:
                first = first + last
            case pointwise.sub:
                first = first + self._minus * last
            case pointwise.neg:
                first = self._minus * first
            case pointwise.mul | pointwise.square:
                first = first * last
            case pointwise.div:
                first = first * self._scrambled(last)
            case pointwise.where:
                first = first * values[1] % PRIME + self._scrambled(first) * last
        return np.asarray(first % PRIME)

    def _scrambled(self, values: Array) -> Array:
        """Stands for a reciprocal or a mask's complement, of which nothing may be assumed."""
        mixed = (values ^ self._minus) * self._minus
        return np.asarray((mixed ^ mixed >> 29) % PRIME)

    def _assembled(self, node: Node, op: ir.Assemble, values: list[Array]) -> Array | None:
        result = np.zeros((_ROWS, width := self._width(node, node.dtype)), np.int64)
        for target, source in zip(op.targets, values, strict=True):
            if not (split := by_rows(target, self.rows)) or not stays_in_row(split, width):
                return None
            result[:, _positions(split.offset, split.shape[1:], split.strides[1:])] = source
        return result


_OPERATIONS = pointwise.add, pointwise.sub, pointwise.neg, pointwise.mul, pointwise.square
ARITHMETIC = {each.formula: each for each in (*_OPERATIONS, pointwise.div, pointwise.where)}
