"""Where each tensor of a run came from: the user's line, and the tensors that it was made of."""

from __future__ import annotations

import collections
import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from rushlight._core.primitive import Plan
from rushlight._core.stack import Handler, Interpreter, Rank
from rushlight._core.state import pop, push, state
from rushlight._core.tensor import Tensor, storage_of
from rushlight._ops import indexing, interop, sorting, statistics, subscripts, views
from rushlight._primitives.slopes import flat
from rushlight._tools.check.findings import Place
from rushlight._tools.check.places import is_users, place_of
from rushlight.autograd import _attributes as attributes
from rushlight.autograd import _engine as engine
from rushlight.autograd._tape import history

# These are no primitives, so only the interpreter can say that they ran. Each is found by name,
# since `__torch_function__` swaps the code of public functions.
_CUTS = {"detach": "detach()", "detach_": "detach_()", "get_data": ".data"}
_OWN_FOLDER = os.path.dirname(__file__)
_INDEXING = {each.__file__ for each in (indexing, sorting, statistics, subscripts, views)}
_REPEATING = "repeating by a tensor of counts"
_CUT_FILE, _READ, _PASS = attributes.__file__, interop.read.__code__, engine._run.__code__


@dataclass(eq=False)
class Step:
    """The making of one tensor, or one write to it."""

    index: int
    name: str
    place: Place
    phase: str  # the subject's rule that was running: "forward", "backward", "jvp" or none
    result: Tensor
    parents: list[Step] = field(default_factory=list)
    smooth_parents: list[Step] = field(default_factory=list)  # those that it has a slope by
    untracked: list[Tensor] = field(default_factory=list)  # operands that vary, without history
    depends: bool = False  # on a differentiable input or a gradient, in any way
    varies: bool = False  # with one of those, so that it ought to have a history
    cut: str = ""  # how its history was dropped
    is_write: bool = False
    is_view: bool = False
    is_random: bool = False


@dataclass
class Read:
    """Values that reached Python."""

    how: str
    place: Place
    phase: str
    origin: Step
    is_wrapped: bool = False  # in the forward of another `Function`, which has rules of its own
    is_for_a_shape: bool = False  # as by a mask: the values stay inside the operator


def _is_indexing(frame: FrameType | None) -> bool:
    while frame is not None and not is_users(frame.f_code.co_filename):
        if frame.f_code.co_filename in _INDEXING or frame.f_locals.get("how") == _REPEATING:
            return True
        frame = frame.f_back
    return False


def ancestry(roots: Iterable[Step | None], *, is_smooth: bool = False) -> list[Step]:
    """The steps and all that they were made from, in the order in which they ran."""
    pending = [each for each in roots if each is not None]
    seen = set(pending)
    while pending:
        step = pending.pop()
        new = set(step.smooth_parents if is_smooth else step.parents) - seen
        seen |= new
        pending += new
    return sorted(seen, key=lambda step: step.index)


