"""Between Rushlight's classes and functions, and the `torch.*` names that files know them by."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterator
from pickle import UnpicklingError
from types import FunctionType, ModuleType
from typing import Any

from rushlight._core import dtypes, layouts
from rushlight._ops import return_types
from rushlight._ops.storage_classes import TypedStorage, UntypedStorage
from rushlight._subclasses.interception import Builtin
from rushlight._tensor import Tensor
from rushlight.serialization._rebuilding import REBUILDERS

_FIXED: dict[str, Any] = {
    **REBUILDERS,
    "torch.storage.TypedStorage": TypedStorage,
    "torch.storage.UntypedStorage": UntypedStorage,
}
_FIXED_NAMES = {id(value): name for name, value in _FIXED.items()}
_ONLY_READ: dict[str, Any] = {
    "torch._C.TensorBase": Tensor,
    "torch._C._TensorBase": Tensor,
    "torch._tensor._rebuild_from_type": REBUILDERS["torch._tensor._rebuild_from_type_v2"],
}
# PyTorch's compiled modules: where their functions are public, and what their names start with.
_COMPILED = {
    "torch._C": ("", ""),
    "torch._C._fft": ("fft", "fft_"),
    "torch._C._linalg": ("linalg", "linalg_"),
    "torch._C._nn": ("nn.functional", ""),
    "torch._C._special": ("special", "special_"),
}
_RESPELLED = {"log_sigmoid": "logsigmoid"}


def is_ours(module: Any) -> bool:
    root = str(module).partition(".")[0]
    return root == "rushlight" or (root == "torch" and sys.modules.get(root) is _package())


def _package() -> ModuleType:
    return sys.modules["rushlight"]


def is_result_type(value: Any) -> bool:
    return isinstance(value, type) and vars(return_types).get(value.__name__) is value


def torch_name(value: Any) -> str | None:
    """The shortest public name of one of the library's objects, which never moves."""
    if isinstance(value, (dtypes.dtype, layouts.memory_format)):
        return repr(value)
    if id(value) in _FIXED_NAMES:
        return _FIXED_NAMES[id(value)]
    if not isinstance(value, (type, FunctionType, Builtin)) or not is_ours(value.__module__):
        return None
    name = value.__name__
    parts = value.__module__.split(".")[1:]
    for length in range(len(parts) + 1):
        home = "".join(f".{part}" for part in parts[:length])
        module = importlib.import_module(f"rushlight{home}")
        if "._" not in f"{home}.{name}" and vars(module).get(name) is value:
            return f"torch{home}.{name}"
    return None


def _namespaces(path: str) -> Iterator[ModuleType]:
    """A module, and then the packages around it: a class may be in another file here."""
    parts = path.split(".") if path else []
    if not all(part.isidentifier() and not part.startswith("__") for part in parts):
        return
    for length in range(len(parts), 0, -1):
        try:
            yield importlib.import_module(".".join(["rushlight", *parts[:length]]))
        except ModuleNotFoundError:
            continue
    if not parts:
        yield _package()


def find(module: str, name: str) -> Any:
    """What a `torch.*` or `rushlight.*` name stands for. It imports nothing outside the library."""
    full = f"{module}.{name}"
    if full in _FIXED or full in _ONLY_READ:
        return _FIXED.get(full) or _ONLY_READ[full]
    if full == "torch._C._VariableFunctionsClass":
        return _package()
    path = module.partition(".")[2]
    if module in _COMPILED:
        path, prefix = _COMPILED[module]
        name = _RESPELLED.get(name, name).removeprefix(prefix)
    elif path in ("cuda", "_tensor") and (name.endswith("Storage") or name == "Tensor"):
        path = ""
    for found in _namespaces(path):
        for part in name.split("."):
            found = getattr(found, part, None) if found is not None else None  # type: ignore[assignment]
        if found is not None and not isinstance(found, ModuleType):
            return found
    raise UnpicklingError(f"the checkpoint needs {full}, which Rushlight does not provide")
