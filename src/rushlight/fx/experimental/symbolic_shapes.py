"""Questions about conditions on sizes.

A comparison of symbolic sizes is a plain `bool` here, and has left its guard already.
"""

from typing import TYPE_CHECKING

from rushlight._core.missing import missing_name


def guard_bool(condition: object) -> bool:
    """The condition's value."""
    return bool(condition)


guard_or_false = guard_or_true = guard_size_oblivious = statically_known_true = guard_bool

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
