"""The command line of `rushlight install`."""

import argparse
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rushlight._tools.launcher import run_and_wait

_DESCRIPTION = """\
Install packages into Rushlight's environment with pip, with all their
dependencies except PyTorch. It takes the arguments of `pip install`.
A PyTorch that is already there is left as it is."""

_EXAMPLES = """\
examples:
  rushlight install mace-torch
  rushlight install "lightning[extra]==2.6.6"
  rushlight install -r requirements.txt
  rushlight install -e ./my_project"""


def add_install(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "install",
        help="install packages with all their dependencies except PyTorch",
        usage="%(prog)s [options of pip] PACKAGE ...",
        description=_DESCRIPTION,
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        add_help=False,
        prefix_chars="+",  # so that every option goes to pip
    )
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)

    def run(options: argparse.Namespace) -> int:
        if not options.arguments:
            parser.error("name a package, or a requirements file with -r")
        if {"-h", "--help"} & set(options.arguments):
            parser.print_help()
            return 0
        return install(options.arguments)

    parser.set_defaults(handler=run)


def install(arguments: list[str]) -> int:
    """Run `pip install` without PyTorch, and return its exit status."""
    pip = Path(__file__).with_name("pip_without_pytorch.py")
    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder, "needs_of_rushlight_and_pytorch.txt")
        constraints.write_text("\n".join(_constraints()), encoding="utf-8")
        command = [sys.executable, "-P", str(pip), "install", "--constraint", str(constraints)]
        return run_and_wait([*command, *arguments], os.environ)


def _constraints() -> Iterator[str]:
    """What keeps pip from breaking Rushlight, or a PyTorch beside it, to suit a package."""
    from importlib.metadata import distributions

    yield "torch<0"  # for a source tree of PyTorch, whose name pip learns only by building it
    for installed in distributions():
        if installed.name in ("rushlight", "torch"):
            for requirement in installed.requires or ():
                if not re.search(r"\bextra *==", requirement):
                    yield re.sub(r"\[.*?\]", "", requirement)  # A constraint cannot name extras.
