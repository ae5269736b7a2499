"""The switches for `__torch_function__` and `__torch_dispatch__` that PyTorch keeps in C++."""

from typing import TYPE_CHECKING

from rushlight._missing import missing_name
from rushlight.subclasses.dispatching import no_dispatch as _DisableTorchDispatch
from rushlight.subclasses.dispatching import no_handler as _disabled_torch_dispatch_impl
from rushlight.subclasses.overriding import DisableTorchFunction, DisableTorchFunctionSubclass
from rushlight.subclasses.overriding import no_handler as _disabled_torch_function_impl

__all__ = [
    "DisableTorchFunction",
    "DisableTorchFunctionSubclass",
    "_DisableTorchDispatch",
    "_disabled_torch_dispatch_impl",
    "_disabled_torch_function_impl",
]

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
