"""Judges a `Function`'s gradient end to end, within the code that calls it.

Its callers are run again, from the nearest outwards, so that their own inputs are what varies. The
results that are compared are the `Function`'s outputs, and then those of the last `Function` that
they reach. The program's loss would not do: a sum hides a backward that ignores its gradient.
"""

from __future__ import annotations

import contextlib
import itertools
import sys
import traceback
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any, NamedTuple

from rushlight._core.tensor import Tensor
from rushlight._tools.check.differences import Trial, Verdict
from rushlight._tools.check.excerpts import excerpt_of
from rushlight._tools.check.harness import Harness
from rushlight._tools.check.locations import OWN_FOLDER, here, is_user_file
from rushlight._tools.check.runs import outputs_of
from rushlight._tools.check.sandbox import Sandbox, Setting, needs_gradient
from rushlight._tools.check.slopes import Slopes
from rushlight._tools.check.subjects import Subject, identity_of
from rushlight.autograd import _engine as engine
from rushlight.autograd import function as functions
from rushlight.autograd._nodes import Leaf, Node
from rushlight.autograd._tape import history
from rushlight.nn.modules.module import Module

_MOST_FRAMES = 6
_PLAIN_ERROR = 0.01  # that one trial is enough to confirm


class _Differentiating(BaseException):
    """The caller has come to a backward pass, where its run ends."""


class _Applied(NamedTuple):
    args: Sequence[Any]
    outputs: list[Tensor]
    is_suspect: bool


def _shapes(args: Sequence[Any]) -> list[object]:
    return [each.shape if isinstance(each, Tensor) else None for each in args]


def _behind(tensors: Sequence[Any]) -> set[Node]:
    roots = (history(each) for each in tensors if isinstance(each, Tensor))
    return set(engine.reachable(dict.fromkeys(filter(None, roots)), -1))


