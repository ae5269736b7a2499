"""Samplers that use a varying amount of the stream for each value.

Where one value ends decides where the next begins, so PyTorch's numbers can only be had one at a
time.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterator

import numpy as np

from rushlight._backends.arrays.generator import Generator
from rushlight._backends.tuning import SAMPLER_CHUNK
from rushlight._core.tensor import Array

_LARGE_MEAN = 10  # from here on, rejection is quicker than counting
_THIRD = float(np.float32(1 / 3))  # rounded so that float64 values match PyTorch's too
_LARGEST_COUNT = 2.0**62  # beyond it, a draw is its mean


class _Stream:
    """Single numbers from a generator, fetched in bulk but never more than will be used.

    `waiting` has an item for each value after the current one. Each will use at least one number.
    """

    def __init__(self, generator: Generator, waiting: Iterator[float]) -> None:
        def fetch() -> list[float]:
            return list(generator._uniform(operator.length_hint(waiting) + 1, 53).tolist())

        self._generator = generator
        self.uniform = itertools.chain.from_iterable(iter(fetch, None)).__next__

    def normal(self) -> float:
        generator = self._generator
        spare, generator._spare_normal = generator._spare_normal, None
        if spare is not None:
            return spare
        angle, radius = math.tau * self.uniform(), math.sqrt(-2 * math.log1p(-self.uniform()))
        generator._spare_normal = radius * math.sin(angle)
        return radius * math.cos(angle)


def _one_by_one(generator: Generator, draw: Callable[..., float], *parameters: Array) -> Array:
    values = np.empty(len(parameters[0]))
    for start in range(0, len(values), SAMPLER_CHUNK):
        chunk = slice(start, start + SAMPLER_CHUNK)
        columns = [iter(each[chunk].tolist()) for each in parameters]
        values[chunk] = list(map(draw, itertools.repeat(_Stream(generator, columns[0])), *columns))
    return values


def _log(value: float) -> float:
    return math.log(value) if value > 0 else -math.inf


def _one_gamma(stream: _Stream, shape: float) -> float:
    """Marsaglia and Tsang (2000). A shape below 1 is raised by 1, and the value scaled down."""
    factor = 1.0
    if shape < 1:
        factor, shape = (1 - stream.uniform()) ** (1 / shape), shape + 1
    centre = shape - _THIRD
    spread = 1 / math.sqrt(9 * centre)
    while True:
        noise = stream.normal()
        cube = (1 + spread * noise) ** 3
        if cube > 0:
            height, square = 1 - stream.uniform(), noise * noise
            if math.log(height) < square / 2 + centre * (1 - cube + math.log(cube)):
                return factor * centre * cube


def _one_poisson(stream: _Stream, rate: float) -> float:
    """Knuth's product of uniforms, or Hörmann's transformed rejection (PTRS, 1993)."""
    if rate < _LARGE_MEAN:
        events, product, least = 0, stream.uniform(), math.exp(-rate)
        while product > least:
            events, product = events + 1, product * stream.uniform()
        return events
    b = 0.931 + 2.53 * math.sqrt(rate)
    a = -0.059 + 0.02483 * b
    while True:
        offset, height = stream.uniform() - 0.5, stream.uniform()
        margin = 0.5 - abs(offset)
        if margin < 0.013 and height >= margin:
            continue
        events = math.floor((2 * a / margin + b) * offset + rate + 0.43)
        if margin >= 0.07 and height <= 0.9277 - 3.6224 / (b - 2):
            return events
        hat = height * (1.1239 + 1.1328 / (b - 3.4)) / (a / margin**2 + b)
        if events >= 0 and _log(hat) <= events * math.log(rate) - rate - math.lgamma(events + 1):
            return events


def _one_binomial(stream: _Stream, trials: float, chance: float) -> float:
    """Geometric waits, or Hörmann's transformed rejection (BTRS, 1993). `chance` is at most 1/2."""
    if trials * chance < _LARGE_MEAN:
        successes, used, log_failure = -1, 0.0, math.log1p(-chance)
        while used <= trials:
            wait = min(_log(stream.uniform()) / log_failure, 2 * trials + 1)
            successes, used = successes + 1, used + math.ceil(wait)
        return successes
    deviation = math.sqrt(trials * chance * (1 - chance))
    b = 1.15 + 2.53 * deviation
    a = -0.0873 + 0.0248 * b + 0.01 * chance
    while True:
        offset, height = stream.uniform() - 0.5, stream.uniform()
        margin = 0.5 - abs(offset)
        if not margin:
            continue
        successes = math.floor((2 * a / margin + b) * offset + trials * chance + 0.5)
        if not 0 <= successes <= trials:
            continue
        if margin >= 0.07 and height <= 0.92 - 4.2 / b:
            return successes
        hat = height * (2.83 + 5.1 / b) * deviation / (a / margin**2 + b)
        mode = math.floor((trials + 1) * chance)
        if _log(hat) <= _log_mass(successes, trials, chance) - _log_mass(mode, trials, chance):
            return successes


def _log_mass(successes: float, trials: float, chance: float) -> float:
    """The binomial's, but for a constant."""
    log_orders = math.lgamma(successes + 1) + math.lgamma(trials - successes + 1)
    return successes * math.log(chance / (1 - chance)) - log_orders


def gamma(generator: Generator, shape: Array) -> Array:
    """Like the other samplers, it takes and gives flat arrays of float64."""
    values, draws = np.where(shape >= 0, shape, np.nan), (shape > 0) & (shape < np.inf)
    values[draws] = _one_by_one(generator, _one_gamma, shape[draws])
    return values


def poisson(generator: Generator, rate: Array) -> Array:
    values, draws = rate.copy(), (rate > 0) & (rate < _LARGEST_COUNT)
    values[draws] = _one_by_one(generator, _one_poisson, rate[draws])
    return values


def binomial(generator: Generator, trials: Array, chance: Array) -> Array:
    trials, rarer = np.maximum(trials, 0), np.minimum(chance, 1 - chance)
    rare: Array = trials * np.maximum(rarer, 0)
    draws = (trials > 0) & (trials < _LARGEST_COUNT) & (rarer > 0)
    rare[draws] = _one_by_one(generator, _one_binomial, trials[draws], rarer[draws])
    return np.where(chance > 0.5, trials - rare, rare)


def von_mises(generator: Generator, concentration: Array) -> Array:
    """Best and Fisher (1979), about 0. Each round draws for all values, until all have hit."""
    tau = 1 + np.sqrt(1 + 4 * concentration**2)
    rho = (tau - np.sqrt(2 * tau)) / (2 * concentration)
    pole = np.where(
        concentration < 1e-5, 1 / concentration + concentration, (1 + rho**2) / (2 * rho)
    )
    angles, is_waiting = np.full(len(pole), np.nan), np.isfinite(pole) & (concentration > 0)
    while is_waiting.any():
        turn, height, side = generator._uniform(3 * len(pole), 53).reshape(3, -1)
        cosine = (1 + pole * np.cos(np.pi * turn)) / (pole + np.cos(np.pi * turn))
        gap = concentration * (pole - cosine)
        is_hit = np.log(gap / height) + 1 >= gap
        angles = np.where(is_hit, np.sign(side - 0.5) * np.arccos(cosine), angles)
        is_waiting &= ~is_hit & (pole > 1)  # at 1, the spread is below a rounding error
    return np.where(pole == 1, 0, angles)
