"""Internal: PyTorch's functions, written in primitives.

A module's `__all__` lists its public functions, which the top-level package exports. Its other
functions are `Tensor` methods or helpers.
"""

from rushlight.core import marks as _marks

__calls__ = _marks.Calls.INTERNAL
