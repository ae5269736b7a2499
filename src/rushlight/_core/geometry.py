"""Arithmetic on shapes, strides and dimension numbers."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from rushlight._core.symbolic import SymInt, hint, index

Shape = tuple[int, ...]


class Size(tuple[int, ...]):
    """A tensor's shape: a tuple of integers."""

    __slots__ = ()

    def numel(self) -> int:
        """The number of elements in a tensor of this shape."""
        return math.prod(self)

    def __getitem__(self, index: Any) -> Any:
        item = tuple.__getitem__(self, index)
        return Size(item) if type(index) is slice else item

    def __add__(self, other: Any) -> Size:
        return Size(tuple.__add__(self, other)) if isinstance(other, tuple) else NotImplemented

    def __repr__(self) -> str:
        return f"torch.Size({list(map(operator.index, self))})"


def integers(values: Any) -> Shape:
    """Read sizes or dimensions given as `f(2, 3)` or as `f((2, 3))`."""
    if len(values) == 1 and isinstance(values[0], (tuple, list, range)):
        values = values[0]
    try:
        return tuple([each if type(each) is int else index(each) for each in values])
    except TypeError:
        raise TypeError(f"expected integers, not {tuple(values)!r}") from None


def wrap_dim(dim: int, ndim: int) -> int:
    """Count `dim` from the front. A 0-dim tensor accepts 0 and -1."""
    dim = operator.index(dim)
    count = ndim or 1
    if not -count <= dim < count:
        raise IndexError(f"dim {dim} is out of range: expected {-count} to {count - 1}")
    return dim % count


def wrap_dims(dims: int | Iterable[int] | None, ndim: int) -> Shape:
    """The sorted dimensions that a reduction's `dim` names; `None` and `()` name them all."""
    if dims is None:
        return tuple(range(ndim))
    listed = dims if isinstance(dims, (tuple, list, range)) else (dims,)
    wrapped = sorted(wrap_dim(dim, ndim) for dim in listed)
    if len(set(wrapped)) < len(wrapped):
        raise RuntimeError(f"dim {dims} names a dimension more than once")
    return tuple(wrapped) if wrapped and ndim else tuple(range(ndim))


def replaced(values: Sequence[int], position: int, *new: int) -> Shape:
    """`values` with the one at `position` replaced by any number of others."""
    return (*values[:position], *new, *values[position + 1 :])


def same_shape(first: Shape, second: Shape) -> bool:
    """Unlike `==`, it compares no sizes of shapes of different ranks, which would guard them."""
    return len(first) == len(second) and first == second


def bounds_of(key: slice, size: int) -> tuple[int, int, int]:
    """`key.indices(size)`, which keeps symbolic sizes as they are."""
    is_plain = SymInt not in (type(size), type(key.start), type(key.stop))
    if is_plain or (step := 1 if key.step is None else operator.index(key.step)) <= 0:
        return key.indices(size)

    def clipped(bound: int | None, default: int) -> int:
        position = default if bound is None else index(bound)
        return max(position + size, 0) if position < 0 else min(position, size)

    return clipped(key.start, 0), clipped(key.stop, size), step


