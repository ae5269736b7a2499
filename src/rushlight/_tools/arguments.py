"""What the commands that start a user's program have in common."""

import argparse
import os
import sys
from collections.abc import Callable

from rushlight._backends import simulated


def checked(parse: Callable[[str], int]) -> Callable[[str], int]:
    """argparse shows an error's own message only if it is of argparse's class."""

    def convert(text: str) -> int:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


def add_program(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-m", dest="is_module", action="store_true", help="run a module, as `python -m` does"
    )
    parser.add_argument(
        "program",
        nargs=argparse.REMAINDER,
        help="a script, directory, zip file or - (standard input), then its arguments",
    )


def program_of(parser: argparse.ArgumentParser, options: argparse.Namespace) -> list[str]:
    """The arguments that make `python` run the program."""
    program = options.program[1:] if options.program[:1] == ["--"] else options.program
    if not program:
        parser.error(f"name the {'module' if options.is_module else 'script'} to run")
    return ["-m" if options.is_module else "--", *program]


def simulate_in_children(count: int, capacity: int | None) -> None:
    os.environ[simulated.GPUS_VARIABLE] = str(count)
    if capacity is not None:
        os.environ[simulated.MEMORY_VARIABLE] = str(capacity)
    if count:
        subject = "cuda:0 is a simulated GPU" if count == 1 else f"the {count} GPUs are simulated"
        each = "" if capacity is None else f", with room for {capacity:,} bytes per GPU"
        print(f"rushlight: {subject}{each}; all work runs on the CPU", file=sys.stderr, flush=True)
