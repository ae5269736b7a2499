"""Utilities. Each submodule loads at its first use."""

from typing import TYPE_CHECKING

from rushlight._core.missing import lazy_submodules

if TYPE_CHECKING:
    from rushlight.utils import _pytree as _pytree
else:
    __getattr__ = lazy_submodules(__name__, {"rushlight.nn.modules._swapping": "swap_tensors"})
