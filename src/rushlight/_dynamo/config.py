"""Hints for PyTorch's tracer. Any may be set and read back, and none changes anything."""

import functools
from typing import TYPE_CHECKING

from rushlight._core.missing import missing_name
from rushlight.backends import _hints as hints

cache_size_limit = recompile_limit = 8
accumulated_cache_size_limit = accumulated_recompile_limit = 256
assume_static_by_default = automatic_dynamic_shapes = optimize_ddp = True
capture_dynamic_output_shape_ops = capture_scalar_outputs = False
suppress_errors = trace_autograd_ops = verbose = False

patch = functools.partial(hints.patch, globals())

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
