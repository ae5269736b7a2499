"""Trades time for memory: a block's intermediates are dropped, and made again in backward."""

from __future__ import annotations

import contextlib
import contextvars
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rushlight import autograd, cuda
from rushlight._backends.arrays import generator
from rushlight._core import pytree
from rushlight._core.missing import missing_name
from rushlight._core.naming import publish
from rushlight._core.stack import Rank
from rushlight._core.state import not_replayable, state, using
from rushlight._core.tensor import Tensor, alias, version_of
from rushlight._core.warn import warn
from rushlight.amp.autocast_mode import as_now
from rushlight.autograd._nodes import require_unwritten
from rushlight.autograd._saving import saved_tensors_hooks
from rushlight.utils._selective_checkpoint import (
    CheckpointPolicy,
    SelectiveCheckpointContext,
    create_selective_checkpoint_contexts,
    positions,
)

__all__ = [
    "CheckpointError",
    "CheckpointFunction",
    "CheckpointPolicy",
    "SelectiveCheckpointContext",
    "checkpoint",
    "checkpoint_sequential",
    "create_selective_checkpoint_contexts",
    "detach_variable",
    "get_device_states",
    "noop_context_fn",
    "set_checkpoint_early_stop",
    "set_device_states",
]
publish(
    __name__,
    ["CheckpointPolicy", "SelectiveCheckpointContext", "create_selective_checkpoint_contexts"],
)


class CheckpointError(RuntimeError):
    """A block did something else when it was run again."""


Context = contextlib.AbstractContextManager[object]
_stops_early = contextvars.ContextVar[bool | None]("early stop", default=None)


@contextlib.contextmanager
def set_checkpoint_early_stop(enable: bool) -> Iterator[None]:
    """Within the block, this stands for every checkpoint's `early_stop`."""
    token = _stops_early.set(enable)
    try:
        yield
    finally:
        _stops_early.reset(token)


def noop_context_fn() -> tuple[Context, Context]:
    """The `context_fn` that does nothing in either pass."""
    return contextlib.nullcontext(), contextlib.nullcontext()


class _ForwardState:
    """What a block depends on besides its arguments: the random streams and autocast."""

    def __init__(self, keeps_random: bool) -> None:
        self._streams = generator.snapshot_defaults() if keeps_random else None
        self._autocast = as_now()

    def end_forward(self) -> None:
        """Forget the random state if the block drew nothing, so that it can be compiled."""
        if self._streams and positions(self._streams) == positions(generator.snapshot_defaults()):
            self._streams = None

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        later = self._streams and generator.snapshot_defaults()
        if self._streams:
            not_replayable("rewinds the random generators for a checkpoint")
            generator.restore_defaults(self._streams)
        try:
            # The backward pass may be batched, but the block was not.
            with using(Rank.TRANSFORM, ()), autograd.enable_grad(), self._autocast():
                yield
        finally:
            generator.restore_defaults(later or {})


class _Placeholder:
    """In place of a saved tensor. The node that holds it frees whatever fills it."""

    __slots__ = ("__weakref__", "found", "spec")

    def __init__(self, tensor: Tensor) -> None:
        self.spec = tensor._spec_
        self.found: tuple[Tensor, int] | None = None


class _StopRecomputation(BaseException):
    """Ends a recomputation once it has saved all that backward needs."""


class _Block:
    def __init__(
        self, run: Callable[[], Any], inputs: Any, keeps_random: bool, stops_early: bool
    ) -> None:
        self._stops_early = stops_early
        self._run, self.forward_state = run, _ForwardState(keeps_random)
        tensors = [each for each in pytree.tree_leaves(inputs) if isinstance(each, Tensor)]
        self._inputs = [(each, version_of(each)) for each in tensors]
        self._placeholders: list[weakref.ref[_Placeholder]] = []

    def pack(self, tensor: Tensor) -> _Placeholder:
        self._placeholders.append(weakref.ref(placeholder := _Placeholder(tensor)))
        return placeholder

    def unpack(self, placeholder: _Placeholder) -> Tensor:
        if placeholder.found is None:
            self._recompute()
        assert placeholder.found is not None
        require_unwritten("a checkpointed block", *placeholder.found)
        return placeholder.found[0]

    def _recompute(self) -> None:
        for tensor, version in self._inputs:
            require_unwritten("a checkpointed block", tensor, version)
        saved: list[tuple[Tensor, int]] = []

        def keep(tensor: Tensor) -> Tensor:
            saved.append((kept := alias(tensor), version_of(kept)))
            if self._stops_early and len(saved) == len(self._placeholders):
                raise _StopRecomputation
            return kept

        hooks = saved_tensors_hooks(keep, lambda tensor: tensor)
        with contextlib.suppress(_StopRecomputation), self.forward_state.restored(), hooks:
            self._run()
        placeholders = [
            (placeholder, at)
            for at, each in enumerate(self._placeholders)
            if (placeholder := each()) is not None
        ]
        if any(
            at >= len(saved) or not saved[at][0]._spec_.is_alike(placeholder.spec)
            for placeholder, at in placeholders
        ):
            raise CheckpointError(
                "a checkpointed block saved other tensors when it was run again; it must not "
                "depend on state that changes between forward and backward"
            )
        for placeholder, at in placeholders:
            placeholder.found = saved[at]


