"""The methods of a tensor that are linear algebra."""

from rushlight.core.tensor_base import TensorBase


class MatrixMethods(TensorBase):
    __slots__ = ()
