"""A report in SARIF 2.1.0, which code scanning services read."""

from __future__ import annotations

import hashlib
import urllib.parse
from pathlib import Path
from typing import Any

from rushlight._tools.check.baseline import entry_of
from rushlight._tools.check.findings import ACCEPTED, KINDS, UNCHECKED, Finding, Report
from rushlight._version import __version__


def sarif_of(report: Report, root: Path, is_successful: bool) -> dict[str, Any]:
    rules = [{"id": kind, "shortDescription": {"text": text}} for kind, text in KINDS.items()]
    missed = [
        {"level": "warning", "message": {"text": _escaped(str(each))}}
        for each in report.notes
        if each.status == UNCHECKED
    ]
    run = {
        "tool": {"driver": {"name": "rushlight check", "version": __version__, "rules": rules}},
        "invocations": [
            {"executionSuccessful": is_successful, "toolExecutionNotifications": missed}
        ],
        "results": [_result(each, root) for each in (*report.faults, *report.accepted)],
    }
    return {"version": "2.1.0", "runs": [run]}


def _escaped(text: str) -> str:
    """In a message, brackets may make a link."""
    return text.replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")


def _result(fault: Finding, root: Path) -> dict[str, Any]:
    entry = entry_of(fault, root)
    place = {
        "artifactLocation": {"uri": urllib.parse.quote(entry.file), "uriBaseId": "%SRCROOT%"},
        "region": {"startLine": max(1, fault.line), "snippet": {"text": fault.source}},
    }
    return {
        "ruleId": fault.kind,
        "level": "error",
        "message": {"text": _escaped(f"{fault.subject}: {fault.message}. {fault.fix}")},
        "locations": [{"physicalLocation": place}],
        "partialFingerprints": {"rushlight/v1": hashlib.sha256(repr(entry).encode()).hexdigest()},
        "suppressions": [{"kind": "external"}] * (fault.status == ACCEPTED),
        "properties": {"test": fault.test, "arguments": fault.arguments, "also": fault.also},
    }
