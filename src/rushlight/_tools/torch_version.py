"""The PyTorch version that the alias reports, to code and to package metadata."""

import operator
import re
from collections.abc import Callable
from typing import Any

from rushlight._version import __version__

_VERSION = re.compile(
    r"v?(?P<release>\d+(\.\d+)*)"
    r"(?P<pre>[-_.]?(a|alpha|b|beta|c|rc|pre|preview)[-_.]?\d*)?"
    r"(?P<post>[-_.]?(post|rev|r)[-_.]?\d*)?"
    r"(?P<dev>[-_.]?dev[-_.]?\d*)?"
    r"(\+(?P<local>[a-z0-9._-]+))?"
)


def _sort_key(text: str) -> tuple[list[int], int, str] | None:
    """Enough of PEP 440's order to place any version before or after a final release."""
    match = _VERSION.fullmatch(text.strip().lower())
    if match is None:
        return None
    release = [int(part) for part in match["release"].split(".")]
    while release and release[-1] == 0:
        release.pop()
    stage = -1 if match["pre"] else 1 if match["post"] else -1 if match["dev"] else 0
    return release, stage, match["local"] or ""


def _comparison(compare: Callable[[Any, Any], bool]) -> Callable[[str, object], bool]:
    def method(self: str, other: object) -> bool:
        if isinstance(other, tuple):
            other = ".".join(map(str, other))
        elif hasattr(other, "release"):  # packaging.version.Version
            other = str(other)
        if not isinstance(other, str):
            return NotImplemented
        ours, theirs = _sort_key(self), _sort_key(other)
        return compare(ours, theirs) if ours and theirs else compare(str(self), str(other))

    return method


class TorchVersion(str):
    """A string that compares as a version with strings, tuples and `packaging` versions."""

    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)
    __hash__ = str.__hash__

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        # A checkpoint that records the version must load where Rushlight is absent.
        return str, (str(self),)


TORCH_VERSION = TorchVersion(f"2.13.0+rushlight.{__version__}")
