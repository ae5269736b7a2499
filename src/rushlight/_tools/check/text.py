"""A report as plain text: the table, then the notes, then the faults."""

from __future__ import annotations

import collections
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rushlight._tools.check.findings import Finding, Report


def text_of(report: Report) -> str:
    if not report.table:
        return "Nothing to check: the program applied no custom autograd.Function."
    parts = [_table(report), _notes(report.notes), *map(text_of_finding, report.faults)]
    total = f"{_counted(len(report.faults), 'fault')} in {_counted(len(report.table), 'subject')}"
    parts.append(total + (f", and {len(report.accepted)} accepted." if report.accepted else "."))
    return "\n\n".join(filter(None, parts))


def text_of_finding(finding: Finding) -> str:
    heading = f"{finding.subject}: {finding.kind}: {finding.message or finding.status}"
    if not finding.fix:
        return heading
    file = finding.file.removeprefix(os.getcwd() + os.sep)
    return f"{file}:{finding.line}: {heading}\n    {finding.source}\n  fix: {finding.fix}"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _table(report: Report) -> str:
    rows = [["subject", *next(iter(report.table.values()))]]
    for subject, row in report.table.items():
        rows.append([subject, *("FAULT" if each == "fault" else each for each in row.values())])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _notes(notes: Sequence[Finding]) -> str:
    kinds = collections.defaultdict(list)
    for each in notes:
        kinds[each.subject, each.message].append(each.kind)
    return "\n".join(
        f"note: {subject}: {', '.join(names)}: {message}"
        for (subject, message), names in kinds.items()
    )
