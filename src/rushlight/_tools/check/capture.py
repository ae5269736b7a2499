"""Chooses which calls to check, and has them checked before they run."""

from __future__ import annotations

import collections
import math
import os
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from rushlight._core.state import state
from rushlight._tools.check.budget import Budget
from rushlight._tools.check.findings import Record, unchecked
from rushlight._tools.check.isolation import Allowance, OutOfTime
from rushlight._tools.check.journal import Settings
from rushlight._tools.check.runner import SubjectFailed, record_of, run_probes
from rushlight._tools.check.runs import tensors_in
from rushlight._tools.check.sandbox import has_values, needs_gradient
from rushlight._tools.check.signatures import Detail, signature_of
from rushlight._tools.check.subjects import Subject, identity_of, is_checked, name_of
from rushlight.autograd._function_node import FunctionNode
from rushlight.autograd.function import Function
from rushlight.nn.modules.module import Module

Call = tuple[Any, Sequence[Any], dict[str, Any]]
_RULE_CALLERS = (Function._run.__code__, FunctionNode.apply.__code__)

# The share of the budget up to which a call may spend, by the least detail in which it is new. So
# time is left for what is newer.
_SHARES = {Detail.OPTIONS: 0.9, Detail.PATTERN: 0.75, Detail.EXACT: 0.6}
# Of what is left, one call may take so much. A few calls that look faulty get an extension.
_FIRST_CALL, _LATER_CALL, _EXTENDED_CALL, _MOST_EXTENSIONS = 0.8, 0.25, 0.9, 3
_SHORTEST, _SHORT, _TO_BUILD = 0.2, 0.8, 2.5  # seconds for any check, a later one, and a C build
# Looking at a call's signature may take longer than a tiny call does. In a loop of such calls,
# only some are looked at, once that has taken so many seconds and this share of the time.
_TO_LOOK, _LOOKING_SHARE = 1.0, 0.2
_MOST_PUT_OFF = 1000  # signatures of one subject that are counted as unfinished


@dataclass
class _History:
    """Of one subject, either with gradients or without."""

    seen: set[Hashable] = field(default_factory=set)  # signatures of every detail
    put_off: dict[Hashable, list[str]] = field(default_factory=dict)  # the kinds still to check
    calls: int = 0
    extensions: int = 0
    is_covered: bool = False  # whether some call has been through every kind
    too_short: float = 0  # the most time that was not enough for that
    needs: float = _SHORTEST  # to get as far as the gradient


