"""What has been registered for an operator: its schema, and a function for each dispatch key."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from rushlight._core.tensor import Tensor
from rushlight.library._schema import FunctionSchema

Function = Callable[..., Any]

EXPLICIT, IMPLICIT, FAKE = "CompositeExplicitAutograd", "CompositeImplicitAutograd", "Meta"
# Rules are kept beside the kernels, under these keys, which `Library.impl` does not accept.
BACKWARD, SETUP_CONTEXT, VMAP = "backward", "setup_context", "vmap"

# A kernel for a device that Rushlight lacks is kept, and no tensor ever leads to it.
_DEVICES = (
    "CPU CUDA Meta HIP XLA MPS IPU XPU HPU VE Lazy MTIA MAIA PrivateUse1 PrivateUse2 PrivateUse3"
)
_BACKENDS = {name.lower(): name for name in _DEVICES.split()}
_KEYS = re.compile(
    f"(|Autograd|Autocast|Sparse|SparseCsr|Quantized|NestedTensor|Mkldnn)({'|'.join(_BACKENDS.values())})"
    f"|Autograd|{EXPLICIT}|{IMPLICIT}"
)
_SYNONYMS = {
    "": IMPLICIT, "default": EXPLICIT, f"{EXPLICIT}NonFunctional": EXPLICIT,
    "Autocast": "AutocastCUDA",
}  # fmt: skip


def key_named(name: object) -> str:
    """From a key's name, a type of device, or a member of `DispatchKey`."""
    text = str(getattr(name, "name", name))
    key = _SYNONYMS.get(text) or _BACKENDS.get(text, text)
    if not _KEYS.fullmatch(key):
        raise NotImplementedError(
            f"Rushlight has no dispatch key {text!r}. It has those of devices, such as CPU, with "
            f"their Autograd, Autocast and Sparse forms, and Autograd, {EXPLICIT} and {IMPLICIT}"
        )
    return key


def backend_of(tensors: list[Tensor], device_type: str | None) -> str:
    """The key of a call on these tensors. A GPU comes before the CPU."""
    types = {each._spec_.device.type for each in tensors} or {device_type or "cpu"}
    return _BACKENDS[max(types)]


class Definition:
    """It is made by the first registration under a name, which may come before the schema."""

    schema: FunctionSchema

    def __init__(self) -> None:
        self.kernels: dict[object, Function] = {}
        self.disabled: set[object] = set()  # keys
        self.is_opaque = False  # as a `custom_op` is: autograd never looks inside its kernels

    def kernel(self, *keys: object) -> Function | None:
        """That of the first key which has one."""
        found = (key for key in keys if key in self.kernels and key not in self.disabled)
        return self.kernels.get(next(found, None))

    def run(self, kernel: Function, values: list[Any], source: str = "its kernel") -> list[Any]:
        """A value for each result, from one for each argument."""
        args, kwargs = self.schema.spelled(values)
        return self.schema.results_of(kernel(*args, **kwargs), source)
