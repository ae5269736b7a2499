"""The methods of a tensor that expose its memory."""

from rushlight.core.tensor_base import TensorBase


class ExchangeMethods(TensorBase):
    __slots__ = ()
