"""The methods of a tensor that draw random numbers."""

from rushlight.core.tensor_base import TensorBase


class RandomMethods(TensorBase):
    __slots__ = ()
