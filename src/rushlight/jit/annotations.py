"""The names of types that scripted code is annotated with."""

from typing import TYPE_CHECKING, Any, Dict, List, Optional, Tuple, Union  # noqa: UP035

from rushlight._core.missing import missing_name
from rushlight.futures import Future

__all__ = [
    "Any",
    "BroadcastingList1",
    "BroadcastingList2",
    "BroadcastingList3",
    "Dict",
    "Future",
    "List",
    "Optional",
    "Tuple",
    "Union",
]


class BroadcastingList1:
    """`BroadcastingList2[int]` annotates one integer, or one for each of two dimensions."""

    def __class_getitem__(cls, element: type) -> object:
        return element | list[element]  # type: ignore[valid-type]


BroadcastingList2 = BroadcastingList3 = BroadcastingList1

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
