"""Other ways to make graphs."""

from typing import TYPE_CHECKING

from rushlight._core.missing import lazy_submodules as _lazy_submodules

if not TYPE_CHECKING:
    __getattr__ = _lazy_submodules(__name__)
