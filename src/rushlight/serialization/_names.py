"""Between Rushlight's classes and functions, and the `torch.*` names that files know them by."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterator
from pickle import UnpicklingError
from types import FunctionType, ModuleType
from typing import Any

from rushlight._core import dtypes, layouts
from rushlight._core.naming import home_of
from rushlight._core.saved_names import HOMES, present_name, saved_name
from rushlight._ops import return_types
from rushlight._ops.storage_classes import TypedStorage, UntypedStorage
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
# Namespaces that show what is defined outside them.
_REEXPORTING = ("nn.functional", "linalg", "fft", "special")


def is_ours(module: Any) -> bool:
    root = str(module).partition(".")[0]
    return root == "rushlight" or (root == "torch" and sys.modules.get(root) is _package())


def _package() -> ModuleType:
    return sys.modules["rushlight"]


def is_result_type(value: Any) -> bool:
    return isinstance(value, type) and vars(return_types).get(value.__name__) is value


def _public_homes(module: str) -> Iterator[str]:
    parts = module.split(".")[1:]
    for length in range(len(parts) + 1):
        yield "".join(f".{part}" for part in parts[:length])
    yield from (f".{path}" for path in _REEXPORTING)


def torch_name(value: Any) -> str | None:
    """The shortest public name of one of our objects, which no rearrangement of files changes."""
    if isinstance(value, (dtypes.dtype, layouts.memory_format)) or value is layouts.sparse_coo:
        return repr(value)
    if id(value) in _FIXED_NAMES:
        return _FIXED_NAMES[id(value)]
    if not isinstance(value, (type, FunctionType)) or not is_ours(value.__module__):
        return None
    name = value.__name__
    if is_result_type(value):
        return f"torch.return_types.{name}"
    for home in _public_homes(value.__module__):
        if home[1:] in HOMES or "._" in f"{home}.{name}":
            continue
        module = sys.modules.get(f"rushlight{home}")
        if module is not None and vars(module).get(name) is value:
            return f"torch{home}.{name}"
    return None


def lasting_name(value: object) -> str | None:
    """What `save` calls one of our objects: its public name, or else its name in `HOMES`."""
    if (public := torch_name(value)) is not None:
        return public
    if not isinstance(value, (type, FunctionType)) or not is_ours(value.__module__):
        return None
    name = value.__qualname__
    module = home_of(value) if isinstance(value, type) else value.__module__
    if getattr(Tensor, value.__name__, None) is value:  # the pickler names it through the class
        return None
    if getattr(sys.modules.get(module), "__dict__", {}).get(name) is not value:
        return None
    saved = saved_name(module, name)
    return None if saved is None else ".".join(saved)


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
    """What stands for a `torch.*` name. It imports nothing outside the library."""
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
    else:  # the first release wrote some internal paths beneath `torch`
        home, name = present_name(f"rushlight.{path}", name)
        path = home.partition(".")[2]
    for found in [return_types] if path == "return_types" else _namespaces(path):
        for part in name.split("."):
            found = getattr(found, part, None) if found is not None else None  # type: ignore[assignment]
        if found is not None and not isinstance(found, ModuleType):
            return found
    raise UnpicklingError(f"the checkpoint needs {full}, which Rushlight does not provide")
