"""Questions about the wrappers that transforms put around tensors."""

from typing import TYPE_CHECKING

from rushlight._core.batching import Batch
from rushlight._core.kinds import Level, kind_of
from rushlight._core.missing import missing_name
from rushlight._core.tensor import Tensor


def is_functorch_wrapped_tensor(tensor: Tensor) -> bool:
    """Whether it belongs to a transform."""
    return isinstance(kind_of(tensor), Level)


def is_batchedtensor(tensor: Tensor) -> bool:
    """Whether its outermost wrapper is that of a `vmap`."""
    return isinstance(kind_of(tensor), Batch)


def is_gradtrackingtensor(tensor: Tensor) -> bool:
    """Whether its outermost wrapper is that of a transform which differentiates."""
    return is_functorch_wrapped_tensor(tensor) and not is_batchedtensor(tensor)


def get_unwrapped(tensor: Tensor) -> Tensor:
    """What is inside its outermost wrapper."""
    if not is_functorch_wrapped_tensor(tensor) or tensor._inner_ is None:
        raise RuntimeError("this tensor belongs to no transform, so it wraps nothing")
    return tensor._inner_


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
