"""The summary that `rushlight run --explain` ends with."""

from __future__ import annotations

import linecache

from rushlight._core.accounting import Item, Ledger

_LINES = 3  # for each cause
_SMALLEST_SHARE = 0.02  # of a line that is shown


def report(ledger: Ledger) -> str:
    total = sum(ledger.seconds.values())
    causes: dict[str, list[Item]] = {}
    for item in sorted(ledger.seconds, key=ledger.seconds.__getitem__, reverse=True):
        causes.setdefault(item[0], []).append(item)
    spent = {cause: sum(map(ledger.seconds.__getitem__, causes[cause])) for cause in causes}
    lines = [
        f"rushlight: where {total:.2f} s went",
        f"{'share':>8}{'times':>9}  cause, and its lines",
    ]
    for cause in sorted(spent, key=spent.__getitem__, reverse=True):
        count = sum(ledger.counts[item] for item in causes[cause])
        lines.append(f"{spent[cause] / total:>8.1%}{count:>9,}  {cause}")
        for item in causes[cause][:_LINES]:
            (file, line), share = item[1], ledger.seconds[item] / total
            source = linecache.getline(file, line).strip()
            if source and share >= _SMALLEST_SHARE:
                lines.append(f"{'':>21}{share:.0%} at {file}:{line}  {source}")
    return "\n".join(lines)
