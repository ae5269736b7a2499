"""Takes a custom `Function` down the stack of levels, as a primitive goes.

`forward` runs once, at the bottom. On the way back up, each level gets its own copy of the
context, in which inputs and outputs are that level's tensors.
"""

from __future__ import annotations

import copy
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rushlight._core import pytree
from rushlight._core.batching import Batch
from rushlight._core.dispatch import link_view
from rushlight._core.interpreters import plan_for
from rushlight._core.kinds import Beneath, Level, kind_of, unwrap_closed
from rushlight._core.state import state
from rushlight._core.tensor import Tensor, alias, counter_of, is_plain_class, version_of
from rushlight._primitives import views
from rushlight.autograd._differentiate import Differentiate, fitted
from rushlight.autograd._function_batching import BatchedFunction
from rushlight.autograd._function_node import (
    FunctionCtx,
    FunctionNode,
    listed,
    results_of,
    shaped_as,
)
from rushlight.autograd._nodes import Port, with_tangent
from rushlight.autograd._saving import packed
from rushlight.autograd._tangents import Tangents, paused
from rushlight.autograd._tape import check_writable, history, rewrite_history
from rushlight.autograd.grad_mode import no_grad


class VmapInfo(NamedTuple):
    batch_size: int
    randomness: str


class _Call(NamedTuple):
    """What is the same at every level."""

    kwargs: dict[str, Any]
    needs_input_grad: tuple[bool, ...]
    depth: int  # of the stack, where the call was made


