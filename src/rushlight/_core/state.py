"""The modes that each thread keeps for itself."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from rushlight._core.devices import CPU, device

if TYPE_CHECKING:
    from rushlight._core.kinds import Level, Valueless
    from rushlight._core.primitive import Plan, Rule
    from rushlight._tensor import Tensor
    from rushlight.autograd.graph import Node


class Recorder(Protocol):
    """What the compiler is told while it watches a call."""

    def compute(self, plan: Plan, operands: Sequence[Any]) -> Tensor:
        """Run a primitive, note it and return its result."""

    def write(self, plan: Plan, operands: Sequence[Any], target: Tensor, writer: Rule) -> None:
        """Have `writer` put a primitive's result into `target`, and note that."""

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

    def picks_a_view(self, source: Tensor, dim: int) -> bool:
        """Whether `source[k]`, for a 0-dim `k`, is to read `k` and be a true view."""

    def refuse(self, reason: str) -> None:
        """Note that the call did something that a replay could not repeat."""


class Autocast(Protocol):
    """What makes a public call while autocast is on, once no `__torch_function__` is left."""

    def __call__(
        self, name: str, operator: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        """Call the operator in the precision that its public name calls for."""


class _dual:
    """The outermost level of `forward_ad` is the whole process's, as its tangents are."""

    level: Any = None
    watchers = 0  # that it adds to each thread's
    lock = threading.RLock()


class _Fields:
    """One thread's fields, where others can reach them."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self.fields = fields
        _threads.add(weakref.ref(self, _threads.discard))


_threads: set[weakref.ref[_Fields]] = set()


class ThreadState(threading.local):
    def __init__(self) -> None:
        self._fields = vars(self).get("_fields") or _Fields(vars(self))
        self.grad_enabled = True
        self.inference = False
        self.default_device = CPU
        self.outer_devices: tuple[device, ...] = ()  # those that `with device` blocks replaced
        self.cuda_index = 0  # what a bare "cuda" means
        self.fills_every_grad = True  # false inside `grad` and `backward(inputs=...)`
        self.after_backward: dict[Any, None] | None = None  # to call, while `backward` runs
        self.pulls_back = False  # whether this is a transform's backward, after its level closed
        # What collectives gave to a replay that then failed. The next attempt must not ask again.
        self.received: list[Any] = []
        # Whoever sets one of the fields below counts itself here, which closes the short cuts.
        self.watchers = self.dual_watchers = _dual.watchers
        self.levels: tuple[Level, ...] = ()  # open transforms, the innermost last
        self.skips_dual = False  # beneath autograd
        self.modes: tuple[Any, ...] = ()  # dispatch modes, the innermost last
        self.saving: tuple[Any, ...] = ()  # hooks for saved tensors, the innermost last
        self.profiler: Any = None
        self.fake_kind: Valueless | None = None
        self.recorder: Recorder | None = None
        self.function_modes: tuple[Any, ...] = ()  # the innermost last
        self.autocast: Autocast | None = None
        self.skips_function_modes = self.skips_function_subclasses = False
        self.skips_dispatch = False  # inside `no_dispatch`

    @property
    def dual(self) -> Any:
        return None if self.skips_dual else _dual.level


state = ThreadState()


def swap_dual_level(old: object, new: object) -> bool:
    """Open or close it for every thread. False if `old` is not the open one."""
    with _dual.lock:
        if _dual.level is not old:
            return False
        _dual.level, _dual.watchers = new, 0 if new is None else 2  # 1 would mean a fake mode
        for thread in filter(None, [reference() for reference in list(_threads)]):
            _count_dual_level(thread.fields)
        return True


def _count_dual_level(fields: dict[str, Any]) -> None:
    if "dual_watchers" in fields:
        fields["watchers"] += _dual.watchers - fields["dual_watchers"]
        fields["dual_watchers"] = _dual.watchers


def restore_state(saved: dict[str, Any]) -> None:
    """Put back a copy of `vars(state)`."""
    vars(state).update(saved)
    _count_dual_level(vars(state))


@contextlib.contextmanager
def clean_state() -> Iterator[None]:
    """Runs a block as a new thread would, whatever is open in this one."""
    saved = vars(state).copy()
    ThreadState.__init__(state)
    try:
        yield
    finally:
        restore_state(saved)


def not_replayable(reason: str) -> None:
    """Call this wherever a value reaches Python or global state changes. `reason` follows "it"."""
    if state.recorder is not None:
        state.recorder.refuse(reason)


def offset_of(tensor: Tensor) -> int:
    """Where a tensor starts, in elements. A replay lets that vary unless it is read here."""
    if state.recorder is not None:
        state.recorder.depends_on_offset(tensor)
    return tensor._offset_ // tensor._spec_.dtype.itemsize


def live_number(table: dict[str, Any], key: str, position: int | None = None) -> Any:
    """Read a setting that may change between the replays of a compiled step, such as `lr`.

    The result is the number itself or, while the step is recorded, a 0-dim float64 tensor. Only
    its being zero is guarded, so the caller may branch on `table[key] != 0` and on nothing else.
    """
    value = table[key] if position is None else table[key][position]
    if state.recorder is None or not isinstance(value, (int, float)):
        return value
    return state.recorder.live_number(table, key, position)


class settings:
    """Counts changes to the library's global settings, which no guard can reach by name."""

    changes = 0


def note_a_new_setting() -> None:
    """Recordings from before this are not replayed."""
    not_replayable("changes a global setting")
    settings.changes += 1
