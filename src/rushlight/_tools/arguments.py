"""What the commands that start a user's program have in common."""

import argparse
import os
import shutil
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path

from rushlight._backends import simulated

_USAGE = """\
%(prog)s [options] script.py [args ...]
       %(prog)s [options] -m module [args ...]"""


def checked(parse: Callable[[str], int]) -> Callable[[str], int]:
    """`parse` as an option's `type`, such that argparse shows the message of its `ValueError`."""

    def convert(text: str) -> int:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


def positive_count(noun: str) -> Callable[[str], int]:
    """The `type` of an option that counts something."""

    def parse(text: str) -> int:
        if not text.isdecimal() or not int(text):
            raise argparse.ArgumentTypeError(f"the number of {noun} must be positive, not {text!r}")
        return int(text)

    return parse


def add_command(
    commands: argparse._SubParsersAction, name: str, summary: str, description: str, epilog: str
) -> argparse.ArgumentParser:
    """The parser of a command that runs a program. Add its options, and then `add_program`."""
    parser: argparse.ArgumentParser = commands.add_parser(
        name,
        help=summary,
        usage=_USAGE,
        description=f"{description}\nEverything after the script or module belongs to the program.",
        epilog=epilog,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    return parser


def add_program(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-m", dest="is_module", action="store_true", help="run a module, as `python -m` does"
    )
    parser.add_argument(
        "program",
        nargs=argparse.REMAINDER,
        help="a script, installed command, directory, zip file or - (standard input), then its "
        "arguments",
    )


def words_of(options: argparse.Namespace) -> list[str]:
    """The program and its arguments, as they were given."""
    words: list[str] = options.program
    return words[1:] if words[:1] == ["--"] else words


def program_of(parser: argparse.ArgumentParser, options: argparse.Namespace) -> list[str]:
    """The arguments that make `python` run the program."""
    program = words_of(options)
    if not program:
        parser.error(f"name the {'module' if options.is_module else 'script'} to run")
    if options.is_module:
        return ["-m", *program]
    return ["--", _script_named(program[0]), *program[1:]]


def _script_named(name: str) -> str:
    """`name` if Python can run that, and otherwise the command that a package installed."""
    if os.path.isfile(name) or os.path.isfile(os.path.join(name, "__main__.py")):
        return name
    schemes = sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user")
    folders = os.pathsep.join(sysconfig.get_path("scripts", scheme) for scheme in schemes)
    return shutil.which(name, path=folders) or name


def require_paths(
    parser: argparse.ArgumentParser, program: list[str], *reports: Path | None
) -> None:
    """Exit unless the script exists and each report can be written without replacing it."""
    if program[0] == "--" and program[1] != "-" and not os.path.exists(program[1]):
        parser.error(f"{program[1]} does not exist")
    for path in filter(None, reports):
        if not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent}")
        if path.is_dir():
            parser.error(f"{path} is a folder")
        if path.resolve() == Path(program[1]).resolve():
            parser.error(f"the report would overwrite {path}, which is the program")


def simulate_in_children(count: int, capacity: int | None) -> None:
    os.environ[simulated.GPUS_VARIABLE] = str(count)
    if capacity is not None:
        os.environ[simulated.MEMORY_VARIABLE] = str(capacity)
    if count:
        subject = "cuda:0 is a simulated GPU" if count == 1 else f"the {count} GPUs are simulated"
        each = "" if capacity is None else f", with room for {capacity:,} bytes per GPU"
        print(f"rushlight: {subject}{each}; all work runs on the CPU", file=sys.stderr, flush=True)
