"""What a check finds, and how findings are gathered into a report."""

from __future__ import annotations

import collections
import linecache
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from rushlight._tools.check.text import text_of, text_of_finding

KINDS = ("gradient", "second-order", "forward", "vmap", "fake", "device", "mutation", "compile")
OK, NOTE, ACCEPTED, FAULT = STATUSES = ("ok", "note", "accepted", "fault")  # from best to worst


class Location(NamedTuple):
    file: str
    line: int

    @property
    def source(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    @property
    def short(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"


class Outcome(NamedTuple):
    """What one probe says about one call."""

    status: str = OK
    message: str = ""
    loc: Location | None = None
    fix: str = ""


def note(message: str) -> Outcome:
    return Outcome(NOTE, message)


def fault(message: str, loc: Location, fix: str) -> Outcome:
    return Outcome(FAULT, message, loc, fix)


@dataclass(frozen=True)
class Finding:
    """The result of one kind of check on one subject, which is a callable or a `Function`.

    For a fault, `file` and `line` say what to blame, `source` is its text, and `fix` is advice.

    >>> import rushlight as torch
    >>> def square(x):
    ...     return x * x.detach()
    >>> (finding,) = torch.testing.check(square, torch.ones(2), accept="gradient").accepted
    >>> finding.subject, finding.kind, finding.status, finding.line
    ('square', 'gradient', 'accepted', 2)
    """

    subject: str
    kind: str
    status: str
    file: str
    line: int
    message: str = ""
    source: str = ""
    fix: str = ""

    def __str__(self) -> str:
        return text_of_finding(self)


@dataclass
class Report:
    """What `check` found. Printed, it is the table and the faults that `rushlight check` shows.

    `table[subject][kind]` is "ok", "note", "accepted" or "fault". The lists give the details.

    >>> import rushlight as torch
    >>> report = torch.testing.check(torch.nn.Linear(2, 1), torch.ones(3, 2))
    >>> report.table["Linear"]["gradient"], report.faults
    ('ok', [])
    """

    table: dict[str, dict[str, str]] = field(default_factory=dict)
    faults: list[Finding] = field(default_factory=list)
    accepted: list[Finding] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)

    def __str__(self) -> str:
        return text_of(self)


class Record(NamedTuple):
    """A finding, and the call that it is about."""

    finding: Finding
    definition: Location  # which tells subjects of the same name apart
    is_tentative: bool = False  # the call needed no gradient, so any that did knows better


def report_of(records: Sequence[Record]) -> Report:
    """Merge the findings of all calls. A subject's worst counts, and none is listed twice."""
    definitions = collections.defaultdict(set)
    for record in records:
        definitions[record.finding.subject].add(record.definition)
    certain = {(each.finding.subject, each.definition) for each in records if not each.is_tentative}
    report, seen, checked = Report(), set(), set()
    lists = {FAULT: report.faults, ACCEPTED: report.accepted, NOTE: report.notes}
    for each, definition, is_tentative in records:
        if is_tentative and (each.subject, definition) in certain and each.status == NOTE:
            continue
        if len(definitions[each.subject]) > 1:
            each = replace(each, subject=f"{each.subject} ({definition.short})")
        row = report.table.setdefault(each.subject, dict.fromkeys(KINDS, NOTE))
        cell = each.subject, each.kind
        known = row[each.kind] if cell in checked else OK
        row[each.kind] = max(known, each.status, key=STATUSES.index)
        checked.add(cell)
        key = *cell, each.status, None if each.status == NOTE else (each.file, each.line)
        if each.status != OK and key not in seen:
            seen.add(key)
            lists[each.status].append(each)
    report.notes = [each for each in report.notes if report.table[each.subject][each.kind] == NOTE]
    subjects = list(report.table)
    for findings in (report.faults, report.accepted, report.notes):
        findings.sort(key=lambda each: (subjects.index(each.subject), KINDS.index(each.kind)))
    return report
