"""The classes of the operators in `ops`."""

from typing import TYPE_CHECKING

from rushlight._missing import missing_name
from rushlight.subclasses.aten import OpOverload, OpOverloadPacket

__all__ = ["OpOverload", "OpOverloadPacket"]

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
