"""A file of known faults. It names no line numbers, so that edits elsewhere leave it valid."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from rushlight._tools.check.findings import ACCEPTED, FAULT, Finding, Record
from rushlight._tools.check.syntax import scope_at

_VERSION = 1


class Entry(NamedTuple):
    file: str
    scope: str  # the class and function around the line
    kind: str
    source: str


def relative_path(file: str, root: Path) -> str:
    """From the root or, for an installed package, from the folder of packages."""
    _, is_installed, rest = file.rpartition(f"-packages{os.sep}")
    path = root / file
    is_reachable = path.anchor == root.anchor
    relative = rest if is_installed else os.path.relpath(path, root) if is_reachable else file
    return PurePath(relative).as_posix()


def entry_of(fault: Finding, root: Path) -> Entry:
    scope = scope_at(str(root / fault.file), fault.line)
    return Entry(relative_path(fault.file, root), scope, fault.kind, fault.source)


def contents_of(entries: Collection[Entry]) -> dict[str, Any]:
    return {"version": _VERSION, "faults": [each._asdict() for each in sorted(entries)]}


def read(path: Path) -> set[Entry]:
    try:
        contents = json.loads(path.read_bytes())
        if contents["version"] != _VERSION:
            raise ValueError(f"its version is {contents['version']!r}")
        return {Entry(*(str(each[name]) for name in Entry._fields)) for each in contents["faults"]}
    except OSError as error:
        raise ValueError(f"cannot read the baseline {path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is not a baseline that this release reads ({error!r})") from None


def applied(known: Collection[Entry], records: Sequence[Record], root: Path) -> list[Record]:
    """The records, with the known faults accepted."""
    return [
        each._replace(finding=replace(each.finding, status=ACCEPTED))
        if known and each.finding.status == FAULT and entry_of(each.finding, root) in known
        else each
        for each in records
    ]
