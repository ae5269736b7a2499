"""Operators by namespace: ATen's, and the primitives that ATen has no name for."""

from typing import TYPE_CHECKING

from rushlight._core.missing import missing_name
from rushlight._subclasses.aten import aten
from rushlight._subclasses.aten import primitives as rushlight

__all__ = ["aten", "rushlight"]

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
