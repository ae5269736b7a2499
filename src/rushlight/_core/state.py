"""What each thread keeps for itself: its stack of interpreters, the grad mode and the device."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from rushlight._core.devices import CPU, device
from rushlight._core.stack import EMPTY, Interpreter

if TYPE_CHECKING:
    from rushlight._core.primitive import Operand, Plan, Rule
    from rushlight._core.tensor import Array
    from rushlight._tensor import Tensor
    from rushlight.autograd._nodes import Node
    from rushlight.autograd._tangents import Tangents


class Executor(Protocol):
    """What stands in for the kernels at the bottom of a stack: a recorder or the queue."""

    def compute(self, plan: Plan, operands: Sequence[Operand]) -> Tensor:
        """The result of a primitive, perhaps without its values yet."""

    def write(self, plan: Plan, operands: Sequence[Operand], target: Tensor, writer: Rule) -> None:
        """Have `writer` put a primitive's result into `target`, now or later."""


class Recorder(Executor, Protocol):
    """What the compiler is told while it records a call."""

    def live_number(self, table: dict[str, Any], key: str, position: int | None) -> Tensor:
        """A 0-dim tensor that a replay refills from `table[key]`."""

    def backward(
        self, nodes: Collection[Node], targets: Collection[Node] | None, accumulates: bool
    ) -> None:
        """Note the part of the tape that a backward pass is about to use."""

    def depends_on_offset(self, tensor: Tensor) -> None:
        """Note that the call has read where a tensor starts in its storage."""

    def branch(self, tensor: Tensor, read: Callable[[], bool]) -> bool:
        """The truth of a tensor, which `read` gives, and which a replay must find the same."""

    def size(self, tensor: Tensor, read: Callable[[], int]) -> int:
        """The value of a 0-dim int64 tensor, which `read` gives, for use as a size."""

    def indexes_as_view(self, source: Tensor, dim: int) -> bool:
        """Whether `source[k]`, for a 0-dim `k`, is to read `k` and be a true view."""

    def refuse(self, reason: str) -> None:
        """Note that the call did something that a replay could not repeat."""


class Pass(NamedTuple):
    """A backward pass that is under way."""

    nodes: Collection[Node]
    notes: dict[object, Any]  # that hooks keep until it ends


class ThreadState(threading.local):
    def __init__(self) -> None:
        self.stack = EMPTY
        self.grad_enabled = True
        self.inference = False
        self.default_device = CPU
        self.outer_devices: tuple[device, ...] = ()  # those that `with device` blocks replaced
        self.cuda_index = 0  # what a bare "cuda" means
        self.fills_every_grad = True  # false inside `grad` and `backward(inputs=...)`
        self.after_backward: dict[Callable[[], object], None] | None = None  # in a pass
        self.running: Pass | None = None  # the innermost backward pass
        self.pulls_back = False  # whether this is a transform's backward, after its level closed
        # The receipts of a replay that then failed. The next attempt must not communicate again.
        self.received: list[Callable[[], Array]] = []
        self.records_plainly = False  # whether the recorder is to see what plain eager code does
        self.skips_dual = False  # beneath autograd
        self.skips_function_modes = self.skips_function_subclasses = False
        self.skips_dispatch = False  # inside `no_dispatch`

    @property
    def dual(self) -> Tangents | None:
        return None if self.skips_dual else dual_level


state = ThreadState()
_reset = ThreadState.__init__  # bound early, since a dry run replaces it to catch new threads
# The outermost level of `forward_ad` is the whole process's, as its tangents are.
dual_level: Tangents | None = None
_dual_lock = threading.RLock()


def swap_dual_level(old: Tangents | None, new: Tangents | None) -> bool:
    """Open or close it for every thread. False if `old` is not the open one."""
    global dual_level
    with _dual_lock:
        if dual_level is not old:
            return False
        dual_level = new
        EMPTY.set_empty(new is None)
        return True


def push(interpreter: Interpreter) -> None:
    """Open an interpreter in this thread."""
    state.stack = state.stack.pushed(interpreter)


def pop(rank: int) -> None:
    """Close the innermost interpreter of a rank. Those of other ranks may outlast it."""
    state.stack = state.stack.popped(rank)


class using:
    """Runs a block with other interpreters in one rank; by default, all but the innermost."""

    __slots__ = ("_inner", "_interpreters", "_outer", "_rank")

    def __init__(self, rank: int, interpreters: tuple[Interpreter, ...] | None = None) -> None:
        self._rank, self._interpreters = rank, interpreters

    def __enter__(self) -> None:
        outer = self._outer = state.stack
        state.stack = self._inner = (
            outer.popped(self._rank)
            if self._interpreters is None
            else outer.replaced(self._rank, self._interpreters)
        )

    def __exit__(self, *exception: object) -> None:
        if state.stack is self._inner:
            state.stack = self._outer
        else:  # the block has opened or closed something else for good
            state.stack = state.stack.replaced(self._rank, self._outer.by_rank[self._rank])


@contextlib.contextmanager
def clean_state() -> Iterator[None]:
    """Runs a block as a new thread would, whatever is open in this one."""
    saved = vars(state).copy()
    _reset(state)
    try:
        yield
    finally:
        vars(state).update(saved)


def runs_plainly() -> bool:
    """Whether calls go straight to the kernels or the queue, or are recorded as if they did."""
    return state.stack.is_empty or (state.records_plainly and state.stack.only_executes)


def not_replayable(reason: str) -> None:
    """Tell the recorder, if any, that this call cannot be replayed. `reason` follows "it".

    Call this wherever a value reaches Python or global state changes.
    """
    if state.stack.recorder is not None:
        state.stack.recorder.refuse(reason)


def offset_of(tensor: Tensor) -> int:
    """Where a tensor starts, in elements. A replay lets that vary unless it is read here."""
    if state.stack.recorder is not None:
        state.stack.recorder.depends_on_offset(tensor)
    return tensor._offset_ // tensor._spec_.dtype.itemsize


def live_number(table: dict[str, Any], key: str, position: int | None = None) -> Any:
    """Read a setting that may change between the replays of a compiled step, such as `lr`.

    The result is the number itself or, while the step is recorded, a 0-dim float64 tensor. Only
    its being zero is guarded, so the caller may branch on `table[key] != 0` and on nothing else.
    """
    value = table[key] if position is None else table[key][position]
    if state.stack.recorder is None or not isinstance(value, (int, float)):
        return value
    return state.stack.recorder.live_number(table, key, position)


class settings:
    """Counts changes to the library's global settings, which no guard can reach by name."""

    changes = 0


def note_a_new_setting() -> None:
    """Count a change of a global setting, after which older recordings are not replayed."""
    not_replayable("changes a global setting")
    settings.changes += 1
