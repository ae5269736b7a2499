"""Under deferred execution an update is replayed, since its Python is the library's own."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from rushlight._compiler.capture.deferred.scope import deferred, queue
from rushlight._compiler.capture.function import Compiled, Settings

_SETTINGS = Settings(max_variants=16, is_quiet=True, dynamic=False)
# Queueing one parameter's update takes about as long as storing this many bytes.
_BYTES_PER_UPDATE = 2**18
_compiled: weakref.WeakKeyDictionary[type, Compiled] = weakref.WeakKeyDictionary()
_started: weakref.WeakSet[Any] = weakref.WeakSet()


def update(optimizer: Any, update_groups: Callable[[Any], None]) -> None:
    """Update the parameters by a replay. Optimizers of one class share their recordings."""
    is_differentiable = any(group.get("differentiable") for group in optimizer.param_groups)
    if is_differentiable or _is_too_early_to_flush(optimizer):
        update_groups(optimizer)
    elif optimizer not in _started:  # its state is made now, which no replay could do
        _started.add(optimizer)
        with deferred(False):
            update_groups(optimizer)
    else:
        if type(optimizer) not in _compiled:
            _compiled[type(optimizer)] = Compiled(update_groups, _SETTINGS)
        queue.flush()
        _compiled[type(optimizer)]((optimizer,), {})


def _is_too_early_to_flush(optimizer: Any) -> bool:
    """Whether a flush would store many results that the program may drop before its next read."""
    params = [param for group in optimizer.param_groups for param in group["params"]]
    held = sum([storage.nbytes for storage in queue.segment.live_results().values()])
    allowed = _BYTES_PER_UPDATE * len(params)
    return held > allowed and held > allowed + sum([param._spec_.span for param in params])
