"""Compares a reverse-mode derivative with finite differences, without false alarms.

A trial takes differences along one random direction, and estimates the error of each element from
how the two sides and two step sizes disagree. Elements at a kink, a tie or a jump get no weight.
The rest are projected on random weights, so a large input takes no more runs than a small one.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rushlight._core import dtypes
from rushlight._core.tensor import Array

_FAR = 0.1
_SMALLEST_SCALE, _LONG_STEP, _SIGMAS, _SAMPLES = 1e-3, 4, 5, 3


class Precision(NamedTuple):
    epsilon: float
    step: float
    tolerance: float


PRECISIONS = {
    dtypes.float64: Precision(2.0**-52, 1e-6, 1e-4),
    dtypes.float32: Precision(2.0**-23, 1e-3, 5e-3),
    dtypes.float16: Precision(2.0**-10, 2e-2, 5e-2),
    dtypes.bfloat16: Precision(2.0**-7, 5e-2, 1e-1),
}


class Verdict(enum.Enum):
    RIGHT = enum.auto()
    WRONG = enum.auto()
    UNSURE = enum.auto()


@dataclass
class Trial:
    verdict: Verdict
    group: Sequence[int] = ()  # the variables that were moved
    point: Sequence[Array] = ()
    expected: float = 0.0
    found: float = 0.0
    error: float = 0.0  # relative
    is_swapped: bool = False  # whether another variable's gradient would have been right


def random_like(rng: np.random.Generator, shape: Sequence[int], is_complex: bool) -> Array:
    """Random values of either sign and never near zero, so that every element counts."""

    def draw() -> Array:
        values = rng.uniform(-1, 1, tuple(shape))
        return np.asarray(values + np.copysign(0.5, values))

    return np.asarray(draw() + 1j * draw()) if is_complex else draw()


def inner(left: Array, right: Array) -> float:
    return float(np.vdot(left, right).real)


def norm(array: Array) -> float:
    return float(np.linalg.norm(np.ravel(array)))


def _joined(arrays: Sequence[Array]) -> Array:
    return np.concatenate([np.zeros(0), *map(np.ravel, arrays)])


def direction_for(rng: np.random.Generator, x: Array, signs: Array | None = None) -> Array:
    """A random direction on the scale of `x`, which keeps a matrix Hermitian or triangular."""
    is_finite = np.isfinite(x)
    size = np.where(is_finite, np.abs(x), 0)
    typical = float(np.median(size[size > 0])) if size.any() else 1.0
    scale = np.maximum(
        np.where(size > 0, np.minimum(typical, 100 * size), typical), _SMALLEST_SCALE
    )
    direction = random_like(rng, x.shape, np.iscomplexobj(x)) * scale * is_finite
    if signs is not None and not np.iscomplexobj(x):
        direction = np.copysign(direction, signs)
    if x.ndim >= 2 and x.shape[-1] == x.shape[-2] > 1 and size.any():
        is_lower, is_upper = not np.triu(x, 1).any(), not np.tril(x, -1).any()
        if is_lower or is_upper:
            direction = np.tril(direction) if is_lower else direction
            direction = np.triu(direction) if is_upper else direction
        elif np.allclose(x, x.swapaxes(-1, -2).conj(), rtol=1e-4, atol=1e-5 * typical):
            direction = (direction + direction.swapaxes(-1, -2).conj()) / 2
    return np.asarray(direction)


def nearby(rng: np.random.Generator, point: Sequence[Array], distance: float) -> list[Array]:
    """A point without the ties and exact zeros of this one, and with the same signs."""
    moved = []
    for x in point:
        # Zeros and ones, as in a new layer, hide a missing term until they are well away.
        is_new = not x.any() or (x == 1).all()
        shift = (max(distance, _FAR) if is_new else distance) * direction_for(rng, x)
        if not np.iscomplexobj(x):
            shift = np.where((x == 0) & ~(x < 0).any(), np.abs(shift), shift)
            shift = np.where((x != 0) & (np.abs(shift) >= np.abs(x)), x / 2, shift)
        moved.append(np.asarray(x + shift))
    return moved


@dataclass
class Comparison:
    evaluate: Callable[[Sequence[Array]], list[Array]]
    backward: Callable[
        [Sequence[Array], list[Array]], list[Array | None]
    ]  # at a point, given weights
    precision: Precision
    rng: np.random.Generator
    trusts_special_points: bool  # whether to report what is wrong at the very point, and not nearby
    rounding: float = 0.0  # a change that the subject's own rounding may swallow
    on_suspicion: Callable[[], object] = lambda: None

    def judge(self, point: Sequence[Array], variables: Sequence[int], most_groups: int) -> Trial:
        """The first wrong trial, or else one that says whether anything could be told."""
        count = min(len(variables), most_groups)
        verdict = Verdict.UNSURE
        for group in (variables[start::count] for start in range(count)):
            trial = self._judge_group(point, group)
            if trial.verdict is Verdict.WRONG:
                return trial
            verdict = Verdict.RIGHT if trial.verdict is Verdict.RIGHT else verdict
        return Trial(verdict)

    def narrowed(self, wrong: Trial) -> Trial:
        """A wrong trial of as few variables as can be found."""
        while len(wrong.group) > 1:
            halves = (self.trial(wrong.point, wrong.group[start::2]) for start in (0, 1))
            if (trial := next((x for x in halves if x.verdict is Verdict.WRONG), None)) is None:
                break
            wrong = trial
        return wrong

    def typical_error(self, wrong: Trial) -> float:
        """The RMS relative error of a few trials, the same ones each time. NaN if none can tell."""
        seeded = replace(self, rng=np.random.default_rng(2))
        trials = [seeded.trial(wrong.point, wrong.group) for _ in range(_SAMPLES)]
        errors = [each.error for each in trials if each.verdict is not Verdict.UNSURE]
        return float(np.sqrt(np.mean(np.square(errors)))) if errors else np.nan

    def _judge_group(self, point: Sequence[Array], group: Sequence[int]) -> Trial:
        """Judge some variables. A wrong verdict takes two trials, with different directions."""
        distance = max(1e-3, 2 * self.precision.step)
        first, wrong, is_right = self.trial(point, group), [], False
        if first.verdict is Verdict.WRONG:
            self.on_suspicion()
        for attempt in range(4):
            trial = self.trial(nearby(self.rng, point, distance), group)
            wrong += [trial] * (trial.verdict is Verdict.WRONG)
            is_right |= trial.verdict is Verdict.RIGHT
            if len(wrong) == 2:
                return trial
            if is_right and not wrong and (attempt or first.verdict is Verdict.RIGHT):
                break
        is_suspect = first.verdict is Verdict.WRONG and self.trusts_special_points
        if is_suspect and self._is_linear(point, group):
            again = self.trial(point, group)
            if again.verdict is Verdict.WRONG:
                return again
        return Trial(
            Verdict.RIGHT if is_right or first.verdict is Verdict.RIGHT else Verdict.UNSURE
        )

    def _directions(self, point: Sequence[Array], group: Sequence[int]) -> dict[int, Array]:
        return {at: direction_for(self.rng, point[at]) for at in group}

    def _slopes(
        self, point: Sequence[Array], directions: dict[int, Array]
    ) -> tuple[list[Array], Array, Array] | None:
        """The outputs and, for each of their elements, the slope and a bound on its error."""

        def at(step: float) -> list[Array]:
            moved = (
                x + step * directions[i] if i in directions else x for i, x in enumerate(point)
            )
            return self.evaluate(list(map(np.asarray, moved)))

        step = self.precision.step
        try:
            results = [at(step * each) for each in (0, 1, -1, _LONG_STEP, -_LONG_STEP)]
        except Exception:  # a step has left the subject's domain
            return None
        if len({tuple(each.shape for each in outputs) for outputs in results}) > 1:
            return None
        middle, ahead, behind, far_ahead, far_behind = map(_joined, results)
        slopes = (ahead - behind) / (2 * step)
        # A curve bends by the square of the step, and a kink does not.
        bend, far_bend = ahead - 2 * middle + behind, far_ahead - 2 * middle + far_behind
        error_bound = 2 * np.abs(bend - far_bend / _LONG_STEP**2) / step
        error_bound += np.abs(slopes - (far_ahead - far_behind) / (2 * _LONG_STEP * step))
        return results[0], slopes, error_bound + self.precision.epsilon * np.abs(middle) / step

    def _is_linear(self, point: Sequence[Array], group: Sequence[int]) -> bool:
        """Whether slopes add. At a tie, as of a median, they may not although both sides agree."""
        one, other = self._directions(point, group), self._directions(point, group)
        both = {at: one[at] + other[at] for at in group}
        found = [self._slopes(point, each) for each in (one, other, both)]
        slopes = [each[1] for each in found if each is not None]
        if len(slopes) < 3:
            return False
        return norm(slopes[0] + slopes[1] - slopes[2]) <= self.precision.tolerance * norm(slopes[2])

    def trial(self, point: Sequence[Array], group: Sequence[int]) -> Trial:
        directions = self._directions(point, group)
        if (measured := self._slopes(point, directions)) is None:
            return Trial(Verdict.UNSURE)
        trial, outputs = self._compared(point, directions, *measured), measured[0]
        if trial.verdict is Verdict.UNSURE and sum(each.size for each in outputs) == 1:
            # The terms of a sum mostly cancel along a random direction, but add up going uphill.
            gradients = self.backward(point, [np.ones_like(each) for each in outputs])
            directions = {at: direction_for(self.rng, point[at], gradients[at]) for at in group}
            if (measured := self._slopes(point, directions)) is not None:
                return self._compared(point, directions, *measured)
        return trial

    def _compared(
        self,
        point: Sequence[Array],
        directions: dict[int, Array],
        outputs: list[Array],
        slopes: Array,
        error_bound: Array,
    ) -> Trial:
        group = list(directions)
        is_usable = np.isfinite(error_bound)
        if not is_usable.any():
            return Trial(Verdict.UNSURE)
        usual = 10 * np.median(error_bound[is_usable])
        is_usable &= error_bound <= np.maximum(usual, self.precision.tolerance * np.abs(slopes))
        masks = np.split(is_usable, np.cumsum([each.size for each in outputs])[:-1])
        weights = [
            np.asarray(random_like(self.rng, y.shape, np.iscomplexobj(y)) * mask.reshape(y.shape))
            for y, mask in zip(outputs, masks, strict=True)
        ]
        gradients, weight = self.backward(point, weights), _joined(weights)[is_usable]
        terms = _joined([_terms(gradients[at], each) for at, each in directions.items()])
        expected, found = inner(weight, slopes[is_usable]), float(terms.sum())
        scale, uncertainty = norm(weight * slopes[is_usable]), norm(weight * error_bound[is_usable])
        length = max(float(np.abs(each).max()) for each in directions.values())
        floor = max(1e-9, self.precision.epsilon) * norm(weight) * length
        is_clear = uncertainty <= max(0.02, 2 * self.precision.tolerance) * scale + 100 * floor
        if not np.isfinite(found):  # a weight of zero does not undo an infinite slope
            verdict = Verdict.WRONG if is_clear and is_usable.all() else Verdict.UNSURE
            return Trial(verdict, group, point, expected, found, np.inf)
        step, size = self.precision.step, norm(weight * _joined(outputs)[is_usable])
        is_rounding = uncertainty * step <= min(1000 * self.precision.epsilon, 0.02) * size
        if not (is_clear or is_rounding) or (not scale and self.rounding > step * length / 2):
            return Trial(Verdict.UNSURE)  # the step is too long for it, or too short
        if uncertainty < 1e-3 * scale:  # slopes may be tiny, and yet well measured
            floor = min(floor, scale / 8)
        scale = max(scale, norm(terms))
        allowed = self.precision.tolerance * scale + _SIGMAS * uncertainty + floor
        if abs(found - expected) <= allowed:
            return Trial(Verdict.RIGHT if is_clear else Verdict.UNSURE)
        direction = directions[group[0]]
        is_swapped = any(
            abs(inner(each, direction) - expected) <= allowed < abs(expected)
            for each in gradients
            if each is not None and each.shape == direction.shape
        )
        error = abs(found - expected) / scale
        return Trial(Verdict.WRONG, group, point, expected, found, error, is_swapped)


def _terms(gradient: Array | None, direction: Array) -> Array:
    if gradient is None:
        return np.zeros(0)
    return np.where(direction == 0, 0, (gradient.conj() * direction).real)
