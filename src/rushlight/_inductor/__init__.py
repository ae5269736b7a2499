"""PyTorch's code generator, of which only the hints exist."""

from typing import TYPE_CHECKING

from rushlight._core.missing import lazy_submodules

if not TYPE_CHECKING:
    __getattr__ = lazy_submodules(__name__)
