"""Hints for PyTorch's code generator. Any may be set and read back, and none changes anything."""

import functools
import types
from typing import TYPE_CHECKING

from rushlight._core.missing import missing_name
from rushlight.backends import _hints as hints

coordinate_descent_tuning = freezing = max_autotune = False
epilogue_fusion = fx_graph_cache = True
cpp = types.SimpleNamespace()
triton = types.SimpleNamespace(cudagraphs=False, unique_kernel_names=True)

patch = functools.partial(hints.patch, globals())

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
