"""Process groups and collectives. A group has only this process, so far."""

from typing import TYPE_CHECKING

from rushlight._missing import lazy_submodules
from rushlight.distributed import _collectives, _groups
from rushlight.distributed._collectives import *
from rushlight.distributed._groups import *

__all__: list[str] = []
__all__ += _collectives.__all__
__all__ += _groups.__all__

if not TYPE_CHECKING:
    __getattr__ = lazy_submodules(__name__)
