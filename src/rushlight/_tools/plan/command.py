"""The `plan` command: it starts the dry run in another process, and reports on it."""

from __future__ import annotations

import argparse
import json
import os
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any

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
)
from rushlight._tools.launcher import interpreter_options, run_and_wait

_DESCRIPTION = """\
Run a training script on fake tensors for a few optimizer steps, and report its
parameters, its FLOPs a step and the memory that PyTorch would need on each GPU.
Values that depend on weights are placeholders. The files that the script writes
are thrown away, and the programs that it starts are skipped."""

_EPILOG = """\
exit status:
  0  it was planned, and fits in --gpu-memory if that was given
  1  it does not fit
  2  the program failed, or made no tensors
  3  it is too close to tell

examples:
  rushlight plan train.py --batch-size 64
  rushlight plan --gpus 2 --gpu-memory 24G --html plan.html train.py
  rushlight plan --nproc 8 --gpu-memory 80G train.py"""


def add_plan(commands: argparse._SubParsersAction) -> None:
    summary = "find a training script's peak memory and FLOPs, without running it for real"
    parser = add_command(commands, "plan", summary, _DESCRIPTION, _EPILOG)
    add = parser.add_argument
    count, size = checked(simulated.parse_count), checked(simulated.parse_size)
    add("--gpus", type=count, metavar="N", help="how many GPUs it sees (default: 1 for each rank)")
    ranks = positive_count("ranks")
    add("--nproc", type=ranks, metavar="N", help="plan the first of N ranks, as torchrun starts it")
    add("--gpu-memory", type=size, metavar="SIZE", help="say whether it fits in, say, 24G on each")
    steps = positive_count("steps")
    add("--steps", type=steps, default=3, metavar="N", help="stop after N (default: 3)")
    add("--json", type=Path, metavar="FILE", help="also write the report as JSON")
    add("--html", type=Path, metavar="FILE", help="also write it as one page, with a timeline")
    add(
        "--real-values",
        action="store_true",
        help="compute everything, for a small model that placeholders lead astray",
    )
    add(
        "--writable",
        type=Path,
        action="append",
        default=[],
        metavar="FOLDER",
        help="let the program really change this folder, such as a cache; may be repeated",
    )
    add(
        "--allow-programs",
        action="store_true",
        help="really start the programs that it runs, such as git; they may change files",
    )
    add_program(parser)
    parser.set_defaults(handler=lambda options: _plan(parser, options))


def _plan(parser: argparse.ArgumentParser, options: argparse.Namespace) -> int:
    from rushlight._tools.plan import page, text, verdict

    program = program_of(parser, options)
    require_paths(parser, program, options.json, options.html)
    for folder in options.writable:
        if not folder.is_dir():
            parser.error(f"there is no folder {folder}")
    found = _dry_run(options, program)
    text.restore_cursor()
    if found.get("failure") is None and not found["devices"]:
        found["failure"] = "the program made no tensors, so there is nothing to plan"
    if found.get("steps") or not found["failure"]:
        verdict.add_verdicts(found, text.detailed(found), options.gpu_memory)
        found = {"program": " ".join(program[1:]), **found, "leaves_out": text.LEFT_OUT}
        text.show(found)
        try:
            if options.json is not None:
                options.json.write_text(json.dumps(found, indent=1) + "\n")
            if options.html is not None:
                options.html.write_text(page.page(found), "utf-8", "replace")
        except OSError as error:
            parser.error(f"cannot write {error.filename}: {error.strerror}")
    if found["failure"]:
        print(f"rushlight plan: {found['failure']}", file=sys.stderr)
        if placeholders := found.get("placeholders"):
            print(
                f"It had been given placeholders, as at {text.location(placeholders[-1])}. "
                "If they are the cause and the model is small, add --real-values.",
                file=sys.stderr,
            )
        if skipped := found.get("commands_skipped"):
            print(
                f"Other programs were not started, such as `{skipped[-1]}`. "
                "If it needs them, add --allow-programs.",
                file=sys.stderr,
            )
        return 2
    return verdict.STATUS[found["verdict"]]


def _as_a_rank(count: int | None) -> dict[str, str]:
    """The environment, with the variables of the first rank if there are ranks."""
    from rushlight.distributed._environment import Ranks

    if count is None:
        return dict(os.environ)
    meeting_place = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}  # only to be read
    return meeting_place | dict(os.environ) | Ranks(0, count, 0, count).variables()


def _gpus_of_the_ranks(environment: dict[str, str]) -> int:
    """One for each rank of this machine."""
    numbers = (environment.get(name, "") for name in ("LOCAL_WORLD_SIZE", "LOCAL_RANK"))
    count, rank = (int(each) if each.isdecimal() else 0 for each in numbers)
    return min(max(count, rank + 1), simulated.MAX_GPUS)


def _dry_run(options: argparse.Namespace, program: list[str]) -> dict[str, Any]:
    from rushlight._backends.native import folders
    from rushlight._tools.plan import commands, files, overlay

    with tempfile.TemporaryDirectory(prefix="plan-", ignore_cleanup_errors=True) as folder:
        scratch = Path(folder).resolve()
        (scratch / "tmp").mkdir()
        writable = [scratch, folders.cache_folder(), *options.writable]
        environment = _as_a_rank(options.nproc)
        gpus = _gpus_of_the_ranks(environment) if options.gpus is None else options.gpus
        environment |= {
            files.VARIABLE: json.dumps([str(each.resolve()) for each in writable]),
            commands.VARIABLE: "1" * options.allow_programs,
            simulated.GPUS_VARIABLE: str(gpus),
            simulated.MEMORY_VARIABLE: str(options.gpu_memory or ""),
            "TMPDIR": str(scratch / "tmp"),
        }
        environment.pop(deferral.VARIABLE, None)
        enable_in_environment(environment)
        python = [sys.executable, *interpreter_options(sys.orig_argv[1:])]
        values = "real" if options.real_values else "fake"
        command = [*python, "-m", __package__, str(options.steps), values, *program]
        # As an exception, it also ends the program and removes the scratch folder.
        previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        status = run_and_wait(command, environment)
        signal.signal(signal.SIGTERM, previous)
        if not (scratch / "summary").exists():
            failure = f"the program's process ended with status {status}, and no plan"
            if status == -signal.SIGSEGV:
                failure += ". Compiled code may have used a fake's address; try --real-values"
            return {"failure": failure}
        found: dict[str, Any] = json.loads((scratch / "summary").read_text())
        changed = overlay.entries(scratch, overlay.CHANGED)
        found["files_left_alone"] = [each for each in changed if not each.endswith(".partial")]
        found["commands_skipped"] = overlay.entries(scratch, overlay.SKIPPED)
        return found
