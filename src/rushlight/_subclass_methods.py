"""The methods of a tensor that its subclasses build on."""

from rushlight.core.tensor_base import TensorBase


class SubclassMethods(TensorBase):
    __slots__ = ()
