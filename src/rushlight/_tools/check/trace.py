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

from rushlight import nn
from rushlight._core.primitive import Plan
from rushlight._core.stack import Handler, Interpreter, Rank
from rushlight._core.state import pop, push, state
from rushlight._core.tensor import Tensor, storage_of
from rushlight._ops import indexing, interop, sorting, statistics, subscripts, views
from rushlight._primitives.pointwise_helpers import flat
from rushlight._tools.check.findings import Location
from rushlight._tools.check.locations import OWN_FOLDER, is_user_file, location_of
from rushlight.autograd import _attributes as attributes
from rushlight.autograd._tape import history

# These are no primitives, so only the interpreter can say that they ran.
_DETACHES = {"detach": "detach()", "detach_": "detach_()", "get_data": ".data"}
_INDEXING = {each.__file__ for each in (indexing, sorting, statistics, subscripts, views)}
_LAYERS = f"{os.path.dirname(nn.__file__)}{os.sep}"
_REPEATING = "repeating by a tensor of counts"
_DETACH_FILE, _READ = attributes.__file__, interop.read.__code__


@dataclass(eq=False)
class TracedOp:
    """The making of one tensor, or one write to it."""

    index: int
    name: str
    loc: Location
    phase: str  # the subject's rule that was running: "forward", "backward", "jvp" or none
    result: Tensor
    params: tuple[Any, ...] = ()
    parents: list[TracedOp] = field(default_factory=list)
    smooth_parents: list[TracedOp] = field(default_factory=list)  # those that it has a slope by
    untracked: list[Tensor] = field(default_factory=list)  # operands that vary, without history
    depends: bool = False  # on a differentiable input or a gradient, in any way
    varies: bool = False  # with one of those, so that it ought to have a history
    detached_by: str = ""  # how its history was dropped
    is_in_layer: bool = False  # whether one of the library's own layers dropped it
    is_write: bool = False
    is_view: bool = False
    is_random: bool = False


@dataclass
class Read:
    """Values that reached Python."""

    how: str
    loc: Location
    phase: str
    origin: TracedOp
    is_wrapped: bool = False  # in the forward of another `Function`, which has rules of its own
    is_for_a_shape: bool = False  # as by a mask: the values stay inside the operator


def _is_indexing(frame: FrameType | None) -> bool:
    while frame is not None and not is_user_file(frame.f_code.co_filename):
        if frame.f_code.co_filename in _INDEXING or frame.f_locals.get("how") == _REPEATING:
            return True
        frame = frame.f_back
    return False


def _is_in_layer(frame: FrameType | None) -> bool:
    while frame is not None and not is_user_file(frame.f_code.co_filename):
        if frame.f_code.co_filename.startswith(_LAYERS):
            return True
        frame = frame.f_back
    return False


def ancestry(roots: Iterable[TracedOp | None], *, is_smooth: bool = False) -> list[TracedOp]:
    """The operations and all that they were made from, in the order in which they ran."""
    pending = [each for each in roots if each is not None]
    seen = set(pending)
    while pending:
        op = pending.pop()
        new = set(op.smooth_parents if is_smooth else op.parents) - seen
        seen |= new
        pending += new
    return sorted(seen, key=lambda op: op.index)


