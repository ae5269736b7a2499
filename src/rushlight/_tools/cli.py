"""The `rushlight` command."""

import argparse
import os
import signal
from collections.abc import Sequence

from rushlight._backends import simulated
from rushlight._core import deferral, gpus
from rushlight._tools.arguments import (
    add_command,
    add_program,
    checked,
    program_of,
    simulate_in_children,
    words_of,
)
from rushlight._tools.check.command import add_check
from rushlight._tools.install.command import add_install
from rushlight._tools.launcher import run_python
from rushlight._tools.plan.command import add_plan
from rushlight._tools.ranks.flags import add_flags, job_of
from rushlight._tools.ranks.launch import export_cluster_ranks, run_ranks
from rushlight._tools.scan.command import add_scan
from rushlight._version import __version__
from rushlight.distributed import DistError, DistNetworkError, DistStoreError

_RUN_DESCRIPTION = """\
Run a Python program in which `import torch` gives Rushlight, whether or not
PyTorch is installed. The same holds in the processes that it starts."""

_RUN_EXAMPLES = """\
examples:
  rushlight run train.py --epochs 3
  rushlight run --explain train.py
  rushlight run -m pytest tests
  rushlight run mace_run_train --help    (a command that a package installed)
  rushlight run --nproc 4 train.py
  rushlight run --nnodes 2 --node-rank 0 --master-addr node0 --nproc-per-node 4 train.py
  rushlight run --gpus 2 --gpu-memory 24G train.py
  python -u -m rushlight run train.py    (with options for the interpreter)"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="rushlight",
        description="Tensors and autograd with PyTorch's API, and a compiler for training steps.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"rushlight {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="command", required=True)
    _add_run(commands)
    add_install(commands)
    add_check(commands)
    add_plan(commands)
    add_scan(commands)
    options = parser.parse_args(arguments)
    return options.handler(options)


def _add_run(commands: argparse._SubParsersAction) -> None:
    summary = "run a PyTorch program on Rushlight, unchanged"
    parser = add_command(commands, "run", summary, _RUN_DESCRIPTION, _RUN_EXAMPLES)
    parser.add_argument(
        "--gpus",
        type=checked(simulated.parse_count),
        metavar="N",
        help="simulate N GPUs, which compute on the CPU under CUDA's rules",
    )
    parser.add_argument(
        "--gpu-memory",
        type=checked(simulated.parse_size),
        metavar="SIZE",
        help="the capacity of each, such as 512M or 24G (default: no limit)",
    )
    parser.add_argument(
        "--compile",
        action=argparse.BooleanOptionalAction,
        help="queue operations until a value is read, and run those that recur as generated C "
        "(the default)",
    )
    parser.add_argument(
        "--explain",
        action="store_true",
        help="end with the share of time in generated C, and the lines that read values most",
    )
    add_flags(parser)
    add_program(parser)

    def run(options: argparse.Namespace) -> int:
        program = program_of(parser, options)
        if options.compile is False:
            if options.explain:
                parser.error("--explain reports on deferred execution, so leave out --no-compile")
            os.environ[deferral.VARIABLE] = "0"
        elif options.compile or options.explain or deferral.VARIABLE not in os.environ:
            os.environ[deferral.VARIABLE] = "1"
        if options.explain:
            os.environ[deferral.REPORT_VARIABLE] = "1"
        if options.gpus is not None or options.gpu_memory is not None:
            count = len(gpus.registered) if options.gpus is None else options.gpus
            if options.gpu_memory is not None and not count:
                parser.error("--gpu-memory needs simulated GPUs; add --gpus N")
            simulate_in_children(count, options.gpu_memory)
        try:
            if (job := job_of(options)) is not None:
                return run_ranks(job, program if job.is_python else ["--", *words_of(options)])
            export_cluster_ranks()
        except KeyboardInterrupt:  # while it waited for other nodes
            return 128 + signal.SIGINT
        except (DistNetworkError, DistStoreError, OSError) as error:
            parser.exit(1, f"rushlight: {error}\n")
        except (DistError, ValueError) as error:
            parser.error(str(error))
        return run_python(program)

    parser.set_defaults(handler=run)
