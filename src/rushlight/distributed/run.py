"""`torchrun` and `python -m torch.distributed.run`, which are `rushlight run` with their flags."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rushlight._core.missing import missing_name

__all__ = ["main"]


def _launch(launcher: str, args: Sequence[str] | None) -> None:
    from rushlight._tools import cli

    if status := cli.main(["run", "--as", launcher, *(sys.argv[1:] if args is None else args)]):
        sys.exit(status)


def main(args: Sequence[str] | None = None) -> None:
    """Run the job of a `torchrun` command line. If it fails, exit with its status."""
    _launch("torchrun", args)


if __name__ == "__main__":
    main()
elif not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
