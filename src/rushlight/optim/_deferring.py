"""Under deferred execution an update is replayed, since its Python is the library's own."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from rushlight._compiler.capture.deferred.scope import deferred
from rushlight._compiler.capture.function import FOR_PARAMETERS, Compiled

_compiled: weakref.WeakKeyDictionary[type, Compiled] = weakref.WeakKeyDictionary()
_started: weakref.WeakSet[Any] = weakref.WeakSet()


def update(optimizer: Any, update_groups: Callable[[Any], None]) -> None:
    """Update the parameters by a replay. Optimizers of one class share their recordings."""
    is_differentiable = any(group.get("differentiable") for group in optimizer.param_groups)
    if is_differentiable:
        update_groups(optimizer)
    elif optimizer not in _started:  # its state is made now, which no replay could do
        _started.add(optimizer)
        with deferred(False):
            update_groups(optimizer)
    else:
        if type(optimizer) not in _compiled:
            _compiled[type(optimizer)] = Compiled(update_groups, FOR_PARAMETERS)
        _compiled[type(optimizer)]((optimizer,), {})
