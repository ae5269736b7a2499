"""A fixed, sparse linear map along one dimension. Average pooling and interpolation are these.

A map is a plain tuple, so that the sizes in it may be symbolic. Only the kernel makes a table.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from rushlight._backends.arrays import host
from rushlight._core import dtypes
from rushlight._core.dispatch import call
from rushlight._core.geometry import replaced
from rushlight._core.patterns import has_symbols
from rushlight._core.primitive import Kernel, Plan
from rushlight._core.spec import Spec
from rushlight._core.symbolic import Symbolic
from rushlight._core.tensor import Array
from rushlight._primitives.batching import along
from rushlight._primitives.families import General
from rushlight._primitives.matmul import matmul

if TYPE_CHECKING:
    from rushlight._compiler.ir import Ref
    from rushlight._compiler.ir.builder import Builder

Map = tuple[Any, ...]  # a subclass of `Resampling`, and then the values of its fields

# A product beats gathering until the matrix has so many zeros for each entry, or leaves the cache.
_SPARSEST_DENSE, _LARGEST_DENSE = 128, 1 << 20
_MAX_ROUNDS = 8  # terms of a sum, beyond which `reduceat` beats a pass for each
_MIN_PLANNED = 1 << 13  # multiplications; fewer take less time than looking up their kernel


@dataclasses.dataclass(frozen=True)
class Resampling:
    """Makes `count` values out of `length`."""

    length: int
    count: int

    def as_map(self) -> Map:
        return type(self), *vars(self).values()

    def taps(self) -> tuple[Array, Array]:
        """For each result, a row of positions and one of weights. A weight of 0 is no tap."""
        raise NotImplementedError

    def _step(self, given: float | None, aligned: bool = False) -> float:
        """How far apart the results lie. One that follows from the sizes is not given."""
        if aligned:
            return (self.length - 1) / (self.count - 1) if self.count > 1 else 0
        return self.length / self.count if given is None else given

    def _results(self) -> Array:
        return np.arange(self.count)[:, None]

    def _spans(self, starts: Array, ends: Array) -> tuple[Array, Array]:
        """Taps of weight 1, from each start up to its end."""
        starts, ends = np.maximum(starts, 0), np.minimum(ends, self.length)
        positions = starts + np.arange((ends - starts).max())
        return positions, (positions < ends).astype(float)


@dataclasses.dataclass(frozen=True)
class WindowSums(Resampling):
    """The sums of windows that slide evenly."""

    width: int
    stride: int
    padding: int

    def taps(self) -> tuple[Array, Array]:
        starts = self._results() * self.stride - self.padding
        return self._spans(starts, starts + self.width)


@dataclasses.dataclass(frozen=True)
class ShareSums(Resampling):
    """The sums of equal shares of the values, each rounded outwards to whole elements."""

    def taps(self) -> tuple[Array, Array]:
        edges = self._results() * self.length
        return self._spans(edges // self.count, -(-(edges + self.length) // self.count))


@dataclasses.dataclass(frozen=True)
class Nearest(Resampling):
    """Result `n` is the value in which `(n + offset) * step` falls.

    PyTorch has a kernel of its own for small images, which breaks ties another way. So this knows
    the sum of the result's sides, if that is an image.
    """

    given_step: float | None
    offset: float
    sides: int | None
    is_double: bool

    def taps(self) -> tuple[Array, Array]:
        step, is_small = self._step(self.given_step), self.sides is not None and self.sides <= 128
        if is_small and not self.offset and self.count in (self.length, 2 * self.length):
            step = self.length / self.count
        if is_small or not self.is_double:
            step = float(np.float32(step))
        # Single precision, as PyTorch's, decides the positions that fall on an edge.
        at = ((self._results() + self.offset) * step).astype(np.float32)
        return np.minimum(at.astype(np.int64), self.length - 1), np.ones(at.shape)


def cubic_within_one(distance: Any, a: float) -> Any:
    """Keys' cubic filter, whose slope at 1 is `a`, up to a distance of 1."""
    return ((a + 2) * distance - (a + 3)) * distance * distance + 1


def cubic_beyond_one(distance: Any, a: float) -> Any:
    """The same filter, from 1 to 2."""
    return a * (((distance - 5) * distance + 8) * distance - 4)


