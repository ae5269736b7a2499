"""`check`: what `rushlight check` does for a program, for one callable in a test."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from rushlight._tools.check.acceptance import parse_acceptance
from rushlight._tools.check.findings import Report
from rushlight._tools.check.journal import Settings


class CheckError(AssertionError):
    """What `check` raises when it finds faults. They are in `report.faults`, and in the message.

    >>> import rushlight as torch
    >>> try:
    ...     torch.testing.check(lambda x: x * x.detach(), torch.ones(2))
    ... except torch.testing.CheckError as error:
    ...     print([fault.kind for fault in error.report.faults])
    ['gradient']
    """

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def check(
    fn: Callable[..., Any], /, *args: Any, accept: str | Iterable[str] = (), **kwargs: Any
) -> Report:
    """Look for faults in a function, a module or a custom `Function`, on these arguments.

    The kinds of fault are "gradient", "second-order", "forward", "vmap", "fake", "device",
    "dtype", "autocast", "mutation" and "compile". Any fault raises `CheckError`, unless `accept`
    names it as "KIND" or "SUBJECT:KIND". Each custom `Function` that `fn` applies is a subject of
    its own. The arguments, the parameters and the random state are left as they were.

    >>> import rushlight as torch
    >>> torch.testing.check(lambda x: x * x.sin(), torch.tensor([0.5, 2.0])).faults
    []
    """
    from rushlight._tools.check.callables import report_on  # which loads the compiler

    __tracebackhide__ = True  # for pytest
    if not callable(fn):
        raise TypeError(f"check needs a function, a module or a Function, not {type(fn).__name__}")
    accepted = list(map(parse_acceptance, [accept] if isinstance(accept, str) else accept))
    report = report_on(fn, args, kwargs, Settings(accepted))
    if report.faults:
        raise CheckError(report)
    return report
