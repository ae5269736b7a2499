"""Whose error it is: the subject's fault, a limit that it declares, or a gap in Rushlight."""

from __future__ import annotations

import dis
from types import TracebackType

from rushlight._core.tensor import Tensor
from rushlight._tools.check.findings import Outcome, note, unchecked
from rushlight._tools.check.locations import is_user_file
from rushlight.autograd import _engine as engine
from rushlight.autograd import function as functions


def describe_error(error: BaseException) -> str:
    first_line = str(error).strip().partition("\n")[0].rstrip(".")
    return f"{type(error).__name__}: {first_line}" if first_line else type(error).__name__


def excuse(error: BaseException, message: str) -> Outcome | None:
    """The outcome for an error that is no fault. `message` says what happened."""
    if _is_declared(error):
        return note(message)
    return gap_in(error)


def gap_in(error: BaseException | None) -> Outcome | None:
    """The outcome for an error that PyTorch may well not raise."""
    if error is None or _is_declared(error):
        return None
    is_absent = isinstance(error, (AttributeError, ImportError)) and (
        "Rushlight" in str(error) or isinstance(getattr(error, "obj", None), Tensor)
    )
    is_unknown_option = isinstance(error, TypeError) and "unexpected keyword" in str(error)
    is_ours = not is_user_file(_innermost(error).tb_frame.f_code.co_filename)
    is_unfinished = is_ours and isinstance(error, (NotImplementedError, AssertionError))
    if is_absent or is_unknown_option or is_unfinished:
        return unchecked(f"Rushlight cannot run it: {describe_error(error)}")
    return None


def _innermost(error: BaseException) -> TracebackType:
    entry = error.__traceback__
    assert entry is not None
    while entry.tb_next is not None:
        entry = entry.tb_next
    return entry


def _is_declared(error: BaseException) -> bool:
    """Whether a rule is absent, or the subject's own `raise` or `assert` declares a limit."""
    entry = _innermost(error)
    code, namespace = entry.tb_frame.f_code, entry.tb_frame.f_globals
    if namespace is vars(functions):  # the stand-ins for rules that are not defined
        return True
    is_own = is_user_file(code.co_filename) or code.co_name == "backward"
    is_own &= namespace is not vars(engine)
    return is_own and dis.opname[code.co_code[entry.tb_lasti]] == "RAISE_VARARGS"