class Cut:
    """Runs a caller, and gives the suspect's outputs, or those of the last call that uses them."""

    def __init__(self, suspect: Subject, caller: Subject, returns: bool, is_last: bool) -> None:
        self._suspect, self._shapes, self._run = suspect, _shapes(suspect.args), caller.run
        self._returns, self._is_last = returns, is_last
        self.args: Sequence[Any] = ()  # of the suspect, in the latest run
        self.has_later_calls = self.differentiates = False

    def __call__(self, /, *args: Any, **kwargs: Any) -> list[Tensor]:
        result = None
        with self._watching() as calls, contextlib.suppress(Exception, _Differentiating):
            result = self._run(*args, **kwargs)
        suspects = [each for each in calls if each.is_suspect]
        self.args = suspects[0].args
        own = [y for each in suspects for y in each.outputs if y.requires_grad]
        nodes = set(map(history, own))
        later = (x for x in reversed(calls) if x is not suspects[0] and nodes & _behind(x.args))
        last = next(later, None)
        self.has_later_calls = last is not None
        if self._is_last and last is not None:
            own = last.outputs
        used = _behind(outputs_of(result, False)) if self._returns else set()
        return [y for y in own if history(y) in used] or own

    def reaches(self, caller: Subject) -> bool:
        with self._watching() as calls, contextlib.suppress(_Differentiating):
            self._run(*caller.args, **caller.kwargs)
        return any(each.is_suspect for each in calls)

    @contextlib.contextmanager
    def _watching(self) -> Iterator[list[_Applied]]:
        apply, run_pass, suspect = vars(functions)["applied"], engine._run, self._suspect
        calls, depth = list[_Applied](), 0

        def applied(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
            nonlocal depth
            is_suspect = here() == suspect.call_site and _shapes(args) == self._shapes
            is_suspect &= identity_of(getattr(function, "_function", function)) == suspect.identity
            depth += 1
            try:
                result = apply(function, args, kwargs)
            finally:
                depth -= 1
            if not depth:
                calls.append(_Applied(args, outputs_of(result, True), is_suspect))
            return result

        def stop_or_run(*args: Any, **kwargs: Any) -> Any:
            is_within_an_operator = sys._getframe(1).f_code is engine.gradients_within.__code__
            if not (depth or is_within_an_operator) and any(each.is_suspect for each in calls):
                self.differentiates = True
                raise _Differentiating
            return run_pass(*args, **kwargs)

        vars(functions)["applied"], engine._run = applied, stop_or_run
        try:
            yield calls
        finally:
            vars(functions)["applied"], engine._run = apply, run_pass


def _is_inner(frame: FrameType, outer: Subject | None) -> bool:
    """Whether it is the observer's frame for a module within the outermost one."""
    module = frame.f_locals.get("self")
    return isinstance(module, Module) and outer is not None and module is not outer.target


def _is_differentiable(tensor: Tensor) -> bool:
    return tensor.dtype._differentiable


def _callers(harness: Harness) -> Iterator[tuple[Subject, bool, bool]]:
    """Each, whether its result is what it returns, and whether it is the last.

    The outermost module is the last: its gradient must be right whatever comes after it.
    """
    stack = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
    count, outer = 0, harness.subject.enclosing
    varies = _is_differentiable if harness.infers_variables else needs_gradient
    for frame in itertools.dropwhile(lambda x: x.f_code is not functions.observed.__code__, stack):
        file = frame.f_code.co_filename
        if count == _MOST_FRAMES or (file.startswith(OWN_FOLDER) and not _is_inner(frame, outer)):
            break
        if is_user_file(file):
            count += 1
            if (excerpt := excerpt_of(frame, count > 1, varies)) is not None:
                caller = Subject(excerpt.function, excerpt.args, {}, is_as_called=True)
                yield caller, excerpt.returns, excerpt.differentiates
    if outer is not None:
        yield Subject(outer.target, outer.args, outer.kwargs, is_as_called=True), True, True


class Judgement(NamedTuple):
    slopes: Slopes
    trial: Trial


def in_context(harness: Harness, position: int | None, needs_lines: bool) -> Judgement | None:
    """The first context in which it is right, or else the last in which it is wrong.

    `position` is that of the argument whose gradient is in doubt. If the program takes no gradient
    through the call, a caller is differentiated by all of its inputs.
    """
    harness.sandbox.close()
    wrong = None
    for caller, returns, is_end in _callers(harness):
        run, caller.trains_all_inputs = caller.run, harness.infers_variables
        for is_last in (False, True):
            caller.run = run
            cut = caller.run = Cut(harness.subject, caller, returns, is_last)
            found = _judged(caller, cut, position, needs_lines or not harness.is_costly)
            if found is not None and found.trial.verdict is Verdict.RIGHT:
                return found
            wrong = found if found and found.trial.verdict is Verdict.WRONG else wrong
            if not cut.has_later_calls:
                break
        if is_end or cut.differentiates:
            break
    return wrong


def is_left_out(harness: Harness, frozen: Sequence[Tensor]) -> bool:
    """Whether a caller passes these on only while they need gradients."""
    harness.sandbox.close()
    for caller, returns, is_end in _callers(harness):
        cut = Cut(harness.subject, caller, returns, is_last=False)
        with contextlib.closing(Sandbox(caller)) as sandbox, contextlib.suppress(Exception):
            sandbox.stage(Setting(), {})
            if cut.reaches(caller):
                for each in sandbox.captured:
                    each.needs_gradient &= not any(each.tensor is x for x in frozen)
                sandbox.stage(Setting(), {})
                if not cut.reaches(caller):
                    return True
        if is_end or cut.differentiates:
            break
    return False


def _judged(
    caller: Subject, cut: Cut, position: int | None, follows_lines: bool
) -> Judgement | None:
    """Nothing if it does not run, or if the suspect's inputs cannot be moved from its own."""
    with contextlib.closing(Sandbox(caller)) as sandbox, contextlib.suppress(Exception):
        harness = Harness(caller, sandbox, follows_lines)
        run = harness.run(harness.precise)
        leaves = {each for each in _behind(cut.args) if isinstance(each, Leaf)}
        is_whole = leaves <= _behind(run.leaves)
        if caller.trains_all_inputs:
            is_whole &= position is None or cut.args[position].requires_grad
        else:
            is_whole &= not harness.infers_variables
        if is_whole and harness.backward_error is None:
            slopes = Slopes(harness)
            trial = slopes.comparison.trial(harness.generic_point, range(len(slopes.point)))
            is_plain = trial.verdict is Verdict.WRONG and trial.error > _PLAIN_ERROR
            return Judgement(slopes, trial if is_plain else slopes.judge())
    return None