def count_steps(start: int, stop: int, step: int) -> int:
    """`len(range(start, stop, step))` for a positive step, which keeps symbolic sizes."""
    return max((stop - start + step - 1) // step, 0)


def broadcast(*shapes: Sequence[int]) -> Shape:
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for dim, size in enumerate(shape, len(result) - len(shape)):
            if size != 1 and result[dim] not in (1, size):
                listed = " and ".join(str(tuple(each)) for each in shapes)
                raise RuntimeError(
                    f"shapes {listed} do not broadcast: "
                    f"sizes {result[dim]} and {size} meet in dimension {dim}"
                )
            if size != 1:
                result[dim] = size
    return tuple(result)


def expands_to(shape: Sequence[int], target: Sequence[int]) -> bool:
    if len(shape) > len(target):
        return False
    for dim, size in enumerate(shape, len(target) - len(shape)):  # faster than `all`
        if size != 1 and size != target[dim]:
            return False
    return True


def broadcast_strides(shape: Sequence[int], strides: Sequence[int], target: Shape) -> Shape:
    """The strides that read a tensor as if it had the shape `target`."""
    extra = len(target) - len(shape)
    kept = zip(shape, strides, target[extra:], strict=True)
    return (0,) * extra + tuple(stride if size == wanted else 0 for size, stride, wanted in kept)


def dense_strides(shape: Sequence[int], order: Iterable[int] | None = None) -> Shape:
    """Strides without gaps. `order` lists dimensions from outermost to innermost."""
    strides, step = [0] * len(shape), 1
    for dim in reversed(range(len(shape)) if order is None else list(order)):
        strides[dim] = step
        step *= max(shape[dim], 1)
    return tuple(strides)


def memory_order(shape: Sequence[int], *layouts: Sequence[int]) -> list[int]:
    """Order dimensions from outermost to innermost. The first layout with an opinion decides."""

    def compare(inner: int, outer: int) -> int:
        for strides in layouts:
            if strides[inner] and strides[outer]:
                if strides[inner] != strides[outer]:
                    return strides[inner] - strides[outer]
                if shape[inner] > shape[outer]:
                    return 1
        return 0

    # Broadcast dimensions make this a partial order, so a dimension may hop over undecided ones.
    order = list(reversed(range(len(shape))))
    for start in range(1, len(order)):
        moving = start
        for other in reversed(range(start)):
            verdict = compare(order[other], order[moving])
            if verdict < 0:
                break
            if verdict > 0:
                order[other], order[moving] = order[moving], order[other]
                moving = other
    return order[::-1]


def same_layout(shape: Sequence[int], first: Sequence[int], second: Sequence[int]) -> bool:
    """Whether two sets of strides reach the same elements."""
    if first == second or 0 in shape:
        return True
    return all(n == 1 or a == b for n, a, b in zip(shape, first, second, strict=True))


def is_dense(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether the elements lie without gaps or repeats, in some order of the dimensions."""
    expected = 1
    for dim in sorted(range(len(shape)), key=lambda dim: hint(strides[dim])):
        if shape[dim] != 1 and strides[dim] != expected:
            return False
        expected *= shape[dim]
    return True


def extent(shape: Sequence[int], strides: Sequence[int]) -> int:
    """How many elements lie from the first to the last, gaps included."""
    if 0 in shape:
        return 0
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def view_strides(shape: Sequence[int], strides: Sequence[int], target: Shape) -> Shape | None:
    """The strides that show the same elements in the shape `target`, if there are any."""
    if 0 in shape:
        return tuple(strides) if tuple(shape) == target else dense_strides(target)
    runs: list[tuple[int, int]] = []  # (elements, stride) of each unbroken run, innermost first
    for size, stride in zip(reversed(shape), reversed(strides), strict=True):
        if runs and (size == 1 or stride == runs[-1][0] * runs[-1][1]):
            runs[-1] = (runs[-1][0] * size, runs[-1][1])
        else:
            runs.append((size, stride))
    result, pending = [], list(target)
    for elements, stride in runs or [(1, 1)]:
        covered = 1
        while pending and (covered < elements or pending[-1] == 1):
            result.append(covered * stride)
            covered *= pending.pop()
        if covered != elements:
            return None
    return None if pending else tuple(reversed(result))


def infer_shape(requested: Shape, numel: int) -> Shape:
    """Fill in a size of -1 and check that the shape holds `numel` elements."""
    if requested.count(-1) > 1 or any(size < -1 for size in requested):
        raise RuntimeError(f"shape {requested} is invalid: only one size may be negative, as -1")
    known = abs(math.prod(requested))
    if -1 not in requested and known == numel:
        return requested
    if -1 in requested and known and numel % known == 0:
        return replaced(requested, requested.index(-1), numel // known)
    raise RuntimeError(f"shape {requested} is invalid for a tensor of {numel} elements")