def _cubic(distance: Array, a: float) -> Array:
    return np.where(distance < 1, cubic_within_one(distance, a), cubic_beyond_one(distance, a))


# How far each filter reaches, and its weight at a distance within that reach.
_FILTERS: dict[str, tuple[int, Callable[[Array], Array]]] = {
    "linear": (1, lambda distance: 1 - distance),
    "cubic": (2, lambda distance: _cubic(distance, -0.75)),
    "catmull-rom": (2, lambda distance: _cubic(distance, -0.5)),
    "lanczos": (3, lambda distance: np.sinc(distance) * np.sinc(distance / 3)),
}


@dataclasses.dataclass(frozen=True)
class Interpolation(Resampling):
    """The results lie a step apart. Beyond the ends, the outermost values repeat."""

    filter: str
    given_step: float | None
    aligned: bool

    def taps(self) -> tuple[Array, Array]:
        (reach, weight), step = _FILTERS[self.filter], self._step(self.given_step, self.aligned)
        at = (0 if self.aligned else (step - 1) / 2) + self._results() * step
        positions = np.floor(at).astype(np.int64) + np.arange(1 - reach, 1 + reach)
        return positions.clip(0, self.length - 1), weight(np.abs(positions - at))


@dataclasses.dataclass(frozen=True)
class Antialiasing(Resampling):
    """Interpolation whose filter widens with the step, and is cut off and rescaled at the ends."""

    filter: str
    given_step: float | None
    aligned: bool

    def taps(self) -> tuple[Array, Array]:
        step = self._step(self.given_step, self.aligned)
        (reach, weight), stretch = _FILTERS[self.filter], max(step, 1)
        at = (self._results() + 0.5) * step - 0.5
        starts, ends = (np.floor(at + side * reach * stretch).astype(int) + 1 for side in (-1, 1))
        positions, is_tap = self._spans(starts, ends)
        weights = weight(np.abs(positions - at) / stretch) * is_tap
        return positions, weights / weights.sum(1, keepdims=True)


def _count(map: Map, transposed: bool) -> int:
    _, length, count, *_ = map
    return length if transposed else count


def _product(left: Array, right: Array) -> Array:
    """A matrix times another, or times each of a stack."""
    if len(left) * right.size < _MIN_PLANNED:
        return left @ right
    arrays = np.broadcast_to(left, right.shape[:-2] + left.shape), right
    return matmul.plan(tuple(map(host.spec_of, arrays))).kernel(*arrays)


class _Table:
    """The entries of a map or of its transpose, in the order of the results that they add to."""

    def __init__(self, map: Map, transposed: bool, dtype: np.dtype[Any]) -> None:
        kind, *fields = map
        positions, weights = kind(*fields).taps()
        rows, taps = np.nonzero(weights)
        columns, weights = positions[rows, taps], weights[rows, taps]
        self.count, length = _count(map, transposed), _count(map, not transposed)
        if transposed:
            order = np.argsort(columns, kind="stable")
            rows, columns, weights = columns[order], rows[order], weights[order]
        self.columns = columns
        self.weights = None if (weights == 1).all() else weights.astype(dtype)
        self.rows, self.starts = np.unique(rows, return_index=True)
        self.has_sums = len(self.rows) < len(rows)
        self.rounds = self._rounds(np.diff(self.starts, append=len(rows)))
        self.matrix = None
        is_small = self.count * length <= min(_SPARSEST_DENSE * len(rows), _LARGEST_DENSE)
        if is_small and dtype.kind == "f":
            self.matrix = np.zeros((self.count, length), dtype)
            np.add.at(self.matrix, (rows, columns), weights)

    def _rounds(self, counts: Array) -> list[tuple[Array | slice, Array]]:
        """The rows with a first entry, a second and so on, and those. Long rows have none."""
        rounds: list[tuple[Array | slice, Array]] = []
        most = counts.max(initial=0)
        for number in range(most if most <= _MAX_ROUNDS else 0):
            rows = self.rows[counts > number]
            is_run = rows[-1] - rows[0] < len(rows)
            key = slice(rows[0], rows[-1] + 1) if is_run else rows
            rounds.append((key, self.starts[counts > number] + number))
        return rounds

    def _terms(self, x: Array, entries: Array | slice) -> Array:
        terms = x.take(self.columns[entries], 1)
        if self.weights is not None:
            terms *= self.weights[entries, None]
        return terms

    def apply(self, x: Array) -> Array:
        """Along the middle one of three dimensions."""
        if self.matrix is not None and (self.has_sums or x.shape[2] == 1):
            if x.shape[2] == 1:
                result = _product(x[..., 0], self.matrix.T)
            else:
                result = _product(self.matrix, x)
            # Or else the matrix's zeros have spread NaN about.
            smaller = x if x.size <= result.size else result
            if np.count_nonzero(np.isfinite(smaller)) == smaller.size:
                return result
        if not self.has_sums and len(self.rows) == self.count:
            return self._terms(x, slice(None))
        result = np.zeros((len(x), self.count, x.shape[2]), x.dtype)
        for rows, entries in self.rounds:
            result[:, rows] += self._terms(x, entries)
        if not self.rounds:
            result[:, self.rows] = np.add.reduceat(self._terms(x, slice(None)), self.starts, 1)
        return result


