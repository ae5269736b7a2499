"""Plans the jobs of library kernels whose sizes are known only when they run.

Product(shape=(n, 64), depth=32)  ->  rl_product(x, w, out, rows=plan(n).rows, ...)
"""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Sequence

from rushlight._backends.native.launch import Function, Job, Launch, Location
from rushlight._backends.native.products import Product
from rushlight._backends.tuning import CACHED_JOB_PLANS
from rushlight._core.patterns import has_symbols, map_sizes
from rushlight._core.symbolic import computed, hint, is_symbolic

# What stands for the slots and offsets of a job's operands. No real word is so low.
_PLACEHOLDERS = range(-(2**62), -(2**62) + 6)


class JobPlanner:
    """Makes a job's launches. It is planned again for each run's sizes, so that its blocks suit
    them. Which kernels it calls, and with how many arguments, must not depend on the sizes.
    """

    def __init__(self) -> None:
        self._planned: dict[Job, list[Launch]] = {}

    def launches(self, job: Job, places: Sequence[Location]) -> list[Launch]:
        if not has_symbols(job):
            return job.launches(*places)
        if job not in self._planned:
            self._planned[job] = _symbolic_launches(job, len(places))
        words = dict(zip(_PLACEHOLDERS, (word for place in places for word in place), strict=False))

        def placed(launch: Launch) -> Launch:
            arguments = [words.get(x, x) if type(x) is int else x for x in launch.arguments]
            return dataclasses.replace(launch, arguments=arguments)

        return list(map(placed, self._planned[job]))


def _symbolic_launches(job: Job, operand_count: int) -> list[Launch]:
    places = [Location(*_PLACEHOLDERS[2 * at : 2 * at + 2]) for at in range(operand_count)]
    if isinstance(job, Product):
        job = job._replace(is_split=map_sizes(job, hint).splits > 1)
    sizes: dict[int, None] = {}
    map_sizes(job, lambda size: sizes.setdefault(size) if is_symbolic(size) else None)

    @functools.lru_cache(CACHED_JOB_PLANS)
    def plan(*values: int) -> list[object]:
        known = dict(zip(map(id, sizes), values, strict=True))
        launches = map_sizes(job, lambda size: known.get(id(size), size)).launches(*places)
        return [word for each in launches for word in _words_of(each)]

    words, launches, first = computed(plan, *sizes), map_sizes(job, hint).launches(*places), 0
    for launch in launches:
        own = _words_of(launch)
        for at, word in enumerate(own):
            if not isinstance(word, Function) and word not in _PLACEHOLDERS:
                own[at] = computed(operator.getitem, words, first + at)  # type: ignore[call-overload]
        (
            launch.count,
            launch.grain,
            launch.scratch_bytes,
            launch.workspace_bytes,
            *launch.arguments,
        ) = own  # type: ignore[assignment]
        first += len(own)
    return launches


def _words_of(x: Launch) -> list[int | Function | list[Launch]]:
    return [x.count, x.grain, x.scratch_bytes, x.workspace_bytes, *x.arguments]
