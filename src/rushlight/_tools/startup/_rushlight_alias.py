"""The finder that maps `torch.x` to the module `rushlight.x`.

This folder is on PYTHONPATH under the alias, so the file runs as every interpreter starts. It is
a top-level module because Rushlight and NumPy must not load until the program asks for them.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False  # Importing `typing` would slow every start.
if TYPE_CHECKING:
    from collections.abc import Iterator
    from importlib.metadata import Distribution, DistributionFinder
    from types import CodeType, ModuleType

_INSTALL_DIRECTORY = os.path.abspath(os.path.join(__file__, *[os.pardir] * 4))


def install() -> None:
    """Put the finder before all others, once."""
    if _FINDER in sys.meta_path:
        sys.meta_path.remove(_FINDER)
    sys.meta_path.insert(0, _FINDER)


def load(alias: str) -> ModuleType:
    """Import the Rushlight module that `alias` stands for."""
    module = importlib.import_module(_real_name(alias))
    if alias == "torch":
        from rushlight._core.naming import take_pytorchs_names
        from rushlight._tools.torch_version import TORCH_VERSION

        vars(module)["__version__"] = TORCH_VERSION
        take_pytorchs_names()
    # The first import of `torch.a.b` binds `b` in its package, even where the package has since
    # given that name to a function. So loaded modules must count as imported under both names.
    for name, loaded in sys.modules.copy().items():
        if name.startswith("rushlight."):
            sys.modules.setdefault("torch" + name.removeprefix("rushlight"), loaded)
    return module


def _real_name(alias: str) -> str:
    return "rushlight" + alias.removeprefix("torch")


class _Loader:
    """Hands over the real module, and undoes what the import system then writes on it."""

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        module = load(spec.name)
        self._identity = {"__spec__": module.__spec__, "__loader__": module.__loader__}
        return module

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(self._identity)

    def get_code(self, name: str) -> CodeType | None:
        """For `python -m torch.distributed.run` and its like."""
        real = importlib.util.find_spec(_real_name(name))
        return real.loader.get_code(real.name)  # type: ignore[union-attr]


class _Finder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name == "rushlight":  # The copy that set the alias up, wherever the program runs.
            return PathFinder.find_spec(name, [_INSTALL_DIRECTORY])
        if name.partition(".")[0] != "torch":
            return None
        real = importlib.util.find_spec(_real_name(name))
        if real is None:
            # An import must stop here, before another finder offers a part of PyTorch. But
            # importlib.util.find_spec, which comes the same way, must give None.
            caller = sys._getframe(1).f_back
            if caller is not None and caller.f_code.co_name == "_find_and_load_unlocked":
                message = f"No module named {name!r}: Rushlight does not provide it"
                raise ModuleNotFoundError(message, name=name)
            return None
        spec = ModuleSpec(name, _Loader(), origin=real.origin)  # type: ignore[arg-type]
        spec.submodule_search_locations = real.submodule_search_locations
        return spec

    def find_distributions(
        self, context: DistributionFinder.Context | None = None
    ) -> Iterator[Distribution]:
        # Listings and searches of other paths, which is how pip looks, still show what is on disk.
        if context and (context.name or "").lower() == "torch" and context.path == sys.path:
            from rushlight._tools.torch_metadata import TorchDistribution

            yield TorchDistribution()


_FINDER = _Finder()
