"""Install the alias on `import torch`, where the `sitecustomize` beside this file did not run.

That is under `python -S`, behind another `sitecustomize`, and in a `multiprocessing` child that
inherits `sys.path` but not PYTHONPATH.
"""

import sys

if sys.version_info < (3, 11):  # noqa: UP036
    raise ImportError("`torch` stands for Rushlight here, which needs Python 3.11 or later")

_alias = __import__("_rushlight_alias")
_alias.install()
sys.modules[__name__] = _alias.load("torch")
