"""Help for tests of tensor code."""

from typing import TYPE_CHECKING

from rushlight._missing import missing_name
from rushlight.testing._comparison import assert_allclose, assert_close

__all__ = ["assert_allclose", "assert_close"]

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
