"""Repeats a small eager call of a composite operator from a record, and its derivative rules too.

    layer_norm: a dozen calls and as many nodes   ->   their kernels in a row, and one node

The kernels, and the order in which gradients are added, are those of the plain call, so no bit
changes. Where the nodes themselves are needed, as for a second derivative, they are made again.
The rules of any other small node are repeated in the same way.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar, cast

from rushlight._backends.tuning import CALLS_BEFORE_FOLDING, LONGEST_FOLDING_PAUSE, MAX_FOLDS
from rushlight._core import deferral, dtypes, marks
from rushlight._core.primitive import quiet
from rushlight._core.stack import IN_USE
from rushlight._core.state import settings, state
from rushlight._core.tensor import Tensor
from rushlight.autograd import _anomaly as anomaly
from rushlight.autograd._tape import PrimitiveNode, history

if TYPE_CHECKING:
    from rushlight._core.primitive import Primitive, Rule
    from rushlight.autograd._nodes import Gradients

__role__ = marks.Role.GO_BETWEEN

F = TypeVar("F", bound=Callable[..., object])
T = TypeVar("T")
_CONSTANTS = frozenset((int, bool, str, type(None), dtypes.dtype))


class Fold(Protocol):
    is_useful: bool  # until its nodes have been needed

    def run(self, tensors: list[Tensor]) -> object:
        """What the operator returns for these, with its history."""


def _key(values: Sequence[object], tensors: list[Tensor]) -> list[object] | None:
    """All that a call depends on, unless it has other arguments than tensors and constants."""
    key: list[object] = [state.grad_enabled, dtypes.default.floating, settings.changes]
    for value in values:
        kind = type(value)
        if isinstance(value, Tensor):
            if value._array_ is None:
                return None
            node = value._node_ if value._view_ is None else history(value)
            key += value._spec_, type(node)
            for at, earlier in enumerate(tensors):
                if earlier is value:
                    key.append(at)
            tensors.append(value)
        elif kind in _CONSTANTS:
            key += kind, value
        elif kind is float:
            key.append(value or repr(value))  # which tells -0.0 from 0.0
        elif isinstance(value, (tuple, list)) and {*map(type, value)} <= {int}:
            key += kind, tuple(value)
        else:
            return None
    return key


class History(Generic[T]):
    """What is known of the calls of one operator, or of one primitive's rules."""

    __slots__ = ("folds", "pause", "skips")

    def __init__(self) -> None:
        self.reset()
        HISTORIES.append(self)

    def reset(self) -> None:
        self.folds: dict[Hashable, T | int | None] = {}  # or a count of calls, or None for never
        self.skips = CALLS_BEFORE_FOLDING  # the calls to come that are not even looked up
        self.pause = 0  # which grows while they keep differing, or gain nothing

    def miss(self, key: Hashable, trace: Callable[..., T | None], *arguments: object) -> None:
        if isinstance(count := self.folds.get(key, 0) if key else None, int):
            if len(self.folds) >= MAX_FOLDS and not count:
                self.folds.clear()
                self.skips = self.pause = min(4 * self.pause + MAX_FOLDS, LONGEST_FOLDING_PAUSE)
            is_due = count >= CALLS_BEFORE_FOLDING
            self.folds[key] = trace(*arguments) if is_due else count + 1
        else:
            self.pause = min(self.pause + 1, LONGEST_FOLDING_PAUSE)
            self.skips = self.pause // MAX_FOLDS


HISTORIES: list[History[Any]] = []
_OF_RULES: dict[Primitive, History[Rule]] = collections.defaultdict(History)


def folded(operator: F) -> F:
    """The same operator, with its recurring calls folded."""
    own = History[Fold]()

    @functools.wraps(operator)
    def run(*args: Any, **kwargs: Any) -> object:
        if deferral.queue is not None or (IN_USE and not state.stack.is_empty):
            pass
        elif own.skips > 0 or anomaly.mode.enabled:
            own.skips -= 1
        else:
            tensors: list[Tensor] = []
            parts = _key((*args, *kwargs.values()) if kwargs else args, tensors)
            fold = own.folds.get(key := (*parts, *kwargs) if parts and tensors else None)
            if fold is not None and not isinstance(fold, int) and fold.is_useful:
                own.pause = 0
                return fold.run(tensors)
            own.miss(key, _traced, operator, args, kwargs)
        return operator(*args, **kwargs) if kwargs else operator(*args)

    return cast(F, run)


def _traced(operator: Rule, args: Sequence[object], kwargs: dict[str, object]) -> Fold | None:
    from rushlight._compiler.capture.folds import fold_of  # which loads the recorder

    return fold_of(operator, args, kwargs)


def pulled(node: PrimitiveNode, gradient: Tensor, wanted: Sequence[Any]) -> Gradients:
    """`node.apply` in plain eager execution, from a record if the same call has recurred."""
    plan, saved = node.plan, node.saved
    own = _OF_RULES[plan.primitive]
    if own.skips > 0 or saved is None or gradient._array_ is None or deferral.queue is not None:
        own.skips -= 1
        return node.apply(gradient, wanted)
    parts = [plan, node.recipe, gradient._spec_, settings.changes, *map(bool, wanted)]
    tensors = [gradient]
    for value, version in saved.values():
        if version is None and type(value) in (int, float, bool):
            parts.append(value or repr(value))
        elif (
            isinstance(value, Tensor)
            and value._array_ is not None
            and version == (value._counter_[0] if value._counter_ else 0)
        ):
            parts.append(value._spec_)
            tensors.append(value)
        else:
            return node.apply(gradient, wanted)
    row = own.folds.get(key := tuple(parts))
    if not callable(row):
        own.miss(key, _traced_rules, node, gradient, wanted)
        return node.apply(gradient, wanted)
    own.pause = 0
    gradients: Gradients = quiet().run(row, *tensors)
    return gradients


def _traced_rules(node: PrimitiveNode, gradient: Tensor, wanted: Sequence[Any]) -> Rule | None:
    from rushlight._compiler.capture.folds import row_of_rules

    return row_of_rules(node, gradient._spec_, wanted)
