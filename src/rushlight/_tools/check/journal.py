"""The folder through which the command and the program's processes talk."""

from __future__ import annotations

import dataclasses
import functools
import json
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rushlight._tools.check.acceptance import Acceptance
from rushlight._tools.check.findings import Finding, Location, Record

if TYPE_CHECKING:
    from rushlight._tools.check.capture import Capture

VARIABLE = "RUSHLIGHT_CHECK"  # names the folder; `startup/` looks for it too


def begin(folder: Path, accepted: Sequence[Acceptance], calls: int, time_limit: float) -> None:
    (folder / "settings.json").write_text(json.dumps([accepted, calls, time_limit]))


def capture_into(folder: Path) -> Capture | None:
    """An observer that writes to the folder, or None once the command has ended."""
    from rushlight._tools.check.capture import Capture  # which the command need not load

    try:
        accepted, calls, time_limit = json.loads((folder / "settings.json").read_text())
    except FileNotFoundError:
        return None
    keep = functools.partial(_write, folder)
    return Capture(keep, [Acceptance(*each) for each in accepted], calls, time_limit)


def _write(folder: Path, records: Sequence[Record]) -> None:
    """Write one call's file, which is whole or absent even if the program is killed."""
    rows = [(dataclasses.astuple(each.finding), *each[1:]) for each in records]
    path = folder / f"{time.time_ns():020}-{os.getpid()}.partial"
    if folder.is_dir():
        path.write_text(json.dumps(rows))
        path.rename(path.with_suffix(".call"))


def records_in(folder: Path) -> list[Record]:
    rows: list[Any] = [
        row for path in sorted(folder.glob("*.call")) for row in json.loads(path.read_text())
    ]
    return [
        Record(Finding(*fields), Location(*at), is_tentative) for fields, at, is_tentative in rows
    ]