class Capture:
    """Takes the first calls of each subject, and then each new signature, while there is time."""

    def __init__(
        self, keep: Callable[[Record], object], settings: Settings, budget: Budget | None = None
    ) -> None:
        self._keep, self._settings, self._budget = keep, settings, budget
        self._histories: dict[Hashable, _History] = collections.defaultdict(_History)
        self._called: set[Hashable] = set()
        self._called_modules = weakref.WeakValueDictionary[int, Module]()
        self._classes = weakref.WeakSet[type]()
        self._started, self._looking = time.monotonic(), 0.0
        self._lock = threading.RLock()

    def consider(self, call: Call, enclosing: Call | None = None) -> None:
        """`enclosing` is the call of a module, or of a callable under test, that is running."""
        start, cls = time.monotonic(), call[0] if isinstance(call[0], type) else type(call[0])
        is_too_slow = self._looking > _TO_LOOK + _LOOKING_SHARE * (start - self._started)
        if is_too_slow and cls in self._classes:
            return
        with self._lock:
            self._classes.add(cls)
            has_checked = is_checked(call[0]) and self._consider(call, enclosing)
            seconds = time.monotonic() - start
            self._looking += 0 if has_checked else seconds
            if self._budget is not None:
                self._budget.spend(seconds)

    def _consider(self, call: Call, enclosing: Call | None) -> bool:
        """Whether a check was started."""
        target, values = call[0], [list(call[1]), call[2]]
        identity, tensors = (name_of(target), identity_of(target)), tensors_in(values)
        is_real, is_module = all(map(has_values, tensors)), isinstance(target, Module)
        history = self._histories[identity, is_real, is_module or any(map(needs_gradient, tensors))]
        is_first_call = is_real and self._is_first(target, identity)
        values += [target] * is_module
        exact = Detail.EXACT, signature_of(values, Detail.EXACT)
        if exact in history.seen and history.calls >= self._settings.calls:
            return False
        signatures = [(detail, signature_of(values, detail)) for detail in Detail]
        novelty = next((x[0] for x in signatures if x not in history.seen), Detail.EXACT)
        allowance = self._allowance(history, novelty)
        is_listed = exact in history.put_off or len(history.put_off) >= _MOST_PUT_OFF
        if allowance < history.needs and is_listed:
            return False
        if not state.grad_enabled and _is_inside_a_rule():
            return False  # it is plain code there, and a part of the outer `Function`
        subject = Subject(*call, is_as_called=True)
        subject.is_first_call = is_first_call
        subject.enclosing = None if enclosing is None else Subject(*enclosing, is_as_called=True)
        label = f"{os.getpid()}:{hash((identity, exact))}"
        kinds = [x for x in subject.kinds if x != "compile" or novelty is Detail.OPTIONS]
        if unfinished := history.put_off.pop(exact, []):
            kinds = [x for x in kinds if x in unfinished or x == "mutation"]  # others consult that
        failure = "" if is_real else "it was given fake tensors or a wrapper subclass"
        if has_checked := is_real and allowance >= history.needs:
            is_extended = history.extensions < _MOST_EXTENSIONS
            granted = Allowance(allowance, _EXTENDED_CALL * self._left(1) if is_extended else 0)
            try:
                self._check(subject, kinds, label, granted)
                history.is_covered = True
            except SubjectFailed as error:
                failure, signatures = str(error), [exact]
            except OutOfTime:
                history.too_short = max(history.too_short, allowance)
                history.needs = 2 * allowance if "gradient" in kinds else history.needs
                if granted.was_asked and "gradient" in kinds:  # which no other call outweighs
                    outcome = unchecked("the time budget ran out while the gradient looked wrong")
                    record = record_of(subject, "gradient", outcome)
                    self._keep(record._replace(call=label, is_late=True))
            history.extensions += granted.was_asked
        if "gradient" in kinds and not failure and exact not in history.seen:
            history.put_off[exact] = kinds
        else:
            history.seen.update(signatures)
            history.calls += 1
        outcome = unchecked(failure or str(OutOfTime()))
        for kind in kinds:
            record = record_of(subject, kind, outcome, is_tentative=True)
            self._keep(record._replace(call=label, is_late=not failure))
        return has_checked

    def _allowance(self, history: _History, novelty: Detail) -> float:
        if not history.is_covered:
            allowance = _FIRST_CALL * self._left(1)
            if allowance > 2 * history.too_short:
                return allowance
        left = self._left(_SHARES[novelty])
        return min(left, max(_SHORT, history.needs, _LATER_CALL * left))

    def _check(self, subject: Subject, kinds: list[str], label: str, allowance: Allowance) -> None:
        """It removes each of the `kinds` that gets an outcome."""
        can_build = self._left(_SHARES[Detail.EXACT]) > _TO_BUILD
        chosen = [kind for kind in kinds if kind != "compile" or can_build]
        for record in run_probes(subject, chosen, self._settings, allowance):
            if record.finding.kind in kinds:
                kinds.remove(record.finding.kind)
            self._keep(record._replace(call=label))

    def _left(self, share: float) -> float:
        return math.inf if self._budget is None else self._budget.left(share)

    def _is_first(self, target: object, identity: Hashable) -> bool:
        """Whether no earlier call can have left state behind."""
        if isinstance(target, Module):
            is_first = id(target) not in self._called_modules
            self._called_modules[id(target)] = target
        else:
            is_first = identity not in self._called
            self._called.add(identity)
        return is_first


def _is_inside_a_rule() -> bool:
    return any(frame.f_code in _RULE_CALLERS for frame, _ in traceback.walk_stack(sys._getframe()))
