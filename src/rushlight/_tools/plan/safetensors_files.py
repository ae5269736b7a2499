"""Stand-ins for `safetensors.torch`, whose compiled code needs addresses that fakes do not have."""

from __future__ import annotations

import contextlib
import importlib
import math
from typing import Any

from rushlight._core import devices
from rushlight._core.kinds import DryRunKind
from rushlight._core.spec import make_spec
from rushlight._core.tensor import Tensor
from rushlight._tools.plan import files
from rushlight.serialization import load, save


class _Reader(contextlib.AbstractContextManager[Any]):
    """What `safe_open` gives. Its weights are fakes, made from the file's header."""

    def __init__(self, file: Any, device: Any, library: Any, kind: DryRunKind) -> None:
        self._file, self._device, self._library, self._kind = file, device, library, kind

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def __exit__(self, *exception: object) -> None:
        self._file.__exit__(*exception)

    def get_tensor(self, name: str) -> Tensor:
        entry = self._file.get_slice(name)
        shape, dtype = tuple(entry.get_shape()), self._library._getdtype(entry.get_dtype())
        if self._kind.reads_record(dtype, math.prod(shape)):
            return self._file.get_tensor(name).to(self._device)
        return self._kind.new(make_spec(shape, dtype, devices.CPU)).to(self._device)

    def get_tensors(self) -> dict[str, Tensor]:
        return {name: self.get_tensor(name) for name in self.keys()}


def replace_functions(kind: DryRunKind) -> None:
    try:
        library: Any = importlib.import_module("safetensors.torch")
    except ImportError:
        return
    package: Any = importlib.import_module("safetensors")
    original = package.safe_open

    def safe_open(filename: Any, framework: str, device: Any = "cpu", **kwargs: Any) -> Any:
        path = files.real_path(filename)
        if framework not in ("pt", "torch", "pytorch"):
            return original(path, framework, device, **kwargs)
        return _Reader(original(path, framework), device, library, kind)

    def save_file(tensors: Any, filename: Any, *args: Any, **kwargs: Any) -> None:
        save(dict(tensors), filename)

    def load_file(filename: Any, device: Any = "cpu", **kwargs: Any) -> dict[str, Tensor]:
        with open(filename, "rb") as file:
            if file.read(4) == b"PK\3\4":  # `save_file` wrote it
                return {name: each.to(device) for name, each in load(filename, "cpu").items()}
        with safe_open(filename, "pt", device) as reader:
            return reader.get_tensors()

    package.safe_open, library.save_file, library.load_file = safe_open, save_file, load_file
