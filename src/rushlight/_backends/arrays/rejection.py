"""Samplers that use a varying amount of the stream for each value.

Where one value ends decides where the next begins, so PyTorch's numbers can only be had one at a
time.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from rushlight._backends.arrays.generator import Generator
from rushlight._backends.arrays.sequential import Machine, Number, one_by_one
from rushlight._core.tensor import Array

_LARGE_MEAN = 10  # from here on, rejection is quicker than counting
_THIRD = float(np.float32(1 / 3))  # rounded so that float64 values match PyTorch's too
_LARGEST_COUNT = 2.0**62  # beyond it, a draw is its mean


def _log(m: Machine, value: Number) -> Number:
    return m.choose(value > 0, lambda: m.log(value), lambda: -math.inf)


def _one_gamma(m: Machine, shape: Number) -> Number:
    """Marsaglia and Tsang (2000). A shape below 1 is raised by 1, and the value scaled down."""
    factor = m.choose(shape < 1, lambda: m.pow(1 - m.uniform(), 1 / shape), lambda: 1.0)
    centre = shape + (shape < 1) - _THIRD
    spread = 1 / m.sqrt(9 * centre)

    def attempt(_: Number) -> tuple[Number, Number]:
        noise = m.normal()
        cube = m.pow(1 + spread * noise, 3)

        def is_under() -> Number:
            return m.log(1 - m.uniform()) < noise * noise / 2 + centre * (1 - cube + m.log(cube))

        return m.choose(cube > 0, is_under, lambda: False), cube

    return factor * centre * m.repeat(attempt, 0)[0]


def _transformed_rejection(
    m: Machine, a: Number, b: Number, centre: Number, is_accepted: Callable[..., Number]
) -> Number:
    """Hörmann's method (1993). `is_accepted` takes a count, its margin and two heights."""

    def attempt(_: Number) -> tuple[Number, Number]:
        offset, height = m.uniform() - 0.5, m.uniform()
        margin = 0.5 - m.fabs(offset)
        count = m.choose(
            margin > 0, lambda: m.floor((2 * a / margin + b) * offset + centre), lambda: -1.0
        )
        judge = lambda: is_accepted(count, margin, height, height / (a / (margin * margin) + b))
        return m.choose(count >= 0, judge, lambda: False), count

    return m.repeat(attempt, 0)[0]


def _one_poisson(m: Machine, rate: Number) -> Number:
    """Knuth's product of uniforms, or transformed rejection (PTRS)."""

    def by_product() -> Number:
        least = m.exp(-rate)

        def wait(events: Number, product: Number) -> tuple[Number, Number, Number]:
            product = product * m.uniform()
            return product <= least, events + 1, product

        return m.repeat(wait, -1, 1.0)[0]

    def is_accepted(events: Number, margin: Number, height: Number, scaled: Number) -> Number:
        def is_under() -> Number:
            log_hat = _log(m, scaled * (1.1239 + 1.1328 / (b - 3.4)))
            is_possible = (margin >= 0.013) | (height < margin)
            return is_possible & (log_hat <= events * m.log(rate) - rate - m.lgamma(events + 1))

        is_inside = (margin >= 0.07) & (height <= 0.9277 - 3.6224 / (b - 2))
        return m.choose(is_inside, lambda: True, is_under)

    b = 0.931 + 2.53 * m.sqrt(rate)
    by_rejection = lambda: _transformed_rejection(
        m, 0.02483 * b - 0.059, b, rate + 0.43, is_accepted
    )
    return m.choose(rate < _LARGE_MEAN, by_product, by_rejection)


def _one_binomial(m: Machine, trials: Number, chance: Number) -> Number:
    """Geometric waits, or transformed rejection (BTRS). `chance` is at most 1/2."""
    mean = trials * chance
    deviation = m.sqrt(mean * (1 - chance))
    b = 1.15 + 2.53 * deviation

    def wait(successes: Number, used: Number) -> tuple[Number, Number, Number]:
        steps = _log(m, m.uniform()) / m.log1p(-chance)
        used = used + m.choose(steps < 2 * trials + 1, lambda: m.ceil(steps), lambda: math.inf)
        return used > trials, successes + 1, used

    def log_mass(successes: Number) -> Number:  # but for a constant
        log_orders = m.lgamma(successes + 1) + m.lgamma(trials - successes + 1)
        return successes * m.log(chance / (1 - chance)) - log_orders

    def is_accepted(successes: Number, margin: Number, height: Number, scaled: Number) -> Number:
        def is_under() -> Number:
            log_hat = _log(m, scaled * (2.83 + 5.1 / b) * deviation)
            return log_hat <= log_mass(successes) - log_mass(m.floor((trials + 1) * chance))

        is_possible, is_inside = successes <= trials, (margin >= 0.07) & (height <= 0.92 - 4.2 / b)
        return m.choose(is_inside | (successes > trials), lambda: is_possible, is_under)

    a = -0.0873 + 0.0248 * b + 0.01 * chance
    by_rejection = lambda: _transformed_rejection(m, a, b, mean + 0.5, is_accepted)
    return m.choose(mean < _LARGE_MEAN, lambda: m.repeat(wait, -1, 0.0)[0], by_rejection)


def _any_gamma(m: Machine, shape: Number) -> Number:
    as_it_is = lambda: m.choose(shape >= 0, lambda: shape, lambda: math.nan)
    return m.choose((shape > 0) & (shape < math.inf), lambda: _one_gamma(m, shape), as_it_is)


def _any_poisson(m: Machine, rate: Number) -> Number:
    draws = (rate > 0) & (rate < _LARGEST_COUNT)
    return m.choose(draws, lambda: _one_poisson(m, rate), lambda: rate)


def gamma(generator: Generator, shape: Array) -> Array:
    """Like the other samplers, it takes and gives flat arrays of float64."""
    return one_by_one(generator, _any_gamma, shape)


def poisson(generator: Generator, rate: Array) -> Array:
    return one_by_one(generator, _any_poisson, rate)


def binomial(generator: Generator, trials: Array, chance: Array) -> Array:
    trials, rarer = np.maximum(trials, 0), np.minimum(chance, 1 - chance)
    rare: Array = trials * np.maximum(rarer, 0)
    draws = (trials > 0) & (trials < _LARGEST_COUNT) & (rarer > 0)
    rare[draws] = one_by_one(generator, _one_binomial, trials[draws], rarer[draws])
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
