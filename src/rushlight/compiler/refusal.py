"""Why a call cannot be replayed, and the line to blame."""

from __future__ import annotations

from rushlight.core.warn import user_frame

Place = tuple[str, int]  # a file and a line


class Refusal(Exception):
    """`reason` is a phrase that follows "it", as in "it calls print"."""

    def __init__(self, reason: str, place: Place | None = None) -> None:
        super().__init__(reason)
        self.reason, self.place = reason, place

    @classmethod
    def here(cls, reason: str) -> Refusal:
        frame = user_frame()[0]
        return cls(reason, (frame.f_code.co_filename, frame.f_lineno))
