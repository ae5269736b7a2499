"""What a dry run found, as the data that `--json` writes and both reports show."""

from __future__ import annotations

import collections
import itertools
import linecache
import operator
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from rushlight._tools.plan import guesses
from rushlight._tools.plan.dry_run import DryRun
from rushlight._tools.plan.ledger import ROLES, Account, Entry
from rushlight._tools.plan.sites import NOWHERE, Line

_TOP, _POINTS = 10, 600


def summary(run: DryRun) -> dict[str, Any]:
    run.survey()
    notes = list(run.notes)
    unit, beat = run.progress.steps()
    for optimizer, its_steps in run.progress.optimizers():
        run.weights.mark_state(optimizer)
        if not its_steps.times:
            name = type(optimizer).__name__
            notes.append(f"{name} was made but took no step, so its state is not counted.")
    if beat is not None and len(beat.times) == 1:
        notes.append("There was only one step. The peak of a second is often higher.")
    end = run.ledger.tick()
    accounts = sorted(run.ledger.accounts.items(), key=lambda pair: _order(pair[0].index))
    steps = [] if beat is None else beat.times
    start = _start_of_timeline(steps, end)
    return {
        "parameters": run.weights.count,
        "trainable_parameters": run.weights.trainable,
        "flops_per_step": run.kind.flops if beat is None else beat.typical_flops(),
        "step": unit,
        "steps": len(steps),
        "step_ends": [round((time - start) / (end - start), 4) for time in steps],
        "devices": {str(home): _device(each, start, end) for home, each in accounts if each.peak},
        "placeholders": [
            {
                **_source(line),
                "read_by": list(reads),
                "count": reads.total(),
                "decides_a_shape": any(map(guesses.decides_a_shape, reads)),
            }
            for line, reads in run.placeholders.items()
        ],
        "notes": list(dict.fromkeys(notes)),
    }


def _order(index: int | None) -> float:
    return np.inf if index is None else index


def _start_of_timeline(steps: list[int], end: int) -> int:
    """A long preparation of the data must not squeeze the steps out of the picture."""
    return 0 if len(steps) < 2 else max(0, steps[0] - 3 * (end - steps[0]))


def _source(line: Line) -> dict[str, Any]:
    return {"file": line[0], "line": line[1], "source": linecache.getline(*line).strip()}


def _by_role(entries: list[Entry]) -> dict[str, int]:
    return {role: sum(each.size for each in entries if each.role == role) for role in ROLES}


def _largest(
    entries: list[Entry], key: Callable[[Entry], Hashable], label: Callable[[Any], dict[str, Any]]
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


def _device(account: Account, start: int, end: int) -> dict[str, Any]:
    entries = list(account.entries)
    held = [entry for entry in entries if account.at_peak(entry) and entry.size]
    start = min(start, end - 1)
    return {
        "peak_bytes": account.peak,
        "split": _by_role(held),
        "peak_at": _source(max(held, key=lambda entry: entry.born).line),
        "modules": _largest(held, lambda entry: entry.module, lambda name: {"module": name}),
        "lines": _largest(held, lambda entry: entry.line, _source),
        "timeline": _timeline(entries, start, end),
    }


def _timeline(entries: list[Entry], start: int, end: int) -> dict[str, list[int]]:
    """For each role, its bytes at the fullest moment of each of some equal stretches of time."""
    born, died, roles, sizes = (
        np.fromiter(map(operator.attrgetter(field), entries), kind, len(entries))
        for field, kind in (("born", int), ("died", int), ("role", object), ("size", int))
    )
    roles = np.fromiter(map(ROLES.index, roles), int)
    order = np.argsort(times := np.concatenate([born, died]))
    times, roles, sizes = times[order], np.tile(roles, 2)[order], np.append(sizes, -sizes)[order]
    levels = np.zeros((len(times) + 1, len(ROLES)), np.int64)
    levels[np.arange(len(times)) + 1, roles] = sizes
    levels = levels.cumsum(0)
    totals = levels.sum(1)
    edges = np.searchsorted(times, np.linspace(start, end, min(_POINTS, end - start) + 1), "right")
    edges[0] = 0  # what came before the start falls in the first stretch
    fullest = [a + totals[a : b + 1].argmax() for a, b in itertools.pairwise(edges)]
    return dict(zip(ROLES, levels[fullest].T.tolist(), strict=True))
