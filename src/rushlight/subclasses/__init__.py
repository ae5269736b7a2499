"""Internal: modes, tensor subclasses and fake tensors."""

from rushlight.core import marks as _marks

__calls__ = _marks.Calls.INTERNAL
__role__ = _marks.Role.GO_BETWEEN
