"""One checked run of a program: its settings, and the reports that it leaves."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import json
import tempfile
from pathlib import Path
from typing import Any

from rushlight._tools.check import baseline, journal
from rushlight._tools.check.acceptance import parse_acceptance
from rushlight._tools.check.findings import UNCHECKED, Report, report_of
from rushlight._tools.check.sarif import sarif_of


class Session:
    """Bad options, and reports that cannot be written, raise `ValueError`."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._options, self._root = options, Path.cwd()
        for name in ("json", "sarif", "baseline"):
            _require_writable(name, getattr(options, name))
        if options.update_baseline and options.baseline is None:
            raise ValueError("to update a baseline, name its file too")
        accepted, self._known = list(map(parse_acceptance, options.accept)), set[baseline.Entry]()
        if options.baseline is not None and (
            options.baseline.exists() or not options.update_baseline
        ):
            self._known = baseline.read(options.baseline)
        proofs = "" if options.proofs is None else str(_made(self._root / options.proofs))
        self._directory = tempfile.TemporaryDirectory(prefix="check-", ignore_cleanup_errors=True)
        self.folder = Path(self._directory.name)
        settings = journal.Settings(accepted, options.calls, options.timeout, proofs)
        journal.begin(self.folder, settings, options.budget)
        self._reader, self._is_over = journal.Reader(self.folder), False
        self._write(Report(), None)

    def save_progress(self) -> None:
        """Bring the reports up to date, so that they survive a run that is killed."""
        if (self._options.json or self._options.sarif) and self._reader.catch_up():
            with contextlib.suppress(ValueError):  # `finish` says so, if it lasts
                self._write(self._report(), None)

    def finish(self, status: int, is_complete: bool) -> Report:
        """A run that is not complete may add to the baseline, but takes nothing out of it."""
        self._reader.catch_up()
        self._directory.cleanup()
        self._is_over = True
        if self._options.update_baseline:
            report = report_of(self._reader.records)
            if is_complete and report.table and not report.unfinished_calls:
                self._known.clear()
            self._known |= {baseline.entry_of(each, self._root) for each in report.faults}
            self._write_file(self._options.baseline, baseline.contents_of(self._known))
        self._write(report := self._report(), status)
        return report

    def fails(self, report: Report) -> bool:
        is_partial = any(UNCHECKED in row.values() for row in report.table.values())
        is_partial |= bool(report.unfinished_calls) or not report.table
        return bool(report.faults) or (self._options.strict and is_partial)

    def _report(self) -> Report:
        return report_of(baseline.applied(self._known, self._reader.records, self._root))

    def _write(self, report: Report, status: int | None) -> None:
        if self._options.json is not None:
            fields = dataclasses.asdict(report)
            fields |= {"subjects": fields.pop("table"), "program_exit_status": status}
            self._write_file(self._options.json, fields)
        if self._options.sarif is not None:
            self._write_file(self._options.sarif, sarif_of(report, self._root, status == 0))

    def _write_file(self, name: Path, contents: dict[str, Any]) -> None:
        """A regular file is replaced at once, so that it is never half written."""
        path, text = self._root / name, json.dumps(contents, indent=1) + "\n"
        try:
            if path.exists() and not path.is_file():  # such as a pipe, which gets the last alone
                if self._is_over:
                    path.write_text(text)
            else:
                partial = path.resolve().with_name(f".{path.name}.partial")
                partial.write_text(text)
                partial.replace(path.resolve())
        except OSError as error:
            raise ValueError(f"cannot write {name}: {error.strerror}") from None


def _require_writable(option: str, path: Path | None) -> None:
    if path is None:
        return
    if path.suffix == ".py":
        raise ValueError(f"{option} takes the report's name first; it would overwrite {path}")
    if not path.parent.is_dir():
        raise ValueError(f"there is no folder {path.parent}")
    if path.is_dir():
        raise ValueError(f"{path} is a folder")


def _made(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(f"cannot make the folder {folder}: {error.strerror}") from None
    return folder
