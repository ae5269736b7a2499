"""Modes that see every operator, beneath autograd."""

from typing import TYPE_CHECKING

from rushlight._core.missing import missing_name
from rushlight._subclasses.handlers import TorchDispatchMode, return_and_correct_aliasing

__all__ = ["TorchDispatchMode", "return_and_correct_aliasing"]

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
