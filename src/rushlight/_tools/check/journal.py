"""The folder through which a session and the program's processes talk."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from rushlight._tools.check.acceptance import Acceptance
from rushlight._tools.check.budget import Budget
from rushlight._tools.check.findings import Finding, Location, Record

VARIABLE = "RUSHLIGHT_CHECK"  # names the folder; `startup/` looks for it too


class Settings(NamedTuple):
    accepted: Sequence[Acceptance] = ()
    calls: int = 2
    time_limit: float = 120.0  # seconds for one probe
    proofs: str = ""  # the folder for them


def begin(folder: Path, settings: Settings, budget: float | None) -> None:
    (folder / "settings.json").write_text(json.dumps([time.time(), budget, *settings]))
    (folder / "ledger").touch()
    (folder / "records").touch()


def opened(folder: Path) -> tuple[Callable[[Record], None], Settings, Budget] | None:
    """What a process needs to check calls, or None once the session has ended."""
    try:
        started, total, accepted, *rest = json.loads((folder / "settings.json").read_text())
    except FileNotFoundError:
        return None
    settings = Settings([Acceptance(*each) for each in accepted], *rest)
    return functools.partial(_append, folder), settings, Budget(folder / "ledger", started, total)


def _append(folder: Path, record: Record) -> None:
    """One write for each line, so that those of several processes do not mix."""
    line = json.dumps([list(vars(record.finding).values()), *record[1:]]) + "\n"
    with contextlib.suppress(FileNotFoundError), (folder / "records").open("ab", 0) as file:
        file.write(line.encode())


class Reader:
    def __init__(self, folder: Path) -> None:
        self._path, self._position = folder / "records", 0
        self.records: list[Record] = []

    def catch_up(self) -> bool:
        """Read the lines that are new and whole, and say whether there were any."""
        with self._path.open("rb") as file:
            file.seek(self._position)
            *lines, _ = file.read().split(b"\n")
        for line in lines:
            self._position += len(line) + 1
            fields, at, *rest = json.loads(line)
            finding = dataclasses.replace(Finding(*fields), also=())
            self.records.append(Record(finding, Location(*at), *rest))
        return bool(lines)
