"""Hints for products and attention on GPUs. They may be set and read, and change nothing."""

import contextlib
import functools
import types
from typing import TYPE_CHECKING

from rushlight._core.missing import missing_name
from rushlight.backends import _hints as hints
from rushlight.cuda import is_available as is_built

__all__ = [
    "cudnn_sdp_enabled", "enable_cudnn_sdp", "enable_flash_sdp", "enable_math_sdp",
    "enable_mem_efficient_sdp", "flash_sdp_enabled", "is_built", "math_sdp_enabled", "matmul",
    "mem_efficient_sdp_enabled", "sdp_kernel",
]  # fmt: skip

matmul = types.SimpleNamespace(
    allow_tf32=False,
    fp32_precision="none",
    allow_fp16_reduced_precision_reduction=True,
    allow_bf16_reduced_precision_reduction=True,
)

_KERNELS = ("flash", "math", "mem_efficient", "cudnn")
_enabled: dict[str, object] = dict.fromkeys(_KERNELS, True)

enable_flash_sdp, enable_math_sdp, enable_mem_efficient_sdp, enable_cudnn_sdp = (
    functools.partial(_enabled.__setitem__, kernel) for kernel in _KERNELS
)
flash_sdp_enabled, math_sdp_enabled, mem_efficient_sdp_enabled, cudnn_sdp_enabled = (
    functools.partial(_enabled.__getitem__, kernel) for kernel in _KERNELS
)


def sdp_kernel(
    enable_flash: bool = True,
    enable_math: bool = True,
    enable_mem_efficient: bool = True,
    enable_cudnn: bool = True,
) -> contextlib.AbstractContextManager[None]:
    """Set the hints on kernels of attention for a block."""
    given = enable_flash, enable_math, enable_mem_efficient, enable_cudnn
    return hints.changed(_enabled, dict(zip(_KERNELS, given, strict=True)))


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
