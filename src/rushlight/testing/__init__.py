"""Help for tests of tensor code."""

from typing import TYPE_CHECKING

from rushlight._core.missing import missing_name
from rushlight._core.naming import publish as _publish
from rushlight._tools.check.findings import Finding, Report
from rushlight.testing._checking import CheckError, check
from rushlight.testing._comparison import assert_allclose, assert_close
from rushlight.testing._creation import make_tensor

__all__ = [
    "CheckError",
    "Finding",
    "Report",
    "assert_allclose",
    "assert_close",
    "check",
    "make_tensor",
]

_publish(__name__, __all__)

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