class Trace(Interpreter):
    rank = Rank.OBSERVER

    def __init__(self, on_step: Callable[[Step], None] | None = None) -> None:
        self._on_step = on_step
        self.steps: list[Step] = []
        self.reads: list[Read] = []
        self.lines: dict[str, collections.Counter[Place]] = collections.defaultdict(
            collections.Counter
        )  # by phase
        self.inner_passes = collections.Counter[Place]()  # those that the subject's backward ran
        self.last_return: Place | None = None
        self.after_line: list[Callable[[Place], None]] = []
        self.phase, self.is_in_inner_forward = "", False
        self._place: Place | None = None
        self._made: dict[int, Step] = {}  # by the id of a tensor
        self._filled: dict[int, Step] = {}  # by the id of a storage

    @property
    def places(self) -> list[Place]:
        """The user's lines that have run."""
        return [place for lines in self.lines.values() for place in lines]

    def origin(self, tensor: Any) -> Step | None:
        if not isinstance(tensor, Tensor):
            return None
        found = self._made.get(id(tensor)), self._filled.get(id(tensor._storage_))
        return max(filter(None, found), key=lambda step: step.index, default=None)

    def admit(self, tensor: Tensor, varies: bool) -> None:
        """Note an input, a gradient or a tangent."""
        self._keep(Step(0, "input", place_of(None), "", tensor, depends=varies, varies=varies))

    def _keep(self, step: Step) -> None:
        step.index = len(self.steps)
        self.steps.append(step)
        if self._on_step is not None:
            self._on_step(step)
        self._made[id(step.result)], storage = step, storage_of(step.result)
        if not step.is_view:
            self._filled[id(storage)] = step

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        debugger = sys.gettrace()
        push(self)
        sys.settrace(self._on_call)
        try:
            yield
        finally:
            sys.settrace(debugger)
            pop(self.rank)

    def process(
        self, below: Handler, plan: Plan, operands: Sequence[Any], into: Tensor | None
    ) -> Tensor:
        parents, smooth, untracked, had_history = [], [], [], False
        for position, operand in enumerate(operands):
            if not isinstance(operand, Tensor) or (origin := self.origin(operand)) is None:
                continue
            parents.append(origin)
            has_slope = plan.primitive.rule_for(position) not in (None, flat) or operand is into
            if has_slope and plan.spec.dtype._differentiable and operand.dtype._differentiable:
                smooth.append(origin)
                had_history |= origin.varies and operand._node_ is not None
                if origin.varies and history(operand) is None:
                    untracked.append(operand)
        result = below(plan, operands, into)
        step = self._step(plan.primitive.name, result, sys._getframe())
        step.parents, step.smooth_parents, step.untracked = parents, smooth, untracked
        step.depends = plan.primitive.name != "full_like" and any(x.depends for x in parents)
        step.varies = any(each.varies for each in smooth)
        step.is_write, step.is_view = into is not None, plan.primitive.is_view
        step.is_random = plan.primitive.is_random
        if had_history and not state.grad_enabled and not self.is_in_inner_forward:
            step.cut = "no_grad"
        self._keep(step)
        return result

    def _step(self, name: str, result: Tensor, frame: FrameType | None) -> Step:
        return Step(0, name, place_of(frame), self.phase, result)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        code = frame.f_code
        if is_users(code.co_filename):
            return self._on_line
        if code.co_filename.startswith(_OWN_FOLDER):
            return None
        if code is _READ:
            if (origin := self.origin(frame.f_locals["tensor"])) is not None:
                read = Read(frame.f_locals["how"], place_of(frame), self.phase, origin)
                read.is_wrapped, read.is_for_a_shape = self.is_in_inner_forward, _is_indexing(frame)
                self.reads.append(read)
        elif code is _PASS and self.phase == "backward":
            self.inner_passes[place_of(frame)] += 1
        elif code.co_name in _CUTS and code.co_filename == _CUT_FILE:
            return self._cut_watcher(frame.f_locals[code.co_varnames[0]])
        elif frame.f_back is not None and is_users(frame.f_back.f_code.co_filename):
            frame.f_trace_lines = False
            return self._on_library_return
        return None

    def _on_library_return(self, frame: FrameType, event: str, result: Any) -> Any:
        """Some tensors come from no primitive, such as those of `from_numpy`."""
        if event == "return" and isinstance(result, Tensor) and self.origin(result) is None:
            self._keep(self._step("constant", result, frame))
        return self._on_library_return

    def _cut_watcher(self, source: Tensor) -> Any:
        origin, had_history = self.origin(source), getattr(source, "_node_", None) is not None

        def on_return(frame: FrameType, event: str, result: Any) -> Any:
            if event == "return" and origin is not None and isinstance(result, Tensor):
                step = self._step("detach", result, frame)
                step.parents = step.smooth_parents = [origin]
                step.depends, step.varies, step.is_view = origin.depends, origin.varies, True
                if origin.varies and had_history and not self.is_in_inner_forward:
                    step.cut = _CUTS[frame.f_code.co_name]
                elif origin.varies:
                    step.untracked = [source]
                self._keep(step)
            return on_return

        return on_return

    def _on_line(self, frame: FrameType, event: str, argument: Any) -> Any:
        if self._place is not None:
            for listener in self.after_line:
                listener(self._place)
        if event == "line":
            self._place = place_of(frame)
            self.lines[self.phase][self._place] += 1
        elif event == "return":
            self.last_return, self._place = place_of(frame), place_of(frame.f_back)
        return self._on_line
