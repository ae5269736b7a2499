"""The internal names that saved files hold, and where each of those things is now.

`save` and `load` translate through the table. Plain `pickle` imports by name, so a module that has
moved gets a stand-in. That must work after `import rushlight` alone, which is why this file is
outside `serialization`.
"""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

_ROOT = "rushlight."

# A key is a module as files know it, and never changes. Its value is the module of today. For one
# name that goes elsewhere or is respelled, add "old.module:name": "new.module:name". Plain `pickle`
# comes here only for a module that is gone, so one that stays must still import such a name.
HOMES = {
    "_foreach": "_ops.foreach",
    "_hints": "_ops.settings",
    "_hook_tables": "_ops.hook_tables",
    "_tensor": "_tensor",
    "arrays.generator": "_backends.arrays.generator",
    "arrays.lapack": "_backends.arrays.lapack",
    "autograd.anomaly": "autograd._anomaly",
    "autograd.attributes": "autograd._attributes",
    "autograd.engine": "autograd._engine",
    "autograd.function_node": "autograd._function_node",
    "autograd.gradcheck_point": "autograd._gradcheck_point",
    "autograd.saving": "autograd._saving",
    "compiler.deferred.scope": "_compiler.capture.deferred.scope",
    "compiler.function": "_compiler.capture.function",
    "compiler.refusal": "_compiler.capture.refusal",
    "core.devices": "_core.devices",
    "core.dtypes": "_core.dtypes",
    "core.geometry": "_core.geometry",
    "core.layouts": "_core.layouts",
    "core.pytree": "_core.pytree",
    "core.simulation": "_core.gpus",
    "core.tensor_base": "_core.tensor",
    "core.threads": "_core.threads",
    "cuda._devices": "cuda._devices",
    "cuda._simulated": "cuda._devices",
    "distributed._collectives": "distributed._collectives",
    "distributed._errors": "distributed._errors",
    "distributed._groups": "distributed._groups",
    "distributed._messages": "distributed._messages",
    "distributed._objects": "distributed._objects",
    "distributed._work": "distributed._work",
    "distributions._combined_transforms": "distributions._combined_transforms",
    "distributions._event_transforms": "distributions._event_transforms",
    "distributions._matrix_scale": "distributions._matrix_scale",
    "distributions._transform": "distributions._transform",
    "fft._frequencies": "fft._frequencies",
    "fft._transforms": "fft._transforms",
    "func._derivatives": "func._derivatives",
    "func._jacobians": "func._jacobians",
    "func._vmap": "func._vmap",
    "nn._top_level": "nn._top_level",
    "nn._top_level_layers": "nn._top_level_layers",
    "nn.modules._compiled": "nn.modules._compiled",
    "nn.modules._global_hooks": "nn.modules._global_hooks",
    "nn.modules._loss_bases": "nn.modules._loss_bases",
    "nn.modules._margin_losses": "nn.modules._margin_losses",
    "nn.modules._rnn_cells": "nn.modules._rnn_cells",
    "nn.modules._state_dict": "nn.modules._state_dict",
    "nn.modules._transformer_layers": "nn.modules._transformer_layers",
    "nn.modules.attention": "nn.modules.attention",
    "nn.utils._orthogonal": "nn.utils._orthogonal",
    "nn.utils._pruning": "nn.utils._pruning",
    "operators.buffers": "_ops.buffers",
    "operators.coordinates": "_ops.coordinates",
    "operators.creation": "_ops.creation",
    "operators.draws": "_ops.draws",
    "operators.duplication": "_ops.duplication",
    "operators.exchange": "_ops.exchange",
    "operators.legacy": "_ops.legacy",
    "operators.printing": "_ops.printing",
    "operators.queries": "_ops.queries",
    "operators.sampling": "_ops.sampling",
    "operators.shapes": "_ops.shapes",
    "operators.storage_classes": "_ops.storage_classes",
    "operators.storages": "_ops.storages",
    "optim._hooks": "optim._hooks",
    "optim.lr_scheduler._base": "optim.lr_scheduler._base",
    "optim.lr_scheduler._combined": "optim.lr_scheduler._combined",
    "optim.lr_scheduler._cyclic": "optim.lr_scheduler._cyclic",
    "optim.lr_scheduler._decay": "optim.lr_scheduler._decay",
    "optim.lr_scheduler._plateau": "optim.lr_scheduler._plateau",
    "serialization._allow_list": "serialization._allow_list",
    "serialization._loading": "serialization._loading",
    "serialization._locations": "serialization._locations",
    "serialization._saving": "serialization._saving",
    "subclasses.aten": "_subclasses.aten",
    "subclasses.conversion": "_subclasses.conversion",
    "subclasses.dispatching": "_subclasses.dispatching",
    "subclasses.fake": "_subclasses.fake",
    "subclasses.handlers": "_subclasses.handlers",
    "subclasses.overrides": "_subclasses.overrides",
    "subclasses.overriding": "_subclasses.overriding",
    "subclasses.wrappers": "_subclasses.wrappers",
    "utils.data._utils.errors": "utils.data._utils.errors",
    "utils.data._utils.iterators": "utils.data._utils.iterators",
}


def present_name(module: str, name: str) -> tuple[str, str]:
    """The module and the name, today, of what a file calls so. Unlisted ones are unchanged."""
    if not module.startswith(_ROOT):
        return module, name
    path = module.removeprefix(_ROOT)
    home, _, respelled = (HOMES.get(f"{path}:{name}") or HOMES.get(path, path)).partition(":")
    return _ROOT + home, respelled or name


def saved_name(module: str, name: str) -> tuple[str, str] | None:
    """The reverse of `present_name`, or None for what the table does not cover."""
    for key in HOMES:
        path, _, old_name = key.partition(":")
        candidate = _ROOT + path, old_name or name
        if present_name(*candidate) == (module, name):
            return candidate
    return None


class _StandIns:
    """Finds and loads the modules of the table that are gone, and the packages around them."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not name.startswith(_ROOT):
            return None
        prefix = f"{name.removeprefix(_ROOT)}."
        if not any(f"{key.partition(':')[0]}.".startswith(prefix) for key in HOMES):
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        def forward(name: str) -> object:
            home, respelled = present_name(module.__name__, name)
            if home == module.__name__ or name.startswith("__"):
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            return getattr(importlib.import_module(home), respelled)

        vars(module)["__getattr__"] = forward


sys.meta_path.append(_StandIns())  # last, so that a real module always wins
