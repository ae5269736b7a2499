"""Internal: the operations that are not written in terms of others, a module to a family."""

from rushlight._core import marks as _marks

__calls__ = _marks.Calls.INTERNAL