_table = functools.lru_cache(maxsize=64)(_Table)


def taps_by_result(map: Map, transposed: bool) -> tuple[Array, Array]:
    """As `Resampling.taps`, also for the transpose, and with every position in range."""
    plain = tuple(each.pinned() if isinstance(each, Symbolic) else each for each in map)
    table = _table(plain, transposed, np.dtype(np.float64))
    counts = np.diff(table.starts, append=len(table.columns))
    places = (
        np.repeat(table.rows, counts),
        np.arange(counts.sum()) - np.repeat(table.starts, counts),
    )
    shape = table.count, counts.max(initial=1)
    positions, weights = np.zeros(shape, np.int64), np.zeros(shape)
    positions[places], weights[places] = (
        table.columns,
        1 if table.weights is None else table.weights,
    )
    return positions, weights


def _spec(x: Spec, dim: int, map: Map, transposed: bool) -> Spec:
    return x.fresh(replaced(x.shape, dim, _count(map, transposed)))


def _kernel(plan: Plan) -> Kernel:
    (operand,), (dim, map, transposed), spec = plan.operands, plan.params, plan.spec
    if not (operand.numel and spec.numel):
        return lambda x: host.allocate(spec, np.zeros)
    blocks, conform = (math.prod(spec.shape[:dim]), operand.shape[dim], -1), host.conformer(spec)
    dtype = dtypes.for_arithmetic(spec.dtype)._numpy

    def kernel(x: Array) -> Array:
        result = _table(map, transposed, dtype).apply(np.asarray(x, dtype, "C").reshape(blocks))
        return conform(result.reshape(spec.shape))

    return kernel


def _lower(b: Builder, plan: Plan, x: Ref, dim: int, map: Map, transposed: bool) -> Ref | None:
    """Of the maps that only repeat each value, or add up equal runs."""
    if has_symbols(map) or not x.dtype.is_floating_point:
        return None
    length, count = x.shape[dim], plan.spec.shape[dim]
    table, (few, many) = _table(map, transposed, x.dtype._numpy), sorted((length, count))
    if many % few or table.weights is not None or len(table.rows) < count:
        return None
    run, step = many // few, x.strides[dim]
    is_sum = count < length and np.array_equal(table.starts, np.arange(0, length, run))
    if not np.array_equal(table.columns, np.arange(many) // (1 if is_sum else run)):
        return None
    shape = (*x.shape[:dim], few, run, *x.shape[dim + 1 :])
    steps = (step * run, step) if is_sum else (step, 0)
    runs = x.laid(shape, (*x.strides[:dim], *steps, *x.strides[dim + 1 :]))
    return (
        b.reduce("sum", runs, (dim + 1,), x.dtype) if is_sum else runs if count >= length else None
    )


resample: General = General(
    "resample",
    "x; dim, map, transposed",
    spec=_spec,
    specialise=_kernel,
    derivatives=[lambda g, dim, map, transposed: call(resample, g, dim, map, not transposed)],
    batch=along("dim"),
    linearity="joint",
    lower=_lower,
)
