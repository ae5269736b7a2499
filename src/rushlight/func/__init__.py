"""Transforms of functions. They nest in any order."""

from typing import TYPE_CHECKING

from rushlight._core import marks as _marks

__calls__ = _marks.Calls.PAST_OVERRIDES

from rushlight._core.missing import missing_name
from rushlight._core.naming import publish as _publish
from rushlight.func._derivatives import grad, grad_and_value, jvp, linearize, vjp
from rushlight.func._functionalize import functionalize
from rushlight.func._jacobians import hessian, jacfwd, jacrev
from rushlight.func._modules import replace_all_batch_norm_modules_
from rushlight.func._vmap import vmap
from rushlight.nn.utils.stateless import functional_call, stack_module_state

__all__ = [
    "functional_call",
    "functionalize",
    "grad",
    "grad_and_value",
    "hessian",
    "jacfwd",
    "jacrev",
    "jvp",
    "linearize",
    "replace_all_batch_norm_modules_",
    "stack_module_state",
    "vjp",
    "vmap",
]

_publish(__name__, __all__)

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
