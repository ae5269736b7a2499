"""The summary that `rushlight run --compile --explain` ends with."""

from __future__ import annotations

import linecache
import time
from collections import Counter

from rushlight._compiler.capture.deferred.runner import Accounts
from rushlight._compiler.capture.refusal import Place

_LINES = 5


def report(accounts: Accounts) -> str:
    total, seconds = time.perf_counter() - accounts.began, accounts.seconds

    def ran(how: str) -> str:
        return f"{accounts.calls[how]:,} operations in {accounts.segments[how]:,} flushes"

    rows = [
        (seconds["built"], f"built code: {ran('built')}"),
        (seconds["eager"], f"eager kernels: {ran('eager')}"),
        (seconds["building"], f"building: {accounts.segments['building']:,} of the segments"),
        (
            total - sum(seconds.values()),
            "the rest: Python, compiled functions, and what ran at once",
        ),
    ]
    lines = [f"rushlight: where {total:.2f} s went"]
    lines += [f"{spent / total:>8.1%}  {what}" for spent, what in rows]
    if accounts.pauses:
        lines.append(
            f"Pauses: {accounts.pauses:,}. While segments are short or do not recur, "
            "operations run at once."
        )
    flushes: Counter[Place] = Counter()
    for (place, _), count in accounts.flushes.items():
        flushes[place] += count
    if flushes:
        lines += ["", f"{'flushes':>8}{'built':>8}  lines that flush most"]
    for (file, line), count in flushes.most_common(_LINES):
        built = accounts.flushes[(file, line), "built"] / max(count, 1)
        source = linecache.getline(file, line).strip()
        lines.append(f"{count:>8,}{built:>8.0%}  {file}:{line}  {source}".rstrip())
    return "\n".join(lines)
