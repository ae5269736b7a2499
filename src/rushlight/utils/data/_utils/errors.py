"""An exception's way from one process to another."""

import contextlib
import sys
import traceback
from typing import Any, NoReturn


class _Lines(str):
    """A message that keeps its lines in a `KeyError`, which shows the `repr` of its argument."""

    __repr__ = str.__str__


class ExceptionWrapper:
    """The type and traceback of the exception being handled, in a form that can be pickled."""

    def __init__(self, exc_info: Any = None, where: str = "in background") -> None:
        exc_info = exc_info or sys.exc_info()
        self.exc_type, self.where = exc_info[0], where
        self.exc_msg = "".join(traceback.format_exception(*exc_info))

    def reraise(self) -> NoReturn:
        """Raise the same type if a message alone can make one, and else a `RuntimeError`."""
        message = _Lines(f"{self.exc_type.__name__} {self.where}:\n{self.exc_msg}")
        error: BaseException = RuntimeError(message)
        with contextlib.suppress(Exception):
            error = self.exc_type(message)
        raise error
