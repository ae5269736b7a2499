"""The `check` command: it runs the program in another process, and reports on it."""

from __future__ import annotations

import argparse
import dataclasses
import json
import math
import os
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rushlight._backends import simulated
from rushlight._core import deferral
from rushlight._tools.alias import enable_in_environment
from rushlight._tools.arguments import add_program, checked, program_of, simulate_in_children
from rushlight._tools.launcher import interpreter_options, run_and_wait

if TYPE_CHECKING:
    from rushlight.testing import Report

_USAGE = """\
%(prog)s [options] script.py [args ...]
       %(prog)s [options] -m module [args ...]"""

_DESCRIPTION = """\
Run a program, and test each custom autograd.Function on the inputs of its
first calls. The program's own results and random state are left alone.
Everything after the script or module belongs to the program.

kinds of fault:
  gradient      the backward disagrees with finite differences
  second-order  the backward's own derivative is wrong
  forward       a jvp disagrees with the backward, or mishandles a zero tangent
  vmap          the backward cannot be batched or run on a subclass
  fake          fake and real results differ in shape, dtype or device
  device        it fails or lands elsewhere with inputs on cuda:0 or cuda:1
  mutation      it writes to a gradient, or to an input not marked dirty
  compile       compiled and eager results differ"""

_EPILOG = """\
To accept a known fault, give --accept, or end the line that is blamed with a
comment such as `# rushlight: accept gradient`.

exit status:
  0  no faults, or nothing to check
  1  faults
  2  the program itself failed

examples:
  rushlight check train.py --epochs 1
  rushlight check --json faults.json -m pytest tests
  rushlight check --accept RoundSTE:gradient train.py"""


def _calls(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ValueError(f"the number of calls must be positive, not {text!r}")
    return int(text)


def add_check(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "check",
        help="find faults in a program's custom autograd Functions",
        usage=_USAGE,
        description=_DESCRIPTION,
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--json", type=Path, metavar="FILE", help="also write the report as JSON")
    add(
        "--accept",
        action="append",
        default=[],
        metavar="[SUBJECT:]KIND",
        help="do not count this fault; may be repeated",
    )
    add(
        "--calls",
        type=checked(_calls),
        default=2,
        metavar="N",
        help="test the first N calls of each, and up to 2N later ones that differ (default: 2)",
    )
    add(
        "--timeout",
        type=float,
        default=120.0,
        metavar="SECONDS",
        help="give up on a call when one kind of check takes so long (default: 120)",
    )
    add(
        "--gpus",
        type=checked(simulated.parse_count),
        metavar="N",
        help="simulate N GPUs for the program itself; the device check needs none",
    )
    add_program(parser)
    parser.set_defaults(handler=lambda options: _check(parser, options))


def _require_valid(parser: argparse.ArgumentParser, options: Any, program: list[str]) -> None:
    if program[0] == "--" and program[1] != "-" and not os.path.exists(program[1]):
        parser.error(f"{program[1]} does not exist")
    if not (0 < options.timeout < math.inf):
        parser.error(f"--timeout must be a positive number of seconds, not {options.timeout}")
    if (path := options.json) is None:
        return
    if not path.parent.is_dir():
        parser.error(f"there is no folder {path.parent}")
    if path.is_dir():
        parser.error(f"{path} is a folder")
    if path.resolve() == Path(program[1]).resolve() or path.suffix == ".py":
        parser.error(f"--json takes the report's name first; it would overwrite {path}")


def _check(parser: argparse.ArgumentParser, options: argparse.Namespace) -> int:
    from rushlight._tools.check import journal
    from rushlight._tools.check.acceptance import parse_acceptance
    from rushlight._tools.check.findings import report_of

    program = program_of(parser, options)
    _require_valid(parser, options, program)
    try:
        accepted = list(map(parse_acceptance, options.accept))
    except ValueError as error:
        parser.error(f"argument --accept: {error}")
    if options.gpus is not None:
        simulate_in_children(options.gpus, None)
    with tempfile.TemporaryDirectory(prefix="check-", ignore_cleanup_errors=True) as folder:
        journal.begin(Path(folder), accepted, options.calls, options.timeout)
        environment = os.environ | {journal.VARIABLE: folder}
        environment.pop(deferral.VARIABLE, None)
        enable_in_environment(environment)
        python = [sys.executable, *interpreter_options(sys.orig_argv[1:])]
        status = run_and_wait([*python, *program], environment)
        report = report_of(journal.records_in(Path(folder)))
    if report.table or not status:
        print(report, flush=True)
    if options.json is not None:
        try:
            options.json.write_text(json.dumps(_as_json(report, status), indent=1) + "\n")
        except OSError as error:
            parser.error(f"cannot write {options.json}: {error.strerror}")
    if status:
        ending = f"exit status {status}" if status > 0 else f"signal {-status}"
        checked = "the calls before that were" if report.table else "nothing was"
        print(
            f"rushlight check: the program failed, with {ending}; {checked} checked",
            file=sys.stderr,
        )
        return 2
    return int(bool(report.faults))


def _as_json(report: Report, status: int) -> dict[str, Any]:
    fields = dataclasses.asdict(report)
    subjects = fields.pop("table")
    return {**fields, "subjects": subjects, "program_exit_status": status}
