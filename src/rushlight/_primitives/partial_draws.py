"""Draws of which only some are used, as many as the values decide.

A fixed number is previewed, which keeps shapes fixed, and the generator then skips those used.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight._backends.arrays.generator import Generator
from rushlight._core.dispatch import call
from rushlight._core.primitive import Plan
from rushlight._core.spec import Spec
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives.batching import shaped_by
from rushlight._primitives.families import General

_DIGITS = 53


def _preview(generator: Generator, spec: Spec) -> Array:
    start = generator._snapshot()
    draws = generator._uniform(spec.numel, _DIGITS)
    generator._restore(start)
    return draws.reshape(spec.shape)


def _skip(generator: Generator, is_used: Array) -> Array:
    generator._uniform(int(np.count_nonzero(is_used)), _DIGITS)
    return np.array(True)


def _batch_skip(plan: Plan, size: int, operands: list[Any], is_batched: list[bool]) -> Tensor:
    """Each sample may have seen its own stretch of the stream, so all of it is skipped."""
    generator, is_used = operands
    return call(skip, generator, is_used.new_ones((size, *plan.operands[1].shape))).expand(size)


preview = General(
    "preview_uniform",
    "generator; spec",
    spec=lambda generator, spec: spec,
    compute=_preview,
    derivatives=[None],
    batch=shaped_by("spec"),
    numbers="generator",
    is_random=True,
)
skip: General = General(
    "skip_uniform",
    "generator, is_used",
    spec=lambda generator, is_used: is_used.fresh(()),
    compute=_skip,
    derivatives=[None, None],
    numbers="generator",
    is_random=True,
    batch=_batch_skip,
)
