"""Modes, tensor subclasses and fake tensors. Only `fake_tensor` is one of PyTorch's namespaces."""

from typing import TYPE_CHECKING

from rushlight._core import marks as _marks
from rushlight._core.missing import lazy_submodules

__calls__ = _marks.Calls.INTERNAL
__role__ = _marks.Role.GO_BETWEEN

if not TYPE_CHECKING:
    __getattr__ = lazy_submodules(
        __name__,
        {f"{__name__}.fake_tensor": "DynamicOutputShapeException FakeTensor FakeTensorMode"},
    )
