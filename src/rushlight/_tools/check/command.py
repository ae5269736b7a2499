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
from rushlight._tools.arguments import (
    add_command,
    add_program,
    checked,
    positive_count,
    program_of,
    require_paths,
    simulate_in_children,
)
from rushlight._tools.launcher import interpreter_options, run_and_wait

if TYPE_CHECKING:
    from rushlight.testing import Report

_DESCRIPTION = """\
Run a program, and test each custom autograd.Function on the inputs of its
first calls. The program's own results and random state are left alone.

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


def add_check(commands: argparse._SubParsersAction) -> None:
    summary = "find faults in a program's custom autograd Functions"
    parser = add_command(commands, "check", summary, _DESCRIPTION, _EPILOG)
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
        type=positive_count("calls"),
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


def _check(parser: argparse.ArgumentParser, options: argparse.Namespace) -> int:
    from rushlight._tools.check import journal
    from rushlight._tools.check.acceptance import parse_acceptance
    from rushlight._tools.check.findings import report_of

    program = program_of(parser, options)
    if options.json is not None and options.json.suffix == ".py":
        parser.error(f"--json takes the report's name first; it would overwrite {options.json}")
    require_paths(parser, program, options.json)
    if not (0 < options.timeout < math.inf):
        parser.error(f"--timeout must be a positive number of seconds, not {options.timeout}")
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
