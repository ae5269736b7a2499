"""The `rushlight` command."""

import argparse
from collections.abc import Sequence

from rushlight._version import __version__
from rushlight.tools.launcher import run_python

_RUN_USAGE = """\
%(prog)s [-h] script.py [args ...]
       %(prog)s [-h] -m module [args ...]"""

_RUN_DESCRIPTION = """\
Run a Python program in which `import torch` gives Rushlight, whether or not
PyTorch is installed. The same holds in the processes that it starts.
Everything after the script or module belongs to the program."""

_RUN_EXAMPLES = """\
examples:
  rushlight run train.py --epochs 3
  rushlight run -m pytest tests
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
    options = parser.parse_args(arguments)
    return options.handler(options)


def _add_run(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "run",
        help="run a PyTorch program on Rushlight, unchanged",
        usage=_RUN_USAGE,
        description=_RUN_DESCRIPTION,
        epilog=_RUN_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "-m", dest="is_module", action="store_true", help="run a module, as `python -m` does"
    )
    parser.add_argument(
        "program",
        nargs=argparse.REMAINDER,
        help="a script, directory, zip file or - (standard input), then its arguments",
    )

    def run(options: argparse.Namespace) -> int:
        program = options.program[1:] if options.program[:1] == ["--"] else options.program
        if not program:
            parser.error(f"name the {'module' if options.is_module else 'script'} to run")
        return run_python(["-m" if options.is_module else "--", *program])

    parser.set_defaults(handler=run)
