"""Internal: dtypes, devices, specs, the tensor's fields, primitives and their dispatch."""

from rushlight._core import marks as _marks

__calls__ = _marks.Calls.INTERNAL
