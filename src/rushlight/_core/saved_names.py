"""Stand-ins for the internal modules that files of the first release name, and that are gone.

Later files name only public modules (see `naming.publish`). Plain `pickle` imports by name, and
must work after `import rushlight` alone, which is why this file is outside `serialization`.
"""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

# A module or package that is gone, and the namespaces in which its names are looked up, in turn.
# The longest key that fits wins. Both sides leave out the leading "rushlight".
_MOVED = {
    "._compile": [""],
    "._foreach": [""],
    "._hints": [""],
    "._hook_tables": [".utils.hooks"],
    ".arrays": ["", ".linalg"],
    ".autograd.anomaly": [".autograd", ""],
    ".autograd.attributes": [":Tensor"],
    ".autograd.engine": [".autograd"],
    ".autograd.function_node": [".autograd.function"],
    ".autograd.gradcheck_point": [".autograd.gradcheck"],
    ".autograd.saving": [".autograd.graph"],
    ".compiler.deferred": [""],
    ".compiler.function": ["._compiler.capture.function"],
    ".compiler.refusal": [".compiler"],
    ".core": ["", ".cuda", "._core.pytree"],
    ".cuda._simulated": [".cuda", ".cuda._devices"],
    ".nn.modules._loss_bases": [".nn.modules.loss"],
    ".nn.modules._margin_losses": [".nn"],
    ".nn.modules._rnn_cells": [".nn"],
    ".nn.modules._transformer_layers": [".nn.modules.transformer"],
    ".nn.modules.attention": [".nn"],
    ".nn.utils._orthogonal": [".nn.utils.parametrizations"],
    ".nn.utils._pruning": [".nn.utils.prune"],
    ".operators": [":Tensor", "", ".linalg", ".utils.dlpack"],
    ".operators.elimination": [".linalg"],
    ".operators.factorisations": [".linalg"],
    ".operators.matrix_results": [".return_types"],
    ".operators.return_types": [".return_types"],
    ".operators.special_functions": [".special", ":Tensor"],
    ".subclasses": [":Tensor", "", ".overrides", "._C", "._ops", "._subclasses.fake_tensor"],
    ".subclasses.dispatching": [".utils._mode_utils", "._C"],
    ".subclasses.handlers": [".utils._python_dispatch"],
    ".testing._check": [".testing"],
    ".tools": [""],
}
# Names that have changed, wherever they were.
_RENAMED = {
    "Frexp": "return_types.frexp",
    "_named": "_rebuild_operator",
    "_rebuild": "_rebuild_wrapper",
    "_unpickled": "_rebuild_untyped_storage",
    "cross_along": "linalg.cross",
    "getitem": "Tensor.__getitem__",
    "last_diagonal": "linalg.diagonal",
    "lazy_zeros": "_efficientzerotensor",
    "named": "__getattribute__",  # which gave a dtype by its name
    "no_handler": "_C._disabled_torch_dispatch_impl",
    "polygamma_of": "Tensor.polygamma",
    "rising_powers": "linalg.vander",
    "set_attributes": "_rebuild_attributes",
    "setitem": "Tensor.__setitem__",
    "type_": "Tensor.type",
    "typed": "_rebuild_typed_storage",
    "vector_or_matrix_norm": "linalg.norm",
}


def _homes(module: str) -> list[str]:
    while module and (path := module.removeprefix("rushlight")) not in _MOVED:
        module = module.rpartition(".")[0]
    return _MOVED[path] if module else []


class _StandIns:
    """An import finder and loader for the modules of `_MOVED`."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if _homes(name) else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        from pkgutil import resolve_name  # slow to import, and seldom needed

        def forward(name: str) -> object:
            if name in _RENAMED:
                return resolve_name(f"rushlight:{_RENAMED[name]}")
            for home in [] if name.startswith("__") else _homes(module.__name__):
                if hasattr(namespace := resolve_name(f"rushlight{home}"), name):
                    return getattr(namespace, name)
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

        vars(module)["__getattr__"] = forward


sys.meta_path.append(_StandIns())  # last, so that a real module always wins
