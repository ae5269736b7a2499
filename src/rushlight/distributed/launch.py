"""`python -m torch.distributed.launch`, the launcher that came before `torchrun`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rushlight._core.missing import missing_name
from rushlight.distributed.run import _launch

__all__ = ["main"]


def main(args: Sequence[str] | None = None) -> None:
    """As `torchrun`, but without `--use-env` each rank gets the argument `--local-rank=N`."""
    _launch("launch", args)


if __name__ == "__main__":
    main()
elif not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
