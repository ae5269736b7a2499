"""What a probe hands over, for a fault to be shown again."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from rushlight._tools.check.harness import Harness, Point
from rushlight._tools.check.sandbox import Setting


class Evidence(NamedTuple):
    demonstration: str  # its name in `demonstrations.txt`
    setting: Setting
    point: Point | None = None
    values: Mapping[str, object] = MappingProxyType({})  # of the names that it uses
    harness: Harness | None = None  # if it is another than the subject's, such as its caller's
