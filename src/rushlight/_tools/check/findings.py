"""What a check finds, and how findings are gathered into a report."""

from __future__ import annotations

import collections
import linecache
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from rushlight._tools.check.text import text_of, text_of_finding

if TYPE_CHECKING:
    from rushlight._tools.check.proofs.evidence import Evidence

KINDS = {
    "gradient": "the backward is wrong or fails, or a gradient is NaN or cut off",
    "second-order": "the backward's own derivative is wrong, NaN or cut off",
    "forward": "a jvp disagrees with the backward, or mishandles a zero tangent",
    "vmap": "the backward cannot be batched or run on a subclass",
    "fake": "fake and real results differ in shape, dtype or device",
    "device": "it fails or lands elsewhere with inputs on cuda:0 or cuda:1",
    "dtype": "it fails in float64",
    "autocast": "the forward runs under autocast, and then the backward fails",
    "mutation": "it writes to a gradient, or to an input not marked dirty",
    "compile": "compiled and eager results differ",
}
STATUSES = ("ok", "note", "not checked", "accepted", "fault")  # from best to worst
OK, NOTE, UNCHECKED, ACCEPTED, FAULT = STATUSES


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
    evidence: Evidence | None = None


def note(message: str) -> Outcome:
    return Outcome(NOTE, message)


def unchecked(reason: str) -> Outcome:
    return Outcome(UNCHECKED, f"not checked, since {reason}")


def fault(message: str, loc: Location, fix: str, evidence: Evidence) -> Outcome:
    return Outcome(FAULT, message, loc, fix, evidence)


RIGHT_IN_CONTEXT = note("it is right only together with the code that calls it")


@dataclass(frozen=True)
class Finding:
    """The result of one kind of check on one subject, which is a callable or a `Function`.

    For a fault, `file` and `line` say what to blame, `source` is its text, and `fix` is advice.
    `test` and `arguments` tell which call it was, `also` lists other subjects with the same fault,
    and `proof` is the path of a script that shows it, if one was asked for.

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
    test: str = ""
    arguments: str = ""
    proof: str = ""
    also: tuple[str, ...] = ()

    def __str__(self) -> str:
        return text_of_finding(self)


@dataclass
class Report:
    """What `check` found. Printed, it is the table and the faults that `rushlight check` shows.

    `table[subject][kind]` is "ok", "note", "not checked", "accepted" or "fault". The lists give
    the details, and `notes` also says why something was not checked. `unfinished_calls` counts the
    calls for which the time ran out.

    >>> import rushlight as torch
    >>> report = torch.testing.check(torch.nn.Linear(2, 1), torch.ones(3, 2))
    >>> report.table["Linear"]["gradient"], report.faults
    ('ok', [])
    """

    table: dict[str, dict[str, str]] = field(default_factory=dict)
    faults: list[Finding] = field(default_factory=list)
    accepted: list[Finding] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)
    unfinished_calls: int = 0

    def __str__(self) -> str:
        return text_of(self)


class Record(NamedTuple):
    """A finding, and the call that it is about."""

    finding: Finding
    definition: Location  # which tells subjects of the same name apart
    call: str = ""  # the same for calls of one signature
    is_module: bool = False
    is_tentative: bool = False  # any call with gradients, values and enough time knows better
    is_late: bool = False  # the time ran out


def report_of(records: Sequence[Record]) -> Report:
    """Merge the findings of all calls. A subject's worst counts, and a line is blamed once."""
    finished = {(each.call, each.finding.kind) for each in records if not each.is_late}
    records = [x for x in records if not (x.is_late and (x.call, x.finding.kind) in finished)]
    report = Report(unfinished_calls=len({each.call for each in records if each.is_late}))
    listed: dict[object, Finding] = {}
    for each in _decisive(records):
        row = report.table.setdefault(each.subject, {})
        row[each.kind] = max(row.get(each.kind, OK), each.status, key=STATUSES.index)
        is_blamed = each.status in (FAULT, ACCEPTED)
        about = (each.file, each.line) if is_blamed else (each.subject, _gist(each.message))
        first = listed.setdefault(key := (each.kind, each.status, about), each)
        if each.subject not in (first.subject, *first.also):
            listed[key] = replace(first, also=(*first.also, each.subject))
    for subject, row in report.table.items():
        report.table[subject] = {kind: row[kind] for kind in KINDS if kind in row}
    rows, kinds = {subject: at for at, subject in enumerate(report.table)}, list(KINDS)
    for each in sorted(listed.values(), key=lambda x: (rows[x.subject], kinds.index(x.kind))):
        if each.status != OK:
            lists = {FAULT: report.faults, ACCEPTED: report.accepted}
            lists.get(each.status, report.notes).append(each)
    return report


def _gist(message: str) -> str:
    return re.sub(r"[-\d.e+]*\d", "", message)


def _decisive(records: Sequence[Record]) -> list[Finding]:
    """The findings that count, under distinct names. A `Function` comes before its module."""

    def cell(record: Record) -> object:
        return record.finding.subject, record.definition, record.finding.kind

    # A test of the forward alone may call one of a pair, which the program trains only together.
    paired = {cell(x) for x in records if x.finding.message == RIGHT_IN_CONTEXT.message}

    def weight(record: Record) -> int:
        if record.is_tentative and record.finding.status in (FAULT, ACCEPTED):
            return 0 if cell(record) in paired else 2
        if not record.is_tentative:
            return 2
        return int(record.finding.status != UNCHECKED)

    definitions, best = collections.defaultdict(set), collections.Counter[object]()
    for each in records:
        definitions[each.finding.subject].add(each.definition)
        best[cell(each)] = max(best[cell(each)], weight(each))
    return [
        replace(each.finding, subject=f"{each.finding.subject} ({each.definition.short})")
        if len(definitions[each.finding.subject]) > 1
        else each.finding
        for each in sorted(records, key=lambda each: each.is_module)
        if weight(each) == best[cell(each)]
    ]
