"""`nn.functional` under the name that generated code gives it, and the arguments of `to`."""

from typing import TYPE_CHECKING

from rushlight._core import devices, dtypes, layouts
from rushlight._core.missing import missing_name
from rushlight._core.tensor import Tensor
from rushlight.nn.modules._conversion import destination


def _parse_to(
    *args: object,
    device: devices.DeviceLike = None,
    dtype: dtypes.dtype | None = None,
    tensor: Tensor | None = None,
    non_blocking: bool = False,
    memory_format: layouts.memory_format | None = None,
) -> tuple[devices.device | None, dtypes.dtype | None, bool, layouts.memory_format | None]:
    """What a call of `to` with these arguments asks for. What it leaves open is None."""
    device, dtype = destination((*args, tensor), device, dtype)
    return (
        None if device is None else devices.device(device),
        None if dtype is None else dtypes.as_dtype(dtype),
        next((each for each in args if isinstance(each, bool)), non_blocking),
        memory_format,
    )


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
