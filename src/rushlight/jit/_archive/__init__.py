"""The archives that PyTorch's `jit.save` writes: Python-like source, and pickles of its objects."""

from rushlight._core import marks as _marks

__tracing__ = _marks.Tracing.LIKE_USER_CODE  # its operators read and change a module's lists
