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
        return "Nothing to check: the program called no custom Function, operator or module."
    parts = [_table(report), _notes(report.notes), *map(text_of_finding, report.faults)]
    total = f"{_counted(len(report.faults), 'fault')} in {_counted(len(report.table), 'subject')}"
    total += f", and {len(report.accepted)} accepted." if report.accepted else "."
    missed = sum("not checked" in row.values() for row in report.table.values())
    if (missed or report.unfinished_calls) and not report.faults:
        total = f"Incomplete: {total.removesuffix('.')}, as far as the checks went."
    if missed:
        total += f" {_counted(missed, 'subject')} could not be checked in full."
    if report.unfinished_calls:
        total += f" The time budget ran out for {_counted(report.unfinished_calls, 'call')}."
        total += " A larger one may find more."
    return "\n\n".join(filter(None, [*parts, total]))


def text_of_finding(finding: Finding) -> str:
    heading = f"{finding.subject}: {finding.kind}: {finding.message or finding.status}"
    if not finding.fix:
        return heading
    file = finding.file.removeprefix(os.getcwd() + os.sep)
    details = {
        "fix": finding.fix,
        "test": finding.test,
        "arguments": finding.arguments,
        "also in": ", ".join(finding.also),
        "proof": finding.proof,
    }
    lines = (f"\n  {name}: {value}" for name, value in details.items() if value)
    return f"{file}:{finding.line}: {heading}\n    {finding.source}{''.join(lines)}"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _table(report: Report) -> str:
    """One for each set of kinds, since modules have fewer."""
    tables: dict[tuple[str, ...], list[list[str]]] = {}
    for subject, row in report.table.items():
        cells = ("FAULT" if each == "fault" else each for each in row.values())
        tables.setdefault(tuple(row), [["subject", *row]]).append([subject, *cells])
    return "\n\n".join(map(_aligned, tables.values()))


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _notes(notes: Sequence[Finding]) -> str:
    kinds, subjects = collections.defaultdict(list), collections.defaultdict(list)
    for each in notes:
        kinds[each.subject, each.message].append(each.kind)
    for (subject, message), names in kinds.items():
        subjects[f"{', '.join(names)}: {message}"].append(subject)
    return "\n".join(f"note: {', '.join(names)}: {text}" for text, names in subjects.items())
