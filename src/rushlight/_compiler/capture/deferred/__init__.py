"""Deferred execution: Python runs on every step, and kernels wait until a value is read."""