def applied(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    args = list(map(unwrap_closed, args))
    for value in map(unwrap_closed, kwargs.values()):
        if _requires_grad_at_any_level(value) or _has_a_tangent(value):
            raise TypeError("apply() differentiates only tensors that are passed by position")
    call = _Call(kwargs, tuple(map(_requires_grad_at_any_level, args)), len(state.stack.levels))
    return _descend(function, args, call)[0]


def _at_every_level(value: Any) -> Iterator[Tensor]:
    while isinstance(value, Tensor):
        yield value
        value = value._inner_ if isinstance(kind_of(value), Level) else None


def _requires_grad_at_any_level(value: Any) -> bool:
    return any(history(each) is not None for each in _at_every_level(value))


def _has_a_tangent(value: Any) -> bool:
    stores = [state.dual, *(getattr(level, "tangents", None) for level in state.stack.levels)]
    return any(store and store.has(each) for each in _at_every_level(value) for store in stores)


def _translated(
    context: FunctionCtx, inputs: tuple[Sequence[Any], ...], outputs: tuple[Sequence[Any], ...]
) -> FunctionCtx:
    """A copy with other inputs and outputs; each of those is a list of old and a list of new."""
    by_input, by_output = (
        {id(old): new for old, new in zip(*each, strict=True)} for each in (inputs, outputs)
    )
    tables = {"_constant": by_output}
    return context._mapped(lambda slot, x: tables.get(slot[0], by_output | by_input).get(id(x), x))


def _descend(function: Any, args: Sequence[Any], call: _Call) -> tuple[Any, FunctionCtx]:
    level = state.stack.levels[-1] if state.stack.levels else None
    if isinstance(level, Batch):
        return _under_vmap(level, function, args, call)
    if isinstance(level, Differentiate):
        args, tangents = list(map(level.lift, args)), level.tangents
        inner_args = list(map(level.unwrapped, args))
        with Beneath(level.allows_grad):
            result, context = _descend(function, inner_args, call)
        lifted = {id(inner): arg for inner, arg in zip(inner_args, args, strict=True)}
        results = [lifted.setdefault(id(each), level.lift(each)) for each in results_of(result)]
        context = _translated(context, (inner_args, args), (results_of(result), results))
    else:
        context, tangents = FunctionCtx(call.needs_input_grad), state.dual
        with no_grad(), paused(tangents):
            result = function._run(context, args, call.kwargs)
        for tensor in context._dirty:
            counter_of(tensor)[0] += 1
        results = list(map(unwrap_closed, results_of(result)))
    is_outermost = len(state.stack.levels) == call.depth
    whole = context if is_outermost else copy.copy(context)  # the node takes its saved tensors
    outputs = _differentiated(function, context, args, results, tangents)
    if not is_outermost:
        whole = _translated(whole, (args, args), (results, outputs))
    return shaped_as(result, outputs), whole


# One Differentiate level


def _among(tensor: Any, group: Sequence[Any]) -> bool:
    return any(tensor is member for member in group)


def _differentiated(
    function: Any,
    context: FunctionCtx,
    args: Sequence[Any],
    results: Sequence[Any],
    tangents: Tangents | None,
) -> list[Any]:
    """Give the results their history and tangents, and move what the context saved to the node."""
    edges = [history(arg) if isinstance(arg, Tensor) else None for arg in args]
    context.needs_input_grad = tuple(edge is not None for edge in edges)
    varying = [
        index
        for index, each in enumerate(results)
        if isinstance(each, Tensor)
        and each.dtype._differentiable
        and not _among(each, context._constant)
    ]
    if tangents is not None and not (tangents.is_on and any(map(tangents.has, args))):
        tangents = None
    outputs = [_without_history(each, context, tangents) for each in results]
    node = None
    if state.grad_enabled and any(edges):
        node = FunctionNode(function, context, edges, [isinstance(arg, Tensor) for arg in args])
        node.outputs = [each._spec_ if isinstance(each, Tensor) else None for each in results]
        _connect(node, args, results, outputs, varying)
    if tangents is not None:
        for_jvp = _translated(context, (args, args), (results, outputs))
        _push(function, for_jvp, args, outputs, varying, tangents)
    if node is not None:
        context._owner = weakref.ref(node)
        saved = [_saved(each, args, results, outputs, varying) for each in context._to_save]
        node.saved = [(packed(tensor), version, index) for tensor, version, index in saved]
        node.histories = [x._node_ if x is not None and at is None else None for x, _, at in saved]
        context._to_save = context._dirty = context._constant = ()
        context._for_forward = None
    return outputs


def _renewed(result: Tensor) -> Tensor:
    """An alias of the same class, unless `forward` has returned a parameter."""
    if result._array_ is None or hasattr(result, "_leaf_") or is_plain_class(type(result)):
        return alias(result)
    output = alias(result, type(result))
    vars(output).update(vars(result))
    return output


def _without_history(result: Any, context: FunctionCtx, tangents: Tangents | None) -> Any:
    if not isinstance(result, Tensor) or _among(result, context._dirty):
        return result
    return result if tangents is None and history(result) is None else _renewed(result)


def _connect(
    node: FunctionNode,
    inputs: Sequence[Any],
    results: Sequence[Any],
    outputs: list[Any],
    varying: list[int],
) -> None:
    dirty = node.context._dirty
    for tensor in dirty:
        if not _among(tensor, results) or not _among(tensor, inputs):
            raise RuntimeError("a tensor given to mark_dirty must be both an input and an output")
        check_writable(tensor, needs_gradient=True)
    for index, result in enumerate(results):
        if not _among(result, dirty):
            if index in varying:
                # A new tensor: forward may return an input, a view, or something that it keeps.
                outputs[index] = _with_history(result, node.port(index), inputs)
                if result._node_ is None and not _among(result, inputs):
                    node.results[index] = weakref.ref(result)
        elif index in varying:
            rewrite_history(result, node.port(index))
        elif result._view_ is None:
            result._node_ = None


def _with_history(result: Tensor, port: Port, inputs: Sequence[Any]) -> Tensor:
    output = _renewed(result)
    if any(getattr(each, "_storage_", None) is output._storage_ for each in inputs):
        # An untracked view refuses differentiable writes, which would bypass the user's backward.
        with no_grad():
            link_view(plan_for(views.view, (result,), (result._spec_.shape,)), result, output)
    output._node_ = port
    return output


def _saved(
    tensor: Tensor | None,
    inputs: Sequence[Any],
    results: Sequence[Any],
    outputs: Sequence[Any],
    varying: list[int],
) -> tuple[Tensor | None, int, int | None]:
    """A result is kept without its history, which would be a cycle, and with its position."""
    if tensor is None:
        return None, 0, None
    for index in varying:
        is_unwritten_input = _among(tensor, inputs) and outputs[index] is not tensor
        if results[index] is tensor and not is_unwritten_input:
            return with_tangent(outputs[index]), version_of(tensor), index
    return tensor, version_of(tensor), None


def _push(
    function: Any,
    context: FunctionCtx,
    args: Sequence[Any],
    outputs: Sequence[Any],
    varying: list[int],
    tangents: Tangents,
) -> None:
    if context._for_forward is not None:
        context._to_save = context._for_forward
    with paused(tangents):
        incoming = list(map(tangents.for_user, args))
        for position, arg in enumerate(args):
            is_missing = incoming[position] is None and isinstance(arg, Tensor)
            if is_missing and context._materializes and arg.dtype._differentiable:
                incoming[position] = arg.new_zeros(arg.shape)
        for position, arg in enumerate(args):
            if incoming[position] is not None and _among(arg, context._dirty):
                incoming[position] = _writable(incoming[position], (*args, *incoming))
        outgoing = listed(function.jvp(context, *incoming))
        if len(outgoing) < len(outputs) or any(x is not None for x in outgoing[len(outputs) :]):
            raise RuntimeError(
                f"the jvp of {function.__name__} returned {len(outgoing)} tangents, "
                f"but forward has {len(outputs)} outputs"
            )
        for index, (output, tangent) in enumerate(zip(outputs, outgoing, strict=False)):
            if index not in varying or (tangent is None and not _among(output, args)):
                if isinstance(output, Tensor):
                    tangents.withhold(output)
                continue
            tangent = output.new_zeros(output.shape) if tangent is None else tangent
            if not isinstance(tangent, Tensor) or tangent.shape != output.shape:
                raise RuntimeError(
                    f"the jvp of {function.__name__} returned "
                    f"{getattr(tangent, '_spec_', type(tangent).__name__)} "
                    f"for output {index}, which is {output._spec_}"
                )
            keep = tangents.overwrite if _among(output, args) else tangents.give
            keep(output, fitted(tangent, output._spec_))


def _writable(tangent: Any, sources: Sequence[Any]) -> Any:
    """A copy, since tensors share tangents. It is a batch wherever one of the sources is."""
    for source in sources:
        if isinstance(source, Tensor):
            tangent = tangent + source.new_zeros((), dtype=tangent.dtype, device=tangent.device)
    return tangent


# One Batch level


def _under_vmap(
    level: Batch, function: Any, args: Sequence[Any], call: _Call
) -> tuple[Any, FunctionCtx]:
    if not isinstance(function, BatchedFunction) and function._defines("vmap"):
        if any(map(level.owns, pytree.tree_leaves((list(args), call.kwargs)))):
            return _by_its_own_rule(level, function, args, call)
        with Beneath():
            return _descend(function, args, call)
    batched, inner_args = BatchedFunction(function, level, args), list(map(level.unwrapped, args))
    with Beneath():
        result, context = _descend(batched, inner_args, call)
    if batched.is_shared:
        return result, context
    inner_results = results_of(result)
    written = {
        id(inner): arg
        for inner, arg in zip(inner_args, args, strict=True)
        if _among(inner, context._dirty)
    }
    results = [written[id(x)] if id(x) in written else level.wrap(x) for x in inner_results]
    context = _translated(context, (inner_args, args), (inner_results, results))
    return shaped_as(result, results), context


def _by_its_own_rule(
    level: Batch, function: Any, args: Sequence[Any], call: _Call
) -> tuple[Any, FunctionCtx]:
    if not function._defines("setup_context"):
        raise RuntimeError(f"{function.__name__} defines vmap, so it must define setup_context too")
    in_dims = pytree.tree_map(lambda x: 0 if level.owns(x) else None, tuple(args))
    with Beneath():
        info, batches = (
            VmapInfo(level.size, level.randomness),
            pytree.tree_map(level.unwrapped, args),
        )
        returned = function.vmap(info, in_dims, *batches, **call.kwargs)
        if not isinstance(returned, tuple) or len(returned) != 2:
            raise RuntimeError(f"the vmap of {function.__name__} must return (outputs, out_dims)")
        leaves, structure = pytree.tree_flatten(returned[0])
        out_dims = pytree.broadcast_prefix(returned[1], structure)
        if out_dims is None:
            raise RuntimeError(f"the vmap of {function.__name__} needs an out_dim for each output")
        inputs = {id(level.unwrapped(arg)): arg for arg in args if level.owns(arg)}
        for at, (leaf, dim) in enumerate(zip(leaves, out_dims, strict=True)):
            if dim == 0 and id(leaf) in inputs:  # `mark_dirty` needs the very same tensor
                leaves[at] = inputs[id(leaf)]
            elif dim is not None and isinstance(leaf, Tensor):
                leaves[at] = level.wrap(batch := leaf.movedim(dim, 0))
                if len(batch) != level.size:
                    raise RuntimeError(
                        f"the vmap of {function.__name__} returned {leaf._spec_}, whose dimension "
                        f"{dim} does not hold the {level.size} samples"
                    )
    result, context = pytree.tree_unflatten(leaves, structure), FunctionCtx(call.needs_input_grad)
    function.setup_context(context, tuple(args), result)
    return result, context
