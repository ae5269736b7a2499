"""What libraries use of the names that PyTorch keeps in C++."""

from typing import TYPE_CHECKING

from rushlight._core.missing import lazy_submodules
from rushlight._subclasses.dispatching import no_dispatch as _DisableTorchDispatch
from rushlight._subclasses.dispatching import no_handler as _disabled_torch_dispatch_impl
from rushlight._subclasses.overriding import DisableTorchFunction, DisableTorchFunctionSubclass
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


def _log_api_usage_once(event: str) -> None:
    """Usage is not logged."""


if not TYPE_CHECKING:
    __getattr__ = lazy_submodules(__name__)
