"""Hints on which kernel computes attention. There is one, so they change nothing."""

import contextlib
import enum
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rushlight._core.missing import missing_name

__all__ = ["SDPBackend", "sdpa_kernel"]


class SDPBackend(enum.Enum):
    """The kernels that PyTorch chooses among."""

    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3


@contextlib.contextmanager
def sdpa_kernel(
    backends: SDPBackend | list[SDPBackend], set_priority: bool = False
) -> Iterator[None]:
    """Name the kernels that a block prefers. Its results are the same whichever they are."""
    for backend in backends if isinstance(backends, list) else [backends]:
        if not isinstance(backend, SDPBackend):
            raise AssertionError(f"backends is an SDPBackend or a list of them, not {backends!r}")
    yield


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