def detach_variable(inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """Each tensor as a new leaf that requires grad if it did."""
    if not isinstance(inputs, tuple):
        raise RuntimeError(f"detach_variable takes a tuple, not {type(inputs).__name__}")
    return tuple(
        x.detach().requires_grad_(x.requires_grad) if isinstance(x, Tensor) else x for x in inputs
    )


def get_device_states(*args: Any) -> tuple[list[int], list[Tensor]]:
    """The GPU of each tensor that is on one, and the state of its generator."""
    tensors = (each for each in pytree.tree_leaves(args) if isinstance(each, Tensor))
    indices = [each.get_device() for each in tensors if each.is_cuda]
    return indices, list(map(cuda.get_rng_state, indices))


def set_device_states(devices: Sequence[int], states: Sequence[Tensor]) -> None:
    """Put back what `get_device_states` gave."""
    for index, stream in zip(devices, states, strict=True):
        cuda.set_rng_state(stream, index)


class CheckpointFunction(autograd.Function):
    """The re-entrant form, whose backward runs the block and a backward pass of its own."""

    @staticmethod
    def forward(ctx: Any, run_function: Any, preserve_rng_state: bool, *args: Any) -> Any:
        ctx.function, ctx.forward_state = run_function, _ForwardState(preserve_rng_state)
        ctx.others = [None if isinstance(each, Tensor) else each for each in args]
        ctx.save_for_backward(*(each if isinstance(each, Tensor) else None for each in args))
        result = run_function(*args)
        ctx.forward_state.end_forward()
        return result

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        if not autograd._is_checkpoint_valid() or state.grad_enabled:
            raise RuntimeError(
                "a checkpoint with use_reentrant=True works only in a plain backward(), without "
                "inputs= or create_graph; give use_reentrant=False"
            )
        pairs = zip(ctx.saved_tensors, ctx.others, strict=True)
        args = detach_variable(tuple(other if x is None else x for x, other in pairs))
        with ctx.forward_state.restored():
            result = ctx.function(*args)
        results = zip(result if isinstance(result, tuple) else (result,), gradients, strict=True)
        seeds = [(y, g) for y, g in results if isinstance(y, Tensor) and y.requires_grad]
        if not seeds:
            raise RuntimeError("no result of the checkpointed block requires grad")
        autograd.backward([y for y, _ in seeds], [g for _, g in seeds])
        return None, None, *(each.grad if isinstance(each, Tensor) else None for each in args)


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    context_fn: Callable[[], tuple[Context, Context]] | None = noop_context_fn,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, keeping only the arguments for backward, which runs it again.

    It draws the same random numbers then, unless `preserve_rng_state=False`. Give
    `use_reentrant=False` for `autograd.grad` and higher orders. Inside a `func` transform the
    function is simply called. `context_fn` gives a context manager for each of the two runs.
    """
    keeps_random = kwargs.pop("preserve_rng_state", True)
    if debug:
        raise NotImplementedError("checkpoint's debug is not implemented")
    if use_reentrant is not False and context_fn not in (None, noop_context_fn):
        raise ValueError("a checkpoint with a context_fn needs use_reentrant=False")
    if determinism_check not in ("default", "none"):
        raise ValueError(f"determinism_check is 'default' or 'none', not {determinism_check!r}")
    if not state.grad_enabled:
        return function(*args, **kwargs)
    first, second = (context_fn or noop_context_fn)()

    def run(context: Context) -> Any:
        with context:
            return function(*args, **kwargs)

    if state.stack.levels:
        return run(first)
    if use_reentrant is None:
        warn("checkpoint was not given use_reentrant, and takes it as True; False can do more")
    if use_reentrant is None or use_reentrant:
        if kwargs:
            raise ValueError(f"keyword arguments {sorted(kwargs)} need use_reentrant=False")
        if not any(isinstance(each, Tensor) and each.requires_grad for each in args):
            warn("no argument of this checkpoint requires grad, so its block gets no gradients")
        return CheckpointFunction.apply(function, keeps_random, *args)
    stops_early = early_stop if (forced := _stops_early.get()) is None else forced
    block = _Block(lambda: run(second), (args, kwargs), keeps_random, stops_early)
    with saved_tensors_hooks(block.pack, block.unpack):
        result = run(first)
    block.forward_state.end_forward()
    return result


def checkpoint_sequential(
    functions: Any, segments: int, input: Any, use_reentrant: bool | None = None, **kwargs: Any
) -> Any:
    """Apply functions in turn, in `segments` stretches. All but the last are checkpoints."""
    keeps_random, steps = kwargs.pop("preserve_rng_state", True), list(functions)
    if kwargs:
        raise ValueError(f"checkpoint_sequential takes no {sorted(kwargs)}")
    if not 1 <= segments <= len(steps):
        raise ValueError(f"{len(steps)} functions cannot make {segments} segments")
    length = len(steps) // segments

    def run(value: Any, start: int, stop: int | None) -> Any:
        for step in steps[start:stop]:
            value = step(value)
        return value

    last = length * (segments - 1)
    for start in range(0, last, length):
        options = {"use_reentrant": use_reentrant, "preserve_rng_state": keeps_random}
        input = checkpoint(run, input, start, start + length, **options)
    return run(input, last, None)


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
