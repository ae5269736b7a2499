"""A step length that meets the strong Wolfe conditions.

After Nocedal and Wright, Numerical Optimization, algorithms 3.5 and 3.6.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

from rushlight._tensor import Tensor

SUFFICIENT_DECREASE = 1e-4
CURVATURE = 0.9
NARROWEST = 1e-9  # give up on an interval that moves no parameter by more than this
MARGIN = 0.1  # the share of an interval, at each end, where trials make little progress


class Trial(NamedTuple):
    """The loss, and its slope along the line, at one distance from the start."""

    length: float
    loss: float
    slope: float
    gradient: Tensor


def strong_wolfe(
    evaluate: Callable[[float], Trial], start: Trial, length: float, reach: float, retries: int
) -> Trial:
    """Try `length`, and then at most `retries` others. Failing that, return the best seen.

    `reach` is the furthest that a step of length 1 moves any parameter.
    """

    def is_too_far(trial: Trial) -> bool:  # true of a NaN, too
        return not trial.loss <= start.loss + SUFFICIENT_DECREASE * trial.length * start.slope

    def is_flat(trial: Trial) -> bool:
        return abs(trial.slope) <= -CURVATURE * start.slope

    # Lengthen the step until an acceptable one must lie between the last two.
    previous, trial = start, evaluate(length)
    for extensions in itertools.count():
        if retries <= 0:
            return trial if trial.loss < start.loss else start
        if is_too_far(trial) or (extensions > 1 and trial.loss >= previous.loss):
            break
        if is_flat(trial):
            return trial
        if trial.slope >= 0:
            break
        shortest = trial.length + 0.01 * (trial.length - previous.length)
        length = _cubic_minimum(previous, trial, shortest, 10 * trial.length)
        previous, trial, retries = trial, evaluate(length), retries - 1

    # Narrow that interval.
    best, other = (trial, previous) if trial.loss < previous.loss else (previous, trial)
    was_near_an_end = False
    for _ in range(retries):
        low, high = sorted((best.length, other.length))
        if (high - low) * reach < NARROWEST:
            break
        length = _cubic_minimum(best, other, low, high)
        inner_low, inner_high = low + MARGIN * (high - low), high - MARGIN * (high - low)
        if not was_near_an_end and low < length < high:
            was_near_an_end = not inner_low <= length <= inner_high
        else:
            length, was_near_an_end = min(max(length, inner_low), inner_high), False
        trial = evaluate(length)
        if is_too_far(trial) or trial.loss >= best.loss:
            best, other = (trial, best) if trial.loss < best.loss else (best, trial)
        elif is_flat(trial):
            return trial
        else:
            passed_the_minimum = trial.slope * (other.length - best.length) >= 0
            best, other = trial, best if passed_the_minimum else other
    return best


def _cubic_minimum(first: Trial, second: Trial, low: float, high: float) -> float:
    """The minimum of the cubic through two trials, kept within bounds; else their midpoint."""
    width = second.length - first.length
    try:
        bend = first.slope + second.slope - 3 * (second.loss - first.loss) / width
        root = math.copysign(math.sqrt(bend * bend - first.slope * second.slope), width)
        share = (second.slope + root - bend) / (second.slope - first.slope + 2 * root)
    except (ValueError, ZeroDivisionError):
        share = math.nan
    if math.isnan(share):
        return (low + high) / 2
    return min(max(second.length - share * width, low), high)
