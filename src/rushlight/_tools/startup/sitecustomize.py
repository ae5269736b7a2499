"""Install the `torch` alias as Python starts, so that nothing on `sys.path` can outrank it.

Any interpreter that a program starts may run this file, however old, so the syntax is plain.
"""

import os
import sys

if sys.version_info >= (3, 11):  # noqa: UP036
    __import__("_rushlight_alias").install()
    if os.environ.get("RUSHLIGHT_DRY_RUN"):  # `rushlight plan`, and whatever its program starts
        __import__("rushlight._tools.plan.files", fromlist=["protect"]).protect()
    if os.environ.get("RUSHLIGHT_CHECK"):  # the same for `rushlight check`
        __import__("_rushlight_check").install(os.environ["RUSHLIGHT_CHECK"])

# Run the environment's own `sitecustomize`, which this one hides. With none, `site` ignores the
# ImportError.
_here = os.path.dirname(__file__)
if _here in sys.path:
    _position = sys.path.index(_here)
    del sys.path[_position]
    _this_module = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    finally:
        sys.path.insert(_position, _here)
