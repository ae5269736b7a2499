"""Tensor subclasses that the library itself provides."""

from typing import TYPE_CHECKING

from rushlight._missing import lazy_submodules
from rushlight.subclasses.fake import DynamicOutputShapeException, FakeTensor, FakeTensorMode

__all__ = ["DynamicOutputShapeException", "FakeTensor", "FakeTensorMode"]

if not TYPE_CHECKING:
    __getattr__ = lazy_submodules(__name__)
