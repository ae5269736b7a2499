"""What a dry run found, as the data that `--json` writes and both reports show."""

from __future__ import annotations

import collections
import itertools
import linecache
import operator
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from rushlight._tools.plan import placeholders, ranks
from rushlight._tools.plan.dry_run import DryRun
from rushlight._tools.plan.locations import NOWHERE, Line
from rushlight._tools.plan.memory import ROLES, Allocation, DeviceMemory
from rushlight._tools.plan.replays import replays

_TOP, _POINTS = 10, 600


def summary(run: DryRun) -> dict[str, Any]:
    run.classify()
    notes = list(run.notes)
    unit, log = run.progress.steps()
    for optimizer, its_steps in run.progress.optimizers():
        run.weights.mark_state(optimizer)
        if not its_steps.times:
            name = type(optimizer).__name__
            notes.append(f"{name} was made but took no step, so its state is not counted.")
    if log is not None and len(log.times) == 1:
        notes.append("There was only one step. The peak of a second is often higher.")
    end = run.tracker.tick()
    usages = sorted(run.tracker.usages.items(), key=lambda pair: _order(pair[0].index))
    steps = [] if log is None else log.times
    start = _start_of_timeline(steps, end)
    return {
        "parameters": run.weights.count,
        "trainable_parameters": run.weights.trainable,
        "flops_per_step": run.kind.flops if log is None else log.typical_flops(),
        "step": unit,
        "steps": len(steps),
        "step_ends": [round((time - start) / (end - start), 4) for time in steps],
        "devices": {
            str(home): _device(each, start, end) | replays(each, run.has_batch)
            for home, each in usages
            if each.peak
        },
        "ranks": ranks.World.size,
        "placeholders": [
            {
                **_source(line),
                "read_by": list(reads),
                "count": reads.total(),
                "decides_a_shape": any(map(placeholders.decides_a_shape, reads)),
            }
            for line, reads in run.placeholders.items()
        ],
        "notes": list(dict.fromkeys(notes)),
    }


def _order(index: int | None) -> float:
    return np.inf if index is None else index


def _start_of_timeline(steps: list[int], end: int) -> int:
    """The first tick to show, so that a long preparation does not squeeze out the steps."""
    return 0 if len(steps) < 2 else max(0, steps[0] - 3 * (end - steps[0]))


def _source(line: Line) -> dict[str, Any]:
    return {"file": line[0], "line": line[1], "source": linecache.getline(*line).strip()}


def _by_role(entries: list[Allocation]) -> dict[str, int]:
    return {role: sum(each.size for each in entries if each.role == role) for role in ROLES}


def _largest(
    entries: list[Allocation],
    key: Callable[[Allocation], Hashable],
    label: Callable[[Any], dict[str, Any]],
) -> list[dict[str, Any]]:
    groups = collections.defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    rows = [
        {**label(name), "bytes": sum(each.size for each in group), "split": _by_role(group)}
        for name, group in groups.items()
        if name not in (None, NOWHERE)
    ]
    return sorted(rows, key=lambda row: -row["bytes"])[:_TOP]


def _device(usage: DeviceMemory, start: int, end: int) -> dict[str, Any]:
    entries = list(usage.entries)
    held = [entry for entry in entries if usage.at_peak(entry) and entry.size]
    start = min(start, end - 1)
    return {
        "peak_bytes": usage.peak,
        "split": _by_role(held),
        "peak_at": _source(max(held, key=lambda entry: entry.allocated_at).line),
        "modules": _largest(held, lambda entry: entry.module, lambda name: {"module": name}),
        "lines": _largest(held, lambda entry: entry.line, _source),
        "timeline": _timeline(entries, start, end),
    }


def _timeline(entries: list[Allocation], start: int, end: int) -> dict[str, list[int]]:
    """For each role, its bytes at the fullest moment of each of some equal stretches of time."""
    allocated_at, freed_at, sizes = (
        np.fromiter(map(operator.attrgetter(field), entries), int)
        for field in ("allocated_at", "freed_at", "size")
    )
    roles = np.fromiter((ROLES.index(entry.role) for entry in entries), int)
    order = np.argsort(times := np.concatenate([allocated_at, freed_at]))
    times, roles, sizes = times[order], np.tile(roles, 2)[order], np.append(sizes, -sizes)[order]
    levels = np.zeros((len(times) + 1, len(ROLES)), np.int64)
    levels[np.arange(len(times)) + 1, roles] = sizes
    levels = levels.cumsum(0)
    totals = levels.sum(1)
    edges = np.searchsorted(times, np.linspace(start, end, min(_POINTS, end - start) + 1), "right")
    edges[0] = 0  # what came before the start falls in the first stretch
    fullest = [a + totals[a : b + 1].argmax() for a, b in itertools.pairwise(edges)]
    return dict(zip(ROLES, levels[fullest].T.tolist(), strict=True))
