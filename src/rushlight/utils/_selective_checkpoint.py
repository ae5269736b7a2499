"""Selective checkpoints: a policy picks the operators whose results are kept, and not made again.

One dispatch mode keeps them in the forward pass, and another hands them out in the recomputation.
"""

from __future__ import annotations

import collections
import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rushlight._backends.arrays import generator
from rushlight._core import pytree
from rushlight._core.devices import device
from rushlight._core.tensor import Tensor, alias, version_of
from rushlight._subclasses.aten import OpOverload
from rushlight._subclasses.handlers import TorchDispatchMode

Streams = dict[generator.Generator, generator.Snapshot]


class CheckpointPolicy(enum.Enum):
    """What becomes of an operator's result. What is preferred is always done."""

    MUST_SAVE = 0
    PREFER_SAVE = 1
    MUST_RECOMPUTE = 2
    PREFER_RECOMPUTE = 3
    MUST_CPU_OFFLOAD = 4
    PREFER_CPU_OFFLOAD = 5


@dataclass(kw_only=True)
class SelectiveCheckpointContext:
    """A policy's first argument. A policy is asked once, when the forward pass has the result."""

    is_recompute: bool
    op_output: object = None


Policy = Callable[..., CheckpointPolicy | bool]


def positions(streams: Streams) -> list[object]:
    """Equal if nothing was drawn in between."""
    return [
        (seed, bits and (bits["state"]["pos"], bits["state"]["key"].tobytes()), spare)
        for seed, bits, spare in streams.values()
    ]


class _Held(NamedTuple):
    tensor: Tensor
    version: int
    home: device


class _Kept(NamedTuple):
    leaves: list[object]
    structure: pytree.TreeSpec
    draws: tuple[Streams, Streams] | None  # before and after, if it made any


class _Pass(TorchDispatchMode):
    """Both passes know a call by its operator, and how many such calls came before it."""

    def __init__(self, kept: dict[tuple[OpOverload, int], _Kept]) -> None:
        self._kept, self._counts = kept, collections.Counter[OpOverload]()

    def _key(self, func: OpOverload) -> tuple[OpOverload, int]:
        self._counts[func] += 1
        return func, self._counts[func]


class _Keeping(_Pass):
    def __init__(self, policy: Policy) -> None:
        super().__init__({})
        self._policy = policy

    def __torch_dispatch__(
        self, func: OpOverload, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        key, before = self._key(func), generator.snapshot_defaults()
        result = func(*args, **kwargs)
        context = SelectiveCheckpointContext(is_recompute=False, op_output=result)
        choice = self._policy(context, func, *args, **kwargs)
        if isinstance(choice, bool):
            choice = CheckpointPolicy.MUST_SAVE if choice else CheckpointPolicy.PREFER_RECOMPUTE
        if not isinstance(choice, CheckpointPolicy):
            raise TypeError(f"a policy returns a CheckpointPolicy or a bool, not {choice!r}")
        if not (choice.name.endswith("RECOMPUTE") or func.is_view or func._schema.is_mutable):

            def held(x: Tensor) -> _Held:
                kept = alias(x).cpu() if choice.name.endswith("OFFLOAD") else alias(x)
                return _Held(kept, version_of(kept), x.device)

            leaves, structure = pytree.tree_flatten(result)
            after = generator.snapshot_defaults()
            self._kept[key] = _Kept(
                [held(each) if isinstance(each, Tensor) else each for each in leaves],
                structure,
                None if positions(before) == positions(after) else (before, after),
            )
        return result


class _Reusing(_Pass):
    def __init__(self, forward: _Keeping, allows_mutation: bool) -> None:
        super().__init__(forward._kept)
        self._allows_mutation = allows_mutation

    def __torch_dispatch__(
        self, func: OpOverload, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if (kept := self._kept.pop(self._key(func), None)) is None:
            return func(*args, **kwargs)
        if any(version_of(x.tensor) != x.version for x in kept.leaves if isinstance(x, _Held)):
            if self._allows_mutation:
                return func(*args, **kwargs)
            raise RuntimeError(
                f"a result of {func} that a selective checkpoint kept has been mutated; give "
                "allow_cache_entry_mutation=True to have it made again"
            )
        if kept.draws and positions(kept.draws[0]) == positions(generator.snapshot_defaults()):
            generator.restore_defaults(kept.draws[1])  # or later draws would get its numbers
        leaves = [x.tensor.to(x.home) if isinstance(x, _Held) else x for x in kept.leaves]
        return pytree.tree_unflatten(leaves, kept.structure)


def create_selective_checkpoint_contexts(
    policy_fn_or_list: Policy | list[OpOverload], allow_cache_entry_mutation: bool = False
) -> tuple[TorchDispatchMode, TorchDispatchMode]:
    """What a `context_fn` returns, for a checkpoint that keeps the results of some operators.

    Give a list such as `[ops.aten.mm.default]`, or `policy(context, operator, *args, **kwargs)`.
    """
    if isinstance(listed := policy_fn_or_list, list):
        for each in listed:
            if not isinstance(each, OpOverload):
                raise ValueError(f"list overloads such as ops.aten.mm.default, and not {each!r}")
        forward = _Keeping(lambda context, func, /, *args, **kwargs: func in listed)
    elif callable(listed):
        forward = _Keeping(listed)
    else:
        raise TypeError(
            f"a policy is a function or a list of operators, not {type(listed).__name__}"
        )
    return forward, _Reusing(forward, allow_cache_entry_mutation)
