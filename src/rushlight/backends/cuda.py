"""Hints for matrix products on GPUs. They may be set and read, and change nothing."""

import types
from typing import TYPE_CHECKING

from rushlight._core.missing import missing_name
from rushlight.cuda import is_available as is_built

__all__ = ["is_built", "matmul"]

matmul = types.SimpleNamespace(
    allow_tf32=False,
    allow_fp16_reduced_precision_reduction=True,
    allow_bf16_reduced_precision_reduction=True,
)

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
