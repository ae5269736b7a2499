"""Values to log, as NumPy arrays."""

import numpy as np
from numpy.typing import ArrayLike

from rushlight._core.dtypes import bfloat16
from rushlight._tensor import Tensor

Loggable = Tensor | ArrayLike


def make_np(x: Loggable) -> np.ndarray:
    """A tensor from any device, an array, a number or a list of numbers as an array."""
    if isinstance(x, Tensor):
        return (x.float() if x.dtype is bfloat16 else x).numpy(force=True)
    array = np.asarray(x)
    if array.dtype.kind not in "biufc":
        raise TypeError(f"TensorBoard logs tensors, arrays and numbers, not {type(x).__name__}")
    return array
