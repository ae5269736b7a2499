"""Differentiation in reverse and forward mode, at any order."""

from typing import TYPE_CHECKING

from rushlight._core import marks as _marks

__calls__ = _marks.Calls.INTERNAL

from rushlight._core.missing import lazy_submodules
from rushlight._core.naming import publish as _publish
from rushlight.autograd import (
    _product_slopes,  # noqa: F401 - which defines primitives
    forward_ad,
    function,
    functional,
    graph,
)
from rushlight.autograd._anomaly import detect_anomaly, set_detect_anomaly
from rushlight.autograd._engine import _is_checkpoint_valid, backward, grad
from rushlight.autograd.function import Function
from rushlight.autograd.grad_mode import (
    enable_grad,
    inference_mode,
    no_grad,
    set_grad_enabled,
    set_multithreading_enabled,
)
from rushlight.autograd.gradcheck import gradcheck, gradgradcheck
from rushlight.autograd.profiler_util import DeviceType
from rushlight.autograd.variable import Variable

__all__ = [
    "DeviceType",
    "Function",
    "Variable",
    "_is_checkpoint_valid",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "forward_ad",
    "function",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "graph",
    "inference_mode",
    "no_grad",
    "set_detect_anomaly",
    "set_grad_enabled",
    "set_multithreading_enabled",
]

_publish(__name__, __all__)

if not TYPE_CHECKING:
    __getattr__ = lazy_submodules(__name__)
