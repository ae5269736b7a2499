"""The compiler: capture, a typed graph, passes, and kernels for a back end to print."""

from rushlight._core.marks import Calls

__calls__ = Calls.INTERNAL
