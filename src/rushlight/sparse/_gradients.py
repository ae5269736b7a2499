"""Autograd's attributes on a sparse tensor, and the lookups whose gradient is sparse.

A sparse leaf is one whose values are a leaf. Its gradient has its own positions, until one reaches
its unstored elements too, and is dense from then on.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core.kinds import Level, kind_of, unwrap_closed
from rushlight._core.state import not_replayable, state
from rushlight._ops._support import with_a_dim
from rushlight._ops.manipulation import stack
from rushlight._tensor import Tensor
from rushlight.autograd import _engine as engine
from rushlight.autograd._function_levels import _has_a_tangent, _requires_grad_at_any_level
from rushlight.autograd._nodes import Gradients, Leaf, Node
from rushlight.autograd._tape import history
from rushlight.autograd.function import Function
from rushlight.autograd.grad_mode import enable_grad
from rushlight.autograd.graph import RemovableHandle
from rushlight.sparse import _entries as entries
from rushlight.sparse import _unstored as unstored
from rushlight.sparse._conversion import assign, to_dense
from rushlight.sparse._tensor import (
    Origin,
    SparseTensor,
    coo,
    implements,
    is_sparse,
    over,
    refuse,
)


def gradient_of(x: SparseTensor, of_values: Tensor) -> SparseTensor:
    """Entries that share a position each get its whole gradient, so only the first counts."""
    result = over(x, of_values)
    return (
        result if x._is_coalesced_ else entries.coalesce(entries.kept(result, entries.is_first(x)))
    )


def _whole(x: SparseTensor, of_values: Tensor | None, of_rest: Tensor | None) -> Tensor | None:
    if of_rest is not None and x._origin_ is not Origin.SELF:  # that of a leaf is cleared already
        of_rest = unstored.outside(x, of_rest)
    if of_values is None:
        return of_rest
    of_entries = gradient_of(x, of_values)
    return of_entries if of_rest is None else of_entries.add(of_rest)


def _rest(x: SparseTensor) -> Tensor | None:
    """The tensor that is differentiated beside the values."""
    return x._unstored_ if x._unstored_ is not None and x._unstored_.requires_grad else None


def _holder(x: SparseTensor) -> Tensor | None:
    """The tensor whose `grad` holds a dense gradient."""
    rest = _rest(x)
    return rest if rest is not None and (rest.is_leaf or rest.retains_grad) else None


def _get_grad(x: SparseTensor) -> Tensor | None:
    def write_back(source: SparseTensor) -> SparseTensor:
        x._values_.grad = values = entries.sampled(source.to(x), x)
        return gradient_of(x, values)

    values, rest = x._values_.grad, _holder(x)
    if rest is not None and rest.grad is not None:
        if not rest.is_leaf:
            return _whole(x, values, rest.grad)
        if values is not None:
            x._values_.grad, rest.grad = None, _whole(x, values, rest.grad)
        return rest.grad
    if values is None:
        return None
    gradient = gradient_of(x, values)
    gradient._write_back_ = write_back
    return gradient


def _set_grad(x: SparseTensor, value: Tensor | None = None) -> None:
    if value is not None and (not isinstance(value, Tensor) or value.shape != x.shape):
        raise RuntimeError(f"the grad of a sparse {x._spec_} must be a tensor of its shape")
    if (rest := _holder(x)) is not None:
        rest.grad, value = (None, value) if is_sparse(value) else (value, None)
    x._values_.grad = None if value is None else entries.sampled(value, x)


@implements("requires_grad_")
def requires_grad_(x: SparseTensor, requires_grad: bool = True) -> SparseTensor:
    if requires_grad and not (x._is_coalesced_ or x.requires_grad):
        assign(x, entries.coalesce(x))
    was_required = x.requires_grad
    x._values_.requires_grad_(requires_grad)
    if requires_grad != was_required:
        if x._unstored_ is None:
            return unstored.reset(x)
        x._unstored_.requires_grad_(requires_grad)
    return x


@implements("detach_")
def detach_(input: SparseTensor) -> SparseTensor:
    input._values_ = input._values_.detach()
    return unstored.reset(input)


implements("detach")(lambda input: over(input, input._values_.detach()))


@implements("retain_grad")
def retain_grad(x: SparseTensor) -> None:
    for part in _parts(x):
        part.retain_grad()


@implements("register_hook")
def register_hook(x: SparseTensor, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
    owner, pattern = weakref.ref(x), over(x, x._values_.detach())

    def on_values(gradient: Tensor) -> Tensor | None:
        now = pattern if (alive := owner()) is None else alive
        changed = hook(gradient_of(now, gradient))
        return None if changed is None else entries.sampled(changed, now)

    return x._values_.register_hook(on_values)


@implements("register_post_accumulate_grad_hook")
def register_post_accumulate_grad_hook(
    x: SparseTensor, hook: Callable[[Any], None]
) -> RemovableHandle:
    owner = weakref.ref(x)
    return x._values_.register_post_accumulate_grad_hook(
        lambda _: None if owner() is None else hook(owner())
    )


def _parts(x: Tensor) -> list[Tensor]:
    """The dense tensors that have the history of any tensor."""
    if not is_sparse(x):
        return [x]
    return [x._values_] if (rest := _rest(x)) is None else [x._values_, rest]


@implements("autograd.grad")
def grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> object:
    listed = engine._listed(inputs)
    options = grad_outputs, retain_graph, create_graph, only_inputs, True, is_grads_batched
    found = iter(engine.grad(outputs, [part for x in listed for part in _parts(x)], *options))
    results = []
    for position, x in enumerate(listed):
        first, *others = (next(found) for _ in _parts(x))
        gradient = _whole(x, first, others[0] if others else None) if is_sparse(x) else first
        if gradient is None and materialize_grads:
            gradient = x.new_zeros(x.shape).requires_grad_(create_graph)
        if gradient is None and not allow_unused:
            raise engine._unused_error(position)
        results.append(gradient)
    return engine._keyed_as(inputs, results)


@implements("autograd.backward")
def backward(*args: Any, inputs: Any = None, **kwargs: Any) -> None:
    parts = None if inputs is None else [p for x in engine._listed(inputs) for p in _parts(x)]
    engine.backward(*args, inputs=parts, **kwargs)


@implements("backward")
def backward_from(
    x: Tensor,
    gradient: Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Any = None,
) -> None:
    backward(x, gradient, retain_graph, create_graph, inputs=inputs)


# A backward pass starts at a whole tensor, and a custom `Function` takes and gives whole tensors.
# So these ask for its `_node_`, or set that, and two nodes convert.


class _ToValues(Node):
    __slots__ = ("pattern", "takes_sparse")

    def __init__(self, x: SparseTensor, edge: Node) -> None:
        with enable_grad():
            rest = unstored.of(x)
        super().__init__((edge, None if rest is None else history(rest)), x._spec_)
        self.takes_sparse = x._origin_ is Origin.DENSE
        self.pattern = over(x, x._values_.detach())

    def apply(self, gradient: Tensor, wanted: Sequence[Any]) -> Gradients:
        reaches_rest = wanted[1] and (self.takes_sparse or not is_sparse(gradient))
        of_rest = gradient.to_dense() if reaches_rest else None
        return entries.sampled(gradient, self.pattern), of_rest


class _FromValues(Node):
    __slots__ = ("pattern",)

    def __init__(self, x: SparseTensor, edge: Node) -> None:
        super().__init__((edge,), x._values_._spec_)
        self.pattern = over(x, x._values_.detach())

    def apply(self, gradient: Tensor, wanted: Sequence[Any]) -> Gradients:
        return (gradient_of(self.pattern, gradient),)


_AS_A_WHOLE = "a custom Function that is differentiated in a transform or in forward mode"


def _get_node(x: SparseTensor) -> Node | None:
    values = x._values_
    is_wrapped = isinstance(kind_of(values), Level) and bool(state.stack.levels)
    if _has_a_tangent(values) or (is_wrapped and _requires_grad_at_any_level(values)):
        refuse(_AS_A_WHOLE)
    if (node := history(unwrap_closed(values))) is None:
        return None
    not_replayable("differentiates through a sparse tensor as a whole")
    return _ToValues(x, node)


def _set_node(x: SparseTensor, node: Node | None) -> None:
    detach_(x)
    if node is not None:
        if state.stack.levels or state.dual is not None:
            refuse(_AS_A_WHOLE)
        not_replayable("differentiates through a sparse tensor as a whole")
        x._values_._node_ = _FromValues(x, node)


def _of_values(name: str) -> property:
    return property(lambda x: getattr(x._values_, name))


for _name, _property in {
    "grad": property(_get_grad, _set_grad, _set_grad),
    "requires_grad": _of_values("requires_grad").setter(requires_grad_),  # type: ignore[arg-type]
    "_node_": property(_get_node, _set_node),
    "_dual_": property(None, lambda x, tangent: refuse(_AS_A_WHOLE)),
    **{x: _of_values(x) for x in ("grad_fn", "is_leaf", "output_nr", "retains_grad", "_version")},
}.items():
    setattr(SparseTensor, _name, _property)


# Sparse gradients of dense tensors


class SparseLookup(Function):
    """The elements at some coordinates. Those in the row `skipped` get no gradient."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, indices: Tensor, skipped: int | None) -> Tensor:
        ctx.save_for_backward(indices)
        ctx.shape, ctx.skipped = table.shape, skipped
        return entries.picked(table, indices)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (indices,) = ctx.saved_tensors
        result = coo(indices, gradient, ctx.shape)
        if ctx.skipped is not None:
            result = entries.kept(result, indices[0] != ctx.skipped)
        return to_dense(result) if state.stack.levels else result, None, None


def takes_sparse_gradient(table: Tensor) -> bool:
    """Only a leaf does, in plain reverse mode. Derivative rules need dense gradients."""
    is_plain = table._array_ is not None and not (state.stack.levels or state.stack.fake_kind)
    return is_plain and state.grad_enabled and state.dual is None and type(table._node_) is Leaf


def rows_of(table: Tensor, indices: Tensor, skipped: int | None) -> Tensor:
    if not takes_sparse_gradient(table):
        return table.index_select(0, indices)
    return SparseLookup.apply(table, indices.long()[None], skipped)


def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    is_sparse_wanted = input.ndim and index.numel() and takes_sparse_gradient(input)
    result = (input.detach() if is_sparse_wanted else input).gather(dim, index)  # with its errors
    if not is_sparse_wanted:
        return result
    picks = with_a_dim(index).long()
    rows = [
        picks
        if at == dim
        else entries.counting(size, picks).view(size, *[1] * (picks.ndim - at - 1))
        for at, size in enumerate(picks.shape)
    ]
    indices = stack([row.expand(picks.shape) for row in rows]).flatten(1)
    return SparseLookup.apply(input, indices, None).view(index.shape)
