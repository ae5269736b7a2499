"""Known faults: named by the caller, or by a comment such as `# rushlight: accept gradient`."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from rushlight._tools.check.findings import KINDS, Location

_COMMENT = re.compile(r"#\s*rushlight:\s*accept\s+([\w\s,-]+)")


class Acceptance(NamedTuple):
    subject: str  # empty for any
    kind: str


def parse_acceptance(text: str) -> Acceptance:
    """Parse "KIND" or "SUBJECT:KIND"."""
    if not isinstance(text, str):
        raise TypeError(f"a fault to accept is named by a string, not {type(text).__name__}")
    subject, _, kind = text.rpartition(":")
    if kind not in KINDS:
        raise ValueError(f"{kind!r} is no kind of fault; the kinds are {', '.join(KINDS)}")
    return Acceptance(subject, kind)


def is_accepted(
    accepted: Iterable[Acceptance], target: Any, name: str, kind: str, at: Location
) -> bool:
    """Whether it is listed, or has a comment on its line or on the subject's `class` or `def`."""
    if any(each.kind == kind and each.subject in ("", name) for each in accepted):
        return True
    comments = _COMMENT.findall(f"{at.source}\n;{_heading(target)}")
    return any(kind in re.split(r"[\s,]+", each) for each in comments)


def _heading(target: Any) -> str:
    is_defined = inspect.isclass(target) or inspect.isroutine(target)
    defined = target if is_defined else type(target)
    try:
        lines, _ = inspect.getsourcelines(defined)
    except (OSError, TypeError):
        return ""
    return next((each for each in lines if each.lstrip().startswith(("class ", "def "))), "")
