"""What libraries use of the names that PyTorch keeps in C++."""

from typing import TYPE_CHECKING

from rushlight._core.missing import lazy_submodules
from rushlight._core.state import state
from rushlight._subclasses.dispatching import DispatchMode
from rushlight._subclasses.dispatching import no_dispatch as _DisableTorchDispatch
from rushlight._subclasses.dispatching import no_handler as _disabled_torch_dispatch_impl
from rushlight._subclasses.overriding import (
    Autocast,
    DisableTorchFunction,
    DisableTorchFunctionSubclass,
    FunctionMode,
    has_mode,
)
from rushlight._subclasses.overriding import no_handler as _disabled_torch_function_impl

__all__ = [
    "DisableTorchFunction",
    "DisableTorchFunctionSubclass",
    "_DisableTorchDispatch",
    "_disabled_torch_dispatch_impl",
    "_disabled_torch_function_impl",
    "_get_tracing_state",
    "_log_api_usage_once",
]


def _get_tracing_state() -> None:
    """None, since nothing is ever traced for TorchScript."""


def _are_functorch_transforms_active() -> bool:
    """Whether this thread is inside a transform of `func`."""
    return bool(state.stack.levels)


def _is_torch_function_mode_enabled() -> bool:
    """Whether this thread is inside a `TorchFunctionMode`."""
    return has_mode()


def _len_torch_function_stack() -> int:
    """How many `TorchFunctionMode`s this thread is inside."""
    return len(state.stack.of(FunctionMode))


def _len_torch_dispatch_stack() -> int:
    """How many `TorchDispatchMode`s this thread is inside."""
    return len(state.stack.of(DispatchMode))


def _is_any_autocast_enabled() -> bool:
    """Whether autocast is on for some type of device."""
    return bool(state.stack.of(Autocast))


def _jit_set_profiling_mode(enabled: bool) -> bool:
    """A hint for TorchScript's executor, which was off and stays so."""
    return False


_jit_set_profiling_executor = _jit_set_texpr_fuser_enabled = _jit_set_profiling_mode
_jit_override_can_fuse_on_cpu = _jit_override_can_fuse_on_gpu = _jit_set_profiling_mode
_jit_set_nvfuser_enabled = _jit_set_profiling_mode


def _get_default_device() -> str:
    """The type of device that the default type of tensor has, which `set_default_device` leaves."""
    return "cpu"


def _log_api_usage_once(event: str) -> None:
    """Usage is not logged."""


if not TYPE_CHECKING:
    __getattr__ = lazy_submodules(__name__)
