"""The `check` command: it runs the program in another process, and reports on it."""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from rushlight._backends import simulated
from rushlight._core import deferral
from rushlight._tools.alias import enable_in_environment
from rushlight._tools.arguments import (
    add_command,
    add_program,
    checked,
    program_of,
    require_paths,
    simulate_in_children,
)
from rushlight._tools.check.findings import KINDS
from rushlight._tools.check.options import add_options
from rushlight._tools.launcher import interpreter_options

if TYPE_CHECKING:
    from rushlight._tools.check.session import Session

_DESCRIPTION = """\
Run a program, and test its custom autograd.Functions, custom operators and
outermost modules on the inputs that it gives them. The program's own results
and random state are left alone.

kinds of fault:
""" + "\n".join(f"  {kind:14}{meaning}" for kind, meaning in KINDS.items())

_EPILOG = """\
To accept a known fault, give --accept or --baseline, or end the line that is
blamed with a comment such as `# rushlight: accept gradient`.

exit status:
  0  no faults, or nothing to check
  1  faults or, with --strict, something that was not checked
  2  the program itself failed, or was stopped

examples:
  rushlight check train.py --epochs 1
  rushlight check --baseline known.json --sarif check.sarif -m pytest tests
  rushlight check --accept Reverse:gradient --proofs proofs train.py"""


def add_check(commands: argparse._SubParsersAction) -> None:
    summary = "find faults in a program's custom autograd Functions and modules"
    parser = add_command(commands, "check", summary, _DESCRIPTION, _EPILOG)
    add_options(parser.add_argument)
    parser.add_argument(
        "--gpus",
        type=checked(simulated.parse_count),
        metavar="N",
        help="simulate N GPUs for the program itself; the device check needs none",
    )
    add_program(parser)
    parser.set_defaults(handler=lambda options: _check(parser, options))


def _check(parser: argparse.ArgumentParser, options: argparse.Namespace) -> int:
    from rushlight._tools.check import journal
    from rushlight._tools.check.session import Session

    program = program_of(parser, options)
    require_paths(parser, program, options.json, options.sarif, options.baseline)
    try:
        session = Session(options)
        if options.gpus is not None:
            simulate_in_children(options.gpus, None)
        environment = os.environ | {journal.VARIABLE: str(session.folder)}
        environment.pop(deferral.VARIABLE, None)
        enable_in_environment(environment)
        python = [sys.executable, *interpreter_options(sys.orig_argv[1:])]
        status = _run([*python, *program], environment, session)
        report = session.finish(status, is_complete=not status)
    except ValueError as error:
        parser.error(str(error))
    if report.table or not status:
        print(report, flush=True)
    if status:
        ending = f"exit status {status}" if status > 0 else f"signal {-status}"
        checked = "the calls before that were" if report.table else "nothing was"
        print(
            f"rushlight check: the program failed, with {ending}; {checked} checked",
            file=sys.stderr,
        )
        return 2
    return int(session.fails(report))


def _run(command: Sequence[str], environment: Mapping[str, str], session: Session) -> int:
    """A request to stop goes to the program, so that this process lives to report."""
    with subprocess.Popen(command, env=environment, close_fds=False) as process:
        # The console sends Ctrl-C to the program too. A handler, unlike SIG_IGN, is not inherited.
        handlers = {signal.SIGINT: lambda *_: None, signal.SIGTERM: lambda *_: process.terminate()}
        previous = {number: signal.signal(number, each) for number, each in handlers.items()}
        try:
            while True:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    return process.wait(1)
                session.save_progress()
        finally:
            for number, each in previous.items():
                signal.signal(number, each)
