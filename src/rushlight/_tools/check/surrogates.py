"""Finds the variables in which a forward is flat everywhere. Their gradients are surrogates."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rushlight._core.tensor import Array
from rushlight._tools.check.differences import direction_for
from rushlight._tools.check.findings import Location
from rushlight._tools.check.harness import Harness, Point
from rushlight._tools.check.slopes import Slopes
from rushlight._tools.check.trace import TracedOp, ancestry

_SCALES = (0.1, 1, 10)  # of the points that are tried far from the call's own
_MOST_VARIABLES, _NOISE = 12, 1e-15
_ROUNDINGS = ("round", "floor", "ceil", "trunc", "sign")


class Flatness(NamedTuple):
    stepped: list[int]  # variables that change the outputs, but only by jumps
    ignored: list[int]  # that never do


def flatness(slopes: Slopes, first: Sequence[int]) -> Flatness:
    """Of all the variables, or of none if one of the `first` has a slope and nothing is rounded."""
    harness, found = slopes.harness, Flatness([], [])
    points = [harness.generic_point]
    for scale in _SCALES:
        points.append([_far_from(harness, x, scale) for x in slopes.point])
    # Which is still a probability, or whatever else the others may no longer be.
    points.insert(1, [np.asarray(x * harness.rng.uniform(0.2, 1, x.shape)) for x in points[0]])
    others = [at for at in range(len(slopes.point)) if at not in first]
    for at in [*first, *others][:_MOST_VARIABLES]:
        if not _has_slope(slopes, points, at):
            (found.stepped if _matters(slopes, points, at) else found.ignored).append(at)
        elif at in first and not _rounds(harness):
            return Flatness([], [])
    return found


def _far_from(harness: Harness, x: Array, scale: float) -> Array:
    return np.asarray(x + scale * harness.rng.normal(size=x.shape))


def _outputs(slopes: Slopes, point: Point, at: int, x: Array) -> Array:
    outputs = slopes.evaluate([*point[:at], np.asarray(x), *point[at + 1 :]])
    return np.concatenate([each.ravel() for each in outputs])


def _has_slope(slopes: Slopes, points: Sequence[Point], at: int) -> bool:
    found = []
    for point in points:
        found.append(_slope(slopes, point, at, direction_for(slopes.harness.rng, point[at])))
        if found[-1]:
            return not _is_quantized(slopes.harness, at)
    return False not in found[1:]


def _is_quantized(harness: Harness, at: int) -> bool:
    """Whether the output is this variable rounded, with a slope only by a smaller scale."""
    variable, output = harness.variables[at], harness.compared(harness.traced)[0]
    made = harness.trace.origin(output)
    if made is None or output.shape != variable.spec.shape:
        return False
    if not any(op.name in _ROUNDINGS and _is_step(op) for op in ancestry([made])):
        return False
    elementwise = {made}
    for op in reversed(ancestry([made], is_smooth=True)):
        if op in elementwise and op.result.numel() >= output.numel():
            if op.name == "constant" or (op.name == "input" and op.varies):
                return False
            elementwise.update(op.smooth_parents)
    return True


def _slope(slopes: Slopes, point: Point, at: int, direction: Array) -> bool | None:
    """A slope changes an output on both sides of a point, and a jump only on one."""
    x, step = point[at], slopes.precision.step * direction
    try:
        ahead, middle, behind = (_outputs(slopes, point, at, x + n * step) for n in (1, 0, -1))
        noise = _NOISE * (np.abs(middle) + np.abs(x).max())
        if ((np.abs(ahead - middle) > noise) & (np.abs(middle - behind) > noise)).any():
            return True
    except Exception:  # the point is outside its domain
        return None
    return False if np.isfinite(middle).all() else None


def _matters(slopes: Slopes, points: Sequence[Point], at: int) -> bool:
    own = points[0][at]
    base = _outputs(slopes, points[0], at, own)
    for x in (-own, *(each[at] for each in points[1:])):
        with contextlib.suppress(Exception):
            if not np.allclose(_outputs(slopes, points[0], at, x), base, equal_nan=True):
                return True
    return False


def takes_spikes(slopes: Slopes, at: int) -> bool:
    """Whether it is given zeros and ones, and jumps there, so that it has no slope to match."""
    x, point = slopes.point[at], slopes.point
    if set(np.unique(x)) != {0, 1}:
        return False
    step = slopes.precision.step
    try:
        middle, near, far = (_outputs(slopes, point, at, x + n * step) for n in (0, 1, 100))
    except Exception:
        return False
    return bool(np.abs(near - middle).max() > max(100 * step, np.abs(far - middle).max() / 2))


def _steps(harness: Harness) -> list[TracedOp]:
    return list(filter(_is_step, harness.forward_ops))


def _rounds(harness: Harness) -> bool:
    return any(op.name in _ROUNDINGS for op in _steps(harness))


def feeding_steps(harness: Harness) -> list[int]:
    """The variables that go into a rounding or a comparison, as a quantizer's scale does."""
    inputs = {id(op.result) for op in ancestry(_steps(harness)) if op.name == "input"}
    return [at for at, each in enumerate(harness.variables) if id(each.tensor) in inputs]


def straight_through(harness: Harness) -> Location | None:
    """The line of a difference such as that in `x + (x.round() - x).detach()`."""
    ops = harness.forward_ops
    detached = {each for op in ops if op.detached_by for each in (op, *op.parents)}
    for op in ops:
        if op.name == "sub" and len(op.parents) == 2 and detached & {op, *op.parents}:
            one, other = (
                {x for x in ancestry([each], is_smooth=True) if x.varies} for each in op.parents
            )
            if (one or other) and not one & other and any(map(_is_step, ancestry([op]))):
                return op.loc
    return None


def _is_step(op: TracedOp) -> bool:
    return not op.varies and op.depends and any(each.varies for each in op.parents)
