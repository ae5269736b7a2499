"""Why a call cannot be replayed, and the line to blame."""

from __future__ import annotations

import traceback

from rushlight._core.warn import PACKAGE_FOLDER, user_place

Place = tuple[str, int]  # a file and a line


class CompileWarning(UserWarning):
    """Warns that something could not be compiled, and runs more slowly. Results are still right.

    >>> import warnings, rushlight as torch
    >>> warnings.simplefilter("error", torch.compiler.CompileWarning)
    >>> to_list = torch.compile(lambda x: x.tolist())
    >>> [to_list(torch.ones(2)) for _ in range(5)]  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    rushlight.compiler.CompileWarning: ...
    """


class Refusal(Exception):
    """`reason` is a phrase that follows "it", as in "it calls print"."""

    def __init__(self, reason: str, place: Place | None = None) -> None:
        super().__init__(reason)
        self.reason, self.place = reason, place

    @classmethod
    def here(cls, reason: str) -> Refusal:
        return cls(reason, user_place())


def place_of_error(error: BaseException) -> Place | None:
    """The innermost of the user's lines that an error passed through."""
    places = [(x.f_code.co_filename, line) for x, line in traceback.walk_tb(error.__traceback__)]
    return next((each for each in reversed(places) if not each[0].startswith(PACKAGE_FOLDER)), None)