class Trace(Interpreter):
    rank = Rank.OBSERVER

    def __init__(
        self, on_op: Callable[[TracedOp], None] | None = None, follows_lines: bool = True
    ) -> None:
        """Without `follows_lines` it is quicker, but sees no lines, reads or detaches."""
        self._on_op, self._follows_lines = on_op, follows_lines
        self.ops: list[TracedOp] = []
        self.reads: list[Read] = []
        self.lines: dict[str, collections.Counter[Location]] = collections.defaultdict(
            collections.Counter
        )  # by phase
        self.last_return: Location | None = None
        self.after_line: list[Callable[[Location], None]] = []
        self.phase, self.is_in_inner_forward = "", False
        self._place: Location | None = None
        self._made: dict[int, TracedOp] = {}  # by the id of a tensor
        self._filled: dict[int, TracedOp] = {}  # by the id of a storage

    @property
    def locations(self) -> list[Location]:
        """The user's lines that have run."""
        return [loc for lines in self.lines.values() for loc in lines]

    def origin(self, tensor: object) -> TracedOp | None:
        if not isinstance(tensor, Tensor):
            return None
        found = self._made.get(id(tensor)), self._filled.get(id(tensor._storage_))
        return max(filter(None, found), key=lambda op: op.index, default=None)

    def add_input(self, tensor: Tensor, varies: bool) -> None:
        """Note an input, a gradient or a tangent."""
        self._keep(
            TracedOp(0, "input", location_of(None), "", tensor, depends=varies, varies=varies)
        )

    def _keep(self, op: TracedOp) -> None:
        op.index = len(self.ops)
        self.ops.append(op)
        if self._on_op is not None:
            self._on_op(op)
        self._made[id(op.result)], storage = op, storage_of(op.result)
        if not op.is_view:
            self._filled[id(storage)] = op

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        debugger = sys.gettrace()
        push(self)
        sys.settrace(self._on_call if self._follows_lines else None)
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
        op = self._new_op(plan.primitive.name, result, sys._getframe())
        op.parents, op.smooth_parents, op.untracked = parents, smooth, untracked
        op.depends = plan.primitive.name != "full_like" and any(x.depends for x in parents)
        op.varies = any(each.varies for each in smooth)
        op.is_write, op.is_view = into is not None, plan.primitive.is_view
        op.is_random, op.params = plan.primitive.is_random, plan.params
        if had_history and not state.grad_enabled and not self.is_in_inner_forward:
            op.detached_by, op.is_in_layer = "no_grad", _is_in_layer(sys._getframe())
        self._keep(op)
        return result

    def _new_op(self, name: str, result: Tensor, frame: FrameType | None) -> TracedOp:
        return TracedOp(0, name, location_of(frame), self.phase, result)

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        code = frame.f_code
        if is_user_file(code.co_filename):
            return self._on_line
        if code.co_filename.startswith(OWN_FOLDER):
            return None
        if code is _READ:
            if (origin := self.origin(frame.f_locals["tensor"])) is not None:
                read = Read(frame.f_locals["how"], location_of(frame), self.phase, origin)
                read.is_wrapped, read.is_for_a_shape = self.is_in_inner_forward, _is_indexing(frame)
                self.reads.append(read)
        elif code.co_name in _DETACHES and code.co_filename == _DETACH_FILE:
            return self._detach_watcher(frame.f_locals[code.co_varnames[0]])
        elif frame.f_back is not None and is_user_file(frame.f_back.f_code.co_filename):
            frame.f_trace_lines = False
            return self._on_library_return
        return None

    def _on_library_return(self, frame: FrameType, event: str, result: object) -> Any:
        """Record a tensor that came from no primitive, such as one of `from_numpy`."""
        if event == "return" and isinstance(result, Tensor) and self.origin(result) is None:
            self._keep(self._new_op("constant", result, frame))
        return self._on_library_return

    def _detach_watcher(self, source: Tensor) -> Any:
        origin, had_history = self.origin(source), getattr(source, "_node_", None) is not None

        def on_return(frame: FrameType, event: str, result: object) -> Any:
            if event == "return" and origin is not None and isinstance(result, Tensor):
                op = self._new_op("detach", result, frame)
                op.parents = op.smooth_parents = [origin]
                op.depends, op.varies, op.is_view = origin.depends, origin.varies, True
                if origin.varies and had_history and not self.is_in_inner_forward:
                    op.detached_by = _DETACHES[frame.f_code.co_name]
                    op.is_in_layer = _is_in_layer(frame)
                elif origin.varies:
                    op.untracked = [source]
                self._keep(op)
            return on_return

        return on_return

    def _on_line(self, frame: FrameType, event: str, argument: object) -> Any:
        if self._place is not None:
            for listener in self.after_line:
                listener(self._place)
        if event == "line":
            self._place = location_of(frame)
            self.lines[self.phase][self._place] += 1
        elif event == "return":
            self.last_return, self._place = location_of(frame), location_of(frame.f_back)
        return self._on_line
