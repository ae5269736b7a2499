"""Runs an operator so that it takes the memory of PyTorch's kernel, and not of its own parts.

The operator runs as ever, uncounted, on shadows of its operands. So its errors, values, FLOPs and
derivatives stay, and its tape keeps nothing alive that counts. One node stands for that tape, and
saves and allocates what the operator's `Footprint` says.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rushlight._core import marks, pytree
from rushlight._core.dispatch import call
from rushlight._core.spec import Spec
from rushlight._core.stack import Rank, Stack
from rushlight._core.state import state, using
from rushlight._core.tensor import Tensor, alias, storage_of, version_of
from rushlight._primitives.copies import convert
from rushlight._subclasses import overriding
from rushlight._tools.plan.footprints import CAST_INSIDE, FOOTPRINTS, Footprint, tensors_in
from rushlight._tools.plan.patching import patch
from rushlight._tools.plan.tensors import PlanKind
from rushlight.autograd._engine import gradients_at
from rushlight.autograd._function_levels import applied
from rushlight.autograd._nodes import Gradients, Node
from rushlight.autograd._tape import history
from rushlight.autograd.function import Function
from rushlight.autograd.grad_mode import set_grad_enabled
from rushlight.backends.cuda import sdp_kernel
from rushlight.nn import attention
from rushlight.nn.functional import _attention
from rushlight.nn.modules import rnn
from rushlight.utils.checkpoint import _StopRecomputation

__calls__ = marks.Calls.INTERNAL

Operator = Callable[..., Any]
# A footprint may raise these. The operator then says what is wrong.
_BAD_ARGUMENTS = AttributeError, IndexError, RuntimeError, TypeError


class _Entrance(Node):
    """A shadow's history. The kernel's own pass ends here, and a second derivative goes on."""

    def apply(self, gradient: Tensor, wanted: Sequence[Any]) -> Gradients:
        return (gradient,)


def _shadow(kind: PlanKind, tensor: Tensor) -> Tensor:
    shadow = kind.with_own_storage(tensor)
    if (node := history(tensor)) is not None:
        shadow._node_ = _Entrance((node,), tensor._spec_)
    return shadow


def _replaced(tree: Any, tensors: Sequence[Tensor]) -> Any:
    rest = iter(tensors)
    return pytree.tree_map(lambda x: next(rest) if isinstance(x, Tensor) else x, tree)


def _unversioned(tensor: Tensor) -> Tensor:
    """An alias that only holds the memory, so that a later write is no error."""
    result = alias(tensor)
    result._counter_ = [0]
    return result


def _counted(gradient: Tensor, spec: Spec) -> Tensor:
    """A copy that counts, unless it is a broadcast, as the gradient of a sum is in PyTorch too."""
    is_broadcast = gradient._spec_.span < spec.numel * spec.dtype.itemsize
    return gradient if is_broadcast else call(convert, gradient, spec.like())


class _Unchanged(Exception):
    """The operator has returned its input as it was, as dropout does outside training."""


@dataclasses.dataclass
class _Call:
    kind: PlanKind
    footprint: Footprint
    run: Callable[[Sequence[Tensor]], Any]
    is_taped: bool
    returned: Any = None


class Kernel(Function):
    @staticmethod
    def forward(ctx: Any, made: _Call, *operands: Tensor) -> tuple[Tensor, ...]:
        kind, footprint, first = made.kind, made.footprint, operands[0]
        with kind.uncounted(), using(Rank.SAVED_TENSORS, ()), set_grad_enabled(made.is_taped):
            shadows = [_shadow(kind, each) for each in operands]
            ctx.entrances = [each._node_ for each in shadows]
            made.returned = made.run(shadows)
        inner = tensors_in(made.returned)
        for operand, shadow in zip(operands, shadows, strict=True):
            if version_of(shadow) and shadow._array_ is None:
                kind.make_fake(operand)
        kept = list(footprint.kept)
        if inner[0] is not shadows[0]:
            results = [call(convert, x, footprint.layout or x._spec_.like()) for x in inner]
        elif version_of(shadows[0]):
            ctx.mark_dirty(*(results := [first]))
            kept = [x.clone() if x is first and made.is_taped else x for x in kept]
        else:
            raise _Unchanged
        kept += results[: footprint.keeps_result]
        if made.is_taped and (
            size := footprint.saved + footprint.saved_per_result * results[0].numel()
        ):
            kept.append(kind.buffer(first._spec_, size))
        ctx.save_for_backward(*map(_unversioned, kept))
        more = footprint.workspace_per_result * results[0].numel()
        pairs = zip(footprint.temporaries, footprint.workspaces, strict=True)
        now, ctx.scratch = ((first._spec_, size, workspace + more) for size, workspace in pairs)
        kind.use_scratch(*now)
        ctx.kind, ctx.roots = kind, list(map(history, inner))
        ctx.set_materialize_grads(False)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> list[Tensor | None]:
        saved = ctx.saved_tensors  # which a checkpoint computes again
        pairs = zip(ctx.roots, gradients, strict=True)
        seeds = [(root, each) for root, each in pairs if root is not None and each is not None]
        assert state.running is not None
        wanted = [x for x in ctx.entrances if x is not None and x.edges[0] in state.running.nodes]
        with ctx.kind.uncounted():
            found = gradients_at(wanted, seeds, retain_graph=True)
        results = [_counted(found[x], x.spec) if x in found else None for x in ctx.entrances]
        ctx.kind.use_scratch(*ctx.scratch)
        del saved
        return [None, *results]


def _run(kind: PlanKind, name: str, operator: Operator, /, *args: Any, **kwargs: Any) -> Any:
    operands = tensors_in((args, kwargs))
    is_plain = not state.stack.levels and state.dual is None and all(map(kind.is_plain, operands))
    is_floating = bool(operands) and operands[0]._spec_.dtype.is_floating_point
    if not (is_floating and is_plain and kind.is_counting) or kwargs.get("out") is not None:
        return operator(*args, **kwargs)
    try:
        footprint = FOOTPRINTS[name](*args, **kwargs)
    except _BAD_ARGUMENTS:
        footprint = None
    if footprint is None:
        return operator(*args, **kwargs)

    def run(shadows: Sequence[Tensor]) -> Any:
        own_args, own_kwargs = _replaced((args, kwargs), shadows)
        return operator(*own_args, **own_kwargs)

    made = _Call(kind, footprint, run, state.grad_enabled and any(map(history, operands)))
    flops = kind.flops
    try:
        results = applied(Kernel, (made, *operands), {})
    except _Unchanged:
        return operands[0]
    except _StopRecomputation:
        if not footprint.keeps_result:  # PyTorch saves before the kernel, and stops there
            kind.flops = flops
        raise
    return _replaced(made.returned, results)


def _projected_once(kind: PlanKind, call_as: Operator, sequences: Sequence[Any]) -> list[Any]:
    """PyTorch projects a query, key and value that are the same together, from one copy."""
    ready: dict[object, Tensor] = {}

    def once(x: Tensor) -> Tensor:
        if (key := (storage_of(x), x._spec_, x._offset_, x.requires_grad)) not in ready:
            ready[key] = call_as("linear", lambda x: x.contiguous(), (x,), {})
        return ready[key]

    return [once(x) if isinstance(x, Tensor) and kind.is_plain(x) else x for x in sequences]


@contextlib.contextmanager
def _with_backends(
    sdpa_kernel: Operator, backends: Any, *args: Any, **kwargs: Any
) -> Iterator[None]:
    """The choice changes no result, but the footprint of attention depends on it."""
    with sdpa_kernel(backends, *args, **kwargs):
        names = [each.name for each in (backends if isinstance(backends, list) else [backends])]
        kernels = "FLASH_ATTENTION", "MATH", "EFFICIENT_ATTENTION", "CUDNN_ATTENTION"
        with sdp_kernel(*(each in names for each in kernels)):
            yield


def count_as_kernels(kind: PlanKind) -> None:
    """From now on, the operators that have a footprint take that."""

    def as_kernel(name: str, operator: Operator) -> Operator:
        if name not in FOOTPRINTS:
            return operator
        return functools.wraps(operator)(functools.partial(_run, kind, name, operator))

    def see_public_calls(init: Operator, stack: Stack, by_rank: object) -> None:
        init(stack, by_rank)
        stack.sees_public_calls = True

    def call_with(
        wrap: Operator, call_as: Operator, name: str, operator: Operator, args: Any, kwargs: Any
    ) -> Any:
        if name == "multi_head_attention_forward":
            args = (*_projected_once(kind, call_as, args[:3]), *args[3:])
        if name not in CAST_INSIDE:
            return call_as(name, wrap(name, operator), args, kwargs)
        with_casts = lambda *own_args, **own_kwargs: call_as(name, operator, own_args, own_kwargs)
        return _run(kind, name, with_casts, *args, **kwargs)

    patch(Stack, "__init__")(see_public_calls)
    patch(overriding, "call_as")(functools.partial(call_with, functools.cache(as_kernel)))
    patch(rnn, "call_as")(functools.partial(call_with, as_kernel))  # a cache would keep modules
    patch(attention, "sdpa_kernel")(_with_backends)
    # `MultiheadAttention` is made of other operators in PyTorch too.
    _attention.__calls__ = marks.Calls.PAST_OVERRIDES  # type: ignore[attr-defined]
    marks._calls_in.cache_clear()
    for name in ("scaled_dot_product_attention", "dropout", "linear"):
        setattr(_attention, name, as_kernel(name, getattr(_attention, name)))
