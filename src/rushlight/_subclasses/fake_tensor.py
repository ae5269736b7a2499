"""Tensors that follow every rule of real ones, and have no values."""

from typing import TYPE_CHECKING

from rushlight._core.missing import missing_name
from rushlight._subclasses.fake import (
    DataDependentOutputException,
    DynamicOutputShapeException,
    FakeTensor,
    FakeTensorMode,
    is_fake,
    maybe_get_fake_mode,
    unset_fake_temporarily,
)

__all__ = [
    "DataDependentOutputException",
    "DynamicOutputShapeException",
    "FakeTensor",
    "FakeTensorMode",
    "is_fake",
    "maybe_get_fake_mode",
    "unset_fake_temporarily",
]

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
