"""Install the `torch` alias as Python starts, so that nothing on `sys.path` can outrank it.

Any Python 3 that a program starts may run this file, however old, so the syntax is plain.
"""

import os
import sys


def _run_hidden_sitecustomize() -> None:
    """Run the environment's own `sitecustomize`. With none, `site` ignores the ImportError."""
    here = os.path.dirname(__file__)
    position = sys.path.index(here)
    del sys.path[position]
    del sys.modules[__name__]
    try:
        __import__(__name__)
    finally:
        sys.path.insert(position, here)


if sys.version_info >= (3, 11):  # noqa: UP036
    __import__("_rushlight_alias").install()
if os.path.dirname(__file__) in sys.path:
    _run_hidden_sitecustomize()
