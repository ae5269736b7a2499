"""Notices the first calls of each custom `Function`, and has them checked before they run."""

from __future__ import annotations

import collections
import sys
import threading
import traceback
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from rushlight._core.state import state
from rushlight._core.tensor import Tensor
from rushlight._tools.check.acceptance import Acceptance
from rushlight._tools.check.findings import KINDS, Record, note
from rushlight._tools.check.runner import TIME_LIMIT, SubjectFailed, record_of, run_probes
from rushlight._tools.check.sandbox import has_values, needs_gradient
from rushlight._tools.check.subjects import Subject, identity_of, is_checked
from rushlight.autograd._function_node import FunctionNode
from rushlight.autograd.function import Function

CALLS = 2
_RULE_CALLERS = (Function._run.__code__, FunctionNode.apply.__code__)


class Capture:
    """An observer of `apply`. It takes the first `calls`, and then a few that are unlike those."""

    def __init__(
        self,
        keep: Callable[[list[Record]], object],
        accepted: Sequence[Acceptance] = (),
        calls: int = CALLS,
        time_limit: float = TIME_LIMIT,
    ) -> None:
        self._keep, self._accepted = keep, accepted
        self._calls, self._time_limit = calls, time_limit
        self._seen: dict[Hashable, list[Hashable]] = collections.defaultdict(list)
        self._called: set[Hashable] = set()
        self._lock = threading.RLock()

    def __call__(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        debugger = sys.gettrace()  # or the compiler's, which would take this for the program
        sys.settrace(None)
        try:
            if is_checked(function):
                with self._lock:
                    self._consider(function, args, kwargs)
        finally:
            sys.settrace(debugger)
        return function

    def _consider(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        values = (*args, *kwargs.values())
        tensors = [each for each in values if isinstance(each, Tensor)]
        is_real = all(map(has_values, tensors))
        # Calls without gradients or values do not use up the turns of those with them.
        identity = function.__name__, identity_of(function)
        seen = self._seen[identity, is_real, any(map(needs_gradient, tensors))]
        if len(seen) >= 3 * self._calls:
            return
        if not state.grad_enabled and _is_inside_a_rule():
            return  # it is plain code there, and a part of what the outer `Function` is checked by
        signature = tuple(map(_signature, values))
        if len(seen) >= self._calls and signature in seen:
            return
        seen.append(signature)
        subject = Subject(function, args, kwargs)
        subject.is_first_call = identity not in self._called
        reason = "it was given fake tensors or a wrapper subclass"
        if is_real:
            self._called.add(identity)
            try:
                self._keep(run_probes(subject, self._accepted, self._time_limit))
                return
            except SubjectFailed as error:
                reason = f"on its own it raises {error}"
        outcome = note(f"not checked, since {reason}")
        self._keep([record_of(subject, kind, outcome, is_tentative=True) for kind in KINDS])


def _is_inside_a_rule() -> bool:
    return any(frame.f_code in _RULE_CALLERS for frame, _ in traceback.walk_stack(sys._getframe()))


def _signature(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.shape, value.dtype, needs_gradient(value)
    return value if isinstance(value, (int, float, str)) else type(value)
