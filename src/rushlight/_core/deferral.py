"""Where calls go while their kernels are put off. The queue itself is in `_compiler`.

A queued result has real memory from the start, and only its contents come late. So views and
autograd need no cases of their own, but whatever reads memory outside a kernel must flush first.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from rushlight._core.state import Executor, state

if TYPE_CHECKING:
    from rushlight._tensor import Tensor
    from rushlight.autograd._nodes import Node
    from rushlight.autograd._pieces import Pieces

T_co = TypeVar("T_co", covariant=True)
VARIABLE, REPORT_VARIABLE = "RUSHLIGHT_COMPILE", "RUSHLIGHT_EXPLAIN"


class Stages(Protocol):
    """A backward pass of which only some nodes need the engine."""

    needed: dict[Any, None]  # all of its nodes

    def order(self, pending: dict[Node, Any], pooled: dict[Node, Pieces]) -> Iterator[Node]:
        """The nodes for the engine. Between them, it takes gradients through the others."""


class Engine(Protocol[T_co]):
    def __call__(self, stages: Stages | None = None) -> T_co:
        """Run the pass by the derivative rules."""


class Module(Protocol):
    forward: Callable[..., object]


Replayer = Callable[[Module, tuple[object, ...], dict[str, object]], object]


class Queue(Executor, Protocol):
    def flush(self, tensor: Tensor | None = None) -> None:
        """Run what is queued, unless only this tensor is to be read and it has its values."""

    def backward(
        self, seeds: list[tuple[Node, Tensor]], releases: bool, by_the_engine: Engine[None]
    ) -> None:
        """Do a plain backward pass, from a record if there is one."""

    def grad(
        self,
        seeds: list[tuple[Node, Tensor]],
        targets: list[Node],
        options: tuple[bool, bool, bool],
        by_the_engine: Engine[dict[Node, Tensor]],
    ) -> dict[Node, Tensor]:
        """The gradients at `targets`, from a record if there is one.

        The options say whether it releases the tape, creates a graph, and must reach each target.
        """

    def end_step(self) -> None:
        """Note that a backward pass or an update is over."""

    def replayer_of(self, owner: object, transforms: tuple[int, ...]) -> Replayer | None:
        """What to call in place of a `forward`, if that may be replayed.

        The owner is a module, or the code of a function with the ids of the transforms around it.
        """

    def replays_updates(self) -> bool:
        """Whether an optimizer's update is worth compiling by now."""


# Both are for the whole process, since any thread may touch a queued tensor. `queue` is None while
# kernels run at once, as in a pause; `listener` lasts as long as deferral is asked for.
queue: Queue | None = None
listener: Queue | None = None


def flush() -> None:
    if listener is not None:
        listener.flush()


def end_step() -> None:
    if listener is not None:
        listener.end_step()


def replayer_of(owner: object, transforms: tuple[int, ...] = ()) -> Replayer | None:
    return None if queue is None else queue.replayer_of(owner, transforms)


def replays_updates() -> bool:
    """Whether an optimizer's step, or clipping, should run as a compiled function."""
    return listener is not None and state.stack.is_empty and listener.replays_updates()
