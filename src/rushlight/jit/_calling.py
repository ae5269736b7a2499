"""The call of a scripted module, out of which TorchScript lets only errors of its own types."""

from __future__ import annotations

from rushlight._core import marks
from rushlight.jit._markers import Error
from rushlight.nn.modules._global_hooks import any_call_hooks
from rushlight.nn.modules.module import Module

__tracing__ = marks.Tracing.LIKE_USER_CODE


def _widened(cls: type[Exception]) -> type[Exception]:
    """Programs for TorchScript catch `Error` or `RuntimeError`, and others catch `cls`."""
    members = {"__module__": cls.__module__, "__reduce__": lambda self: (cls, self.args)}
    return type(cls.__name__, (cls, Error, RuntimeError), members)


_PLAIN_ERRORS = (AssertionError, IndexError, KeyError, TypeError, ValueError, ZeroDivisionError)
_WIDENED = {cls: _widened(cls) for cls in _PLAIN_ERRORS}


def call(self: Module, /, *args: object, **kwargs: object) -> object:
    """Takes the place of `Module.__call__`, so that a plain call has no further frame."""
    try:
        if (
            self._forward_hooks
            or self._forward_pre_hooks
            or self._has_call_extras
            or any_call_hooks
        ):
            return Module.__call__(self, *args, **kwargs)
        return self.forward(*args, **kwargs)
    except _PLAIN_ERRORS as error:
        if type(error) not in _PLAIN_ERRORS:
            raise
        widened = _WIDENED[type(error)](*error.args)
        raise widened.with_traceback(error.__traceback__) from error.__cause__
