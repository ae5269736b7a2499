"""The numbering of reductions, which hand-written losses reach as `functional._Reduction`."""

from __future__ import annotations

import typing as _typing

from rushlight._core.missing import missing_name as _missing_name
from rushlight._core.warn import warn

__all__ = ["get_enum", "legacy_get_enum", "legacy_get_string"]

_NAMES = ("none", "mean", "sum")


def get_enum(reduction: str) -> int:
    """0 for `"none"`, 1 for `"mean"` and 2 for `"sum"`."""
    if reduction == "elementwise_mean":
        warn("reduction='elementwise_mean' is deprecated; write 'mean'")
        reduction = "mean"
    if reduction not in _NAMES:
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    return _NAMES.index(reduction)


def legacy_get_string(
    size_average: bool | None, reduce: bool | None, emit_warning: bool = True
) -> str:
    """The reduction that the two older arguments stand for."""
    averages, reduces = size_average is None or size_average, reduce is None or reduce
    reduction = "none" if not reduces else "mean" if averages else "sum"
    if emit_warning:
        warn(f"size_average and reduce are deprecated; write reduction={reduction!r}")
    return reduction


def legacy_get_enum(
    size_average: bool | None, reduce: bool | None, emit_warning: bool = True
) -> int:
    """The number of `legacy_get_string`'s reduction."""
    return get_enum(legacy_get_string(size_average, reduce, emit_warning))


if not _typing.TYPE_CHECKING:
    __getattr__ = _missing_name(__name__)
