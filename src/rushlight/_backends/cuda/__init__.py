"""The back end for real GPUs, on CuPy. It is internal, and loads when a GPU is first asked for."""

from rushlight._core import marks as _marks

__tracing__ = _marks.Tracing.KERNEL  # CuPy's Python too
