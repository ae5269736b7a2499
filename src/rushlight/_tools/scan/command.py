"""The command line of `rushlight scan`, and its report."""

import argparse
import enum
from dataclasses import dataclass, field
from pathlib import Path

from rushlight._tools.scan import sources
from rushlight._tools.scan.uses import Use, uses_in

_DESCRIPTION = """\
Read Python files and notebooks, without running them, and list the names under `torch` that
Rushlight lacks or has only so that imports work. The exit status is 1 if one is used with no guard,
and otherwise 2 if a file could not be read."""


class Verdict(enum.Enum):
    """The headings of the report, gravest first. A name is listed under the first that applies."""

    STOPS_IMPORT = "Missing, and stops an import:"
    FAILS_LATER = "Missing, and fails when its line runs:"
    RAISES = "Only exists, and raises when it is used:"
    GUARDED_MISSING = "Missing, but behind a guard:"
    GUARDED_USE = "Only exists, but behind a guard:"
    MENTIONED = "Only exists, which is enough for an import, an annotation or a comparison:"


_FAILING = Verdict.STOPS_IMPORT, Verdict.FAILS_LATER, Verdict.RAISES


def _verdict(use: Use) -> Verdict:
    if use.only_exists:
        if use.is_mention:
            return Verdict.MENTIONED
        return Verdict.GUARDED_USE if use.is_guarded else Verdict.RAISES
    if use.is_guarded:
        return Verdict.GUARDED_MISSING
    return Verdict.STOPS_IMPORT if use.is_on_import else Verdict.FAILS_LATER


@dataclass
class Findings:
    uses: list[Use] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    files: int = 0

    def places(self) -> dict[Verdict, dict[str, list[str]]]:
        found: dict[Verdict, dict[str, list[str]]] = {}
        gravest: dict[str, Verdict] = {}
        for verdict in Verdict:
            for use in dict.fromkeys(each for each in self.uses if _verdict(each) is verdict):
                if gravest.setdefault(use.name, verdict) is verdict:
                    found.setdefault(verdict, {}).setdefault(use.name, []).append(use.place)
        return found

    def failing(self) -> set[str]:
        return {use.name for use in self.uses if _verdict(use) in _FAILING}


def scan(paths: list[Path]) -> Findings:
    findings = Findings()
    note = findings.unreadable.append
    for path in paths:
        for file in sources.files_under(path, lambda error: note(str(error))):
            errors = len(findings.unreadable)
            try:
                findings.uses += uses_in(sources.trees_of(file, note))
            except RecursionError:
                note(f"{file}: it is nested too deeply")
            findings.files += len(findings.unreadable) == errors
    return findings


def report(findings: Findings) -> str:
    lines = []
    for verdict, names in findings.places().items():
        lines.append(verdict.value)
        for name, (first, *others) in sorted(names.items()):
            lines.append(f"  {name}  {first}{f' and {len(others)} more' if others else ''}")
    lines += [f"could not read {each}" for each in findings.unreadable]
    summary = f"names missing: {len(findings.failing())}; files read: {findings.files}"
    return "\n".join([*lines, summary])


def add_scan(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "scan",
        help="list the PyTorch names that a project uses and Rushlight lacks",
        description=_DESCRIPTION,
        allow_abbrev=False,
    )
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a file or a folder")

    def run(options: argparse.Namespace) -> int:
        for path in options.paths:
            if not path.exists():
                parser.error(f"{path} does not exist")
        findings = scan(options.paths)
        if not findings.files and not findings.unreadable:
            parser.error("found no Python file and no notebook")
        print(report(findings))
        return 1 if findings.failing() else 2 if findings.unreadable else 0

    parser.set_defaults(handler=run)
