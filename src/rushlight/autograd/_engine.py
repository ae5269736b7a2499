"""The backward pass: a loop over the tape, from the youngest node to the oldest."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypeVar, overload

import numpy as np

from rushlight._backends.arrays import heap
from rushlight._core import accounting, deferral, geometry, gpus, hardware
from rushlight._core.batching import Batch
from rushlight._core.deferral import Stages
from rushlight._core.dispatch import call
from rushlight._core.faking import Faking, fake_kind_of
from rushlight._core.kinds import ZERO, innermost, is_composite, kind_of, unwrap_closed
from rushlight._core.spec import Spec
from rushlight._core.state import Pass, not_replayable, state
from rushlight._core.tensor import Tensor
from rushlight._primitives.copies import full
from rushlight._primitives.multiple_results import Apart
from rushlight._primitives.pointwise import add_derivatives
from rushlight._primitives.zero_gradients import connected
from rushlight.autograd import _anomaly as anomaly
from rushlight.autograd._folding import pulled
from rushlight.autograd._function_node import FunctionNode
from rushlight.autograd._nodes import (
    UNREACHED,
    Bundle,
    Gradients,
    Hooks,
    Leaf,
    Node,
    Ported,
    accumulate,
    by_age,
    replaced,
)
from rushlight.autograd._pieces import SLICINGS, Pieces, piece_of
from rushlight.autograd._public_nodes import GradientEdge, node_at
from rushlight.autograd._tape import PrimitiveNode, history, is_eager

Tensors = Tensor | GradientEdge | Iterable[Tensor | GradientEdge]
OptionalTensors = Tensor | Iterable[Tensor | None] | None
_new_pass = tuple.__new__  # quicker than the class
_UNREPEATED = "derivative rules of a `backward` with hooks, custom functions or options"
_OF_GRAD = "derivative rules of a `grad` that is not repeated from a record"
_EAGER = "eager backward passes"
T = TypeVar("T")


def backward(
    tensors: Tensors,
    grad_tensors: OptionalTensors = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensors | Mapping[str, Tensor] | None = None,
) -> None:
    """Add the gradients of `tensors` to the `grad` of every leaf, or of `inputs` alone."""
    if (
        inputs is None
        and state.stack.levels
        and not all(isinstance(x, Batch) for x in state.stack.levels)
    ):
        raise RuntimeError(
            "backward() inside a transform would miss the tensors from outside it; "
            "use func.grad, or autograd.grad"
        )
    seeds = _seeds(tensors, grad_tensors)
    targets = None if inputs is None else _targets(inputs)[1]

    arguments = seeds, targets, retain_graph, create_graph, True, None
    if deferral.listener is None:
        _finishing(_run, *arguments)
    else:
        run = functools.partial(_timed, _UNREPEATED if deferral.queue else _EAGER, *arguments)
        if deferral.queue is None or targets is not None or create_graph:
            _finishing(run)
        else:
            _finishing(deferral.queue.backward, seeds, not retain_graph, run)
        deferral.end_step()
    heap.review()


def _timed(cause: str, *arguments: Any) -> dict[Node, Tensor]:
    with accounting.timing(cause):
        return _run(*arguments)


def _finishing(run: Callable[..., T], *arguments: object) -> T:
    """Run a pass. If it is the outermost, then call what `after_backward` has been given."""
    if state.after_backward is not None:
        return run(*arguments)
    waiting = state.after_backward = {}
    try:
        result = run(*arguments)
        while waiting:  # one may add another
            del waiting[finish := next(iter(waiting))]
            finish()
    finally:
        state.after_backward = None
    return result


def after_backward(finish: Callable[[], object]) -> None:
    """From a hook: have `finish` called once, when the outermost backward pass ends."""
    if state.after_backward is not None:
        state.after_backward[finish] = None


@overload
def grad(
    outputs: Tensors,
    inputs: Mapping[str, Tensor],
    grad_outputs: OptionalTensors = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> dict[str, Tensor]: ...
@overload
def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: OptionalTensors = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Tensor, ...]: ...
def grad(
    outputs: Tensors,
    inputs: Tensors | Mapping[str, Tensor],
    grad_outputs: OptionalTensors = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> dict[str, Tensor] | tuple[Tensor, ...]:
    """The gradients of `outputs` with respect to each of `inputs`. No `grad` field changes.

    With `create_graph` the results can be differentiated again. With `is_grads_batched` each of
    `grad_outputs`, and so each result, is a batch along dimension 0. The results are a tuple, or a
    dictionary if `inputs` is one.
    """
    if not only_inputs:
        raise NotImplementedError("grad(only_inputs=False) is not implemented")
    if is_grads_batched:
        batches = [] if grad_outputs is None else _listed(grad_outputs)
        with Batch(_batch_size(batches), randomness="error") as level:
            options = (
                retain_graph,
                create_graph,
                only_inputs,
                allow_unused,
                False,
                materialize_grads,
            )
            samples = grad(
                outputs, inputs, [level.wrap(unwrap_closed(g)) for g in batches], *options
            )
        return _keyed_as(inputs, [level.whole(each) for each in _listed(samples)])
    if materialize_grads and allow_unused is False:
        raise ValueError("materialize_grads=True needs allow_unused to be True or left out")
    seeds = _seeds(outputs, grad_outputs)
    listed, targets = _targets(inputs)
    strict = None if allow_unused or materialize_grads else listed
    run = functools.partial(
        _timed, _OF_GRAD, seeds, targets, retain_graph, create_graph, False, strict
    )
    if (queue := deferral.queue) is None:
        found = _finishing(run)
    else:
        releases = not (create_graph if retain_graph is None else retain_graph)
        flags = releases, bool(create_graph), bool(strict)
        found = _finishing(queue.grad, seeds, list(targets), flags, run)
    results = []
    for position, (tensor, node) in enumerate(listed):
        gradient = found.get(node)
        if gradient is None and materialize_grads:
            if not isinstance(tensor, Tensor):
                raise RuntimeError("materialize_grads needs tensors for inputs, and not edges")
            gradient = tensor.new_zeros(tensor.shape).requires_grad_(create_graph)
        if gradient is None and strict:
            raise _unused_error(position)
        results.append(gradient)
    return _keyed_as(inputs, results)


def _keyed_as(inputs: object, results: list[Any]) -> dict[str, Tensor] | tuple[Tensor, ...]:
    return (
        dict(zip(inputs, results, strict=True)) if isinstance(inputs, Mapping) else tuple(results)
    )


def gradients_at(
    leaves: Iterable[Node],
    seeds: list[tuple[Node, Tensor]],
    retain_graph: bool = False,
    create_graph: bool | None = None,
) -> dict[Node, Tensor]:
    """The backward pass of a transform. The grad mode says whether outer levels record it."""
    targets: dict[Node, Any] = dict.fromkeys(leaves)
    records = state.grad_enabled if create_graph is None else create_graph
    was_pulling, state.pulls_back = state.pulls_back, True
    try:
        return _run(seeds, targets, retain_graph, records, accumulates=False)
    finally:
        state.pulls_back = was_pulling


def gradients_of_leaves(
    leaves: Iterable[Node],
    seeds: list[tuple[Node, Tensor]],
    retain_graph: bool,
    create_graph: bool = False,
) -> dict[Node, Tensor]:
    """What `backward` would add to their `grad` fields."""
    targets: dict[Node, Any] = dict.fromkeys(leaves)
    with accounting.timing("derivative rules, for a tape of a new form"):
        return _run(seeds, targets, retain_graph, create_graph, accumulates=False)


def gradients_within(ends: Iterable[Node], root: Node, gradient: Tensor) -> dict[Node, Tensor]:
    """A pass over the few nodes that one node of an outer pass stands for."""
    targets: dict[Node, Any] = dict.fromkeys(ends)
    return _run([(root, gradient)], targets, True, False, accumulates=False)


def _is_checkpoint_valid() -> bool:
    """Whether a custom backward may run a backward pass of its own that fills `grad` fields."""
    return state.fills_every_grad


def _batch_size(batches: list[Any]) -> int:
    sizes = {each.shape[:1] for each in batches if isinstance(each, Tensor)}
    if len(sizes) != 1 or () in sizes:
        raise RuntimeError("is_grads_batched needs grad_outputs that share their first dimension")
    return sizes.pop()[0]


def _unused_error(position: int) -> RuntimeError:
    return RuntimeError(
        f"the outputs do not depend on input {position}; "
        "give allow_unused=True to get None for it, or materialize_grads=True to get zeros"
    )


def _listed(tensors: Any) -> list[Any]:
    if isinstance(tensors, (Tensor, GradientEdge)):
        return [tensors]
    if tensors is None:
        raise TypeError("expected a tensor or a sequence of tensors, not None")
    return list(tensors.values() if isinstance(tensors, Mapping) else tensors)


def node_of(tensor: object, role: str, position: int) -> Node:
    if not isinstance(tensor, Tensor):
        if isinstance(tensor, GradientEdge):
            return node_at(tensor)
        raise TypeError(f"{role} {position} must be a tensor, not {type(tensor).__name__}")
    if tensor._array_ is None and is_composite(tensor) and role != "output":  # none leads to it
        raise NotImplementedError(f"{role} {position} is sparse; differentiate by its values")
    node = history(tensor if tensor._array_ is not None else unwrap_closed(tensor))
    if node is None:
        raise RuntimeError(f"{role} {position} does not require grad and has no grad_fn")
    return node


def _targets(inputs: Any) -> tuple[list[tuple[Tensor, Node]], dict[Node, Tensor]]:
    listed = [(each, node_of(each, "input", at)) for at, each in enumerate(_listed(inputs))]
    if not listed:
        raise RuntimeError("inputs is empty: name at least one tensor to differentiate by")
    for _, node in listed:
        node.settle()
    return listed, {node: tensor for tensor, node in listed}


def _seeds(outputs: Any, gradients: Any) -> list[tuple[Node, Tensor]]:
    is_pair = isinstance(outputs, Tensor) and isinstance(gradients, Tensor)
    if is_pair and gradients._spec_ is outputs._spec_:
        return [(node_of(outputs, "output", 0), gradients)]
    outputs = _listed(outputs)
    gradients = [None] * len(outputs) if gradients is None else _listed(gradients)
    if len(gradients) != len(outputs):
        raise RuntimeError(f"got {len(outputs)} outputs but {len(gradients)} gradients for them")
    seeds = []
    for position, (output, gradient) in enumerate(zip(outputs, gradients, strict=True)):
        node = node_of(output, "output", position)
        spec = output._spec_ if isinstance(output, Tensor) else node.spec
        assert spec is not None
        if gradient is None:
            if spec.numel != 1 or spec.dtype.is_complex:
                raise RuntimeError(
                    f"a gradient can be left out only for real scalar outputs, but output "
                    f"{position} is {spec}; pass one, or sum() the output"
                )
            is_tensor = isinstance(output, Tensor)
            gradient = output.new_ones(spec.shape) if is_tensor else call(full, 1, spec.fresh())
        elif not isinstance(gradient, Tensor):
            raise TypeError(f"a gradient must be a tensor or None, not {type(gradient).__name__}")
        elif gradient._spec_ is not spec:
            require_seed_fits(position, spec, gradient)
        seeds.append((node, gradient))
    return seeds


def require_seed_fits(position: int, output: Spec, gradient: Tensor) -> None:
    if gradient.shape != output.shape or gradient.is_complex() != output.dtype.is_complex:
        raise RuntimeError(
            f"output {position} is {output}, so its gradient cannot be {gradient._spec_}: "
            "they need the same shape, and both or neither must be complex"
        )


def validated(gradient: Any, spec: Spec, source: object) -> Tensor:
    """Sum, cast and move a gradient to its input's shape, dtype and device."""
    if not isinstance(gradient, Tensor):
        raise RuntimeError(f"{source} returned {type(gradient).__name__} for a gradient")
    actual = gradient._spec_
    if actual.ndim != spec.ndim or actual.shape != spec.shape:
        if not geometry.expands_to(spec.shape, actual.shape):
            raise RuntimeError(
                f"{source} returned an invalid gradient: shape {actual.shape} "
                f"for an input of shape {spec.shape}"
            )
        gradient = gradient.sum_to_size(spec.shape)
    if actual.dtype is not spec.dtype:
        if actual.dtype.is_complex and not spec.dtype.is_complex:
            raise RuntimeError(f"{source} returned a complex gradient for a real input")
        gradient = gradient.to(spec.dtype)
    if actual.device is not spec.device:
        if spec.ndim:
            raise RuntimeError(
                f"{source or 'the caller'} gave a gradient on device {actual.device} for a tensor "
                f"({spec}) on {spec.device}; move it with .to('{spec.device}')"
            )
        gradient = gradient.to(spec.device)
    return gradient


def reachable(roots: Iterable[Node], oldest: int) -> list[Node]:
    """The nodes under `roots` that are at most as old as `oldest`, from old to young."""
    nodes = list(seen := set(roots))
    for node in nodes:  # which grows meanwhile
        for edge in node.edges:
            if edge is not None and edge not in seen and edge.sequence >= oldest:
                seen.add(edge)
                nodes.append(edge)
    nodes.sort(key=by_age)
    return nodes


def schedule(
    nodes: list[Any],
    targets: Collection[Node] | None,
    edges: Mapping[Any, Sequence[Any]] | None = None,
) -> dict[Node, None]:
    """The nodes that lead to a target, in the reverse of the order in which they run.

    A leaf runs as soon as its gradient is whole, so that the engine need not hold on to it.
    `edges` stand in for the nodes' own.
    """
    needed: dict[Node, None] = {}
    leaves: dict[Node, None] = {}  # that are wanted, and have no place yet
    for node in nodes:
        is_needed = targets is None or node in targets
        if not (own := node.edges if edges is None else edges[node]):
            if is_needed:
                leaves[node] = None
            continue
        for edge in own:
            if edge in leaves:
                needed[edge] = leaves.pop(edge)
            is_needed = is_needed or edge in needed
        if is_needed:
            needed[node] = None
    needed.update(leaves)
    return needed


def _run(
    seeds: list[tuple[Node, Tensor]],
    targets: dict[Node, Tensor] | None,
    retain_graph: bool | None,
    create_graph: bool,
    accumulates: bool,
    required: list[tuple[Tensor, Node]] | None = None,
    stages: Stages | None = None,
) -> dict[Node, Tensor]:
    own, is_watched = vars(state), anomaly.mode.enabled  # quicker than the thread's attributes
    stack, is_odd = own["stack"], seeds and seeds[0][1]._array_ is None
    if is_odd and stack.fake_kind is None and (kind := fake_kind_of(seeds[0][1])):
        with Faking(kind):  # rules make tensors, and the mode has exited
            return _run(seeds, targets, retain_graph, create_graph, accumulates, required)
    if stages is None:
        oldest = min(map(by_age, targets)) if targets and stack.recorder is None else -1
        nodes = reachable(dict(seeds), oldest)
        is_detailed = create_graph or is_watched
        if is_detailed and sum([x.unfold() for x in nodes if type(x) is not PrimitiveNode]):
            nodes = reachable(dict(seeds), oldest)
        if stack.recorder is not None:
            stack.recorder.backward(nodes, targets, accumulates)
    needed = schedule(nodes, targets) if stages is None else stages.needed
    for position, (_, node) in enumerate(required or ()):
        if node not in needed:  # said before the pass, so that the graph is still there to retry
            raise _unused_error(position)
    releases = not (create_graph if retain_graph is None else retain_graph)
    waits = releases and required is not None and any(node.hides_paths for node in needed)
    spent: list[Node] = []
    found: dict[Node, Tensor] = {}
    pending: dict[Node, Any] = {}
    pooled: dict[Node, Pieces] = {}
    was_enabled, own["grad_enabled"] = own["grad_enabled"], bool(create_graph)
    was_filling, own["fills_every_grad"] = own["fills_every_grad"], targets is None
    outer, own["running"] = own["running"], _new_pass(Pass, (needed, {}))
    cuda_index, has_gpus = own["cuda_index"], bool(gpus.registered or stack.fake_kind)
    is_plain = stack.is_empty and not create_graph
    is_usual = is_plain and targets is None and not (has_gpus or is_watched or waits)
    try:
        for node, seed in seeds:
            deliver(pending, (node,), (seed,), needed, None)
        for node in reversed(needed) if stages is None else stages.order(pending, pooled):
            if pooled and node in pooled:
                _deliver_pieces(pending, node, pooled.pop(node), needed)
            gradient = pending.pop(node, UNREACHED)
            if gradient is UNREACHED:
                continue
            # What the rest comes to for most nodes, written out for speed.
            if is_usual and node.hooks is None and getattr(gradient, "_array_", None) is not None:
                if type(node) is Leaf:
                    node.apply(gradient, ())
                    continue
                if type(node) is not PrimitiveNode:
                    gradients = node.apply(gradient, node.edges)
                elif node.plan.primitive in SLICINGS:
                    gradients = _apply_slicing(node, gradient, node.edges, pooled)
                else:
                    gradients = pulled(node, gradient, node.edges)
                deliver(pending, node.edges, gradients, needed, node)
                del gradients
                if releases:
                    node.release()
                continue
            if has_gpus and node.spec is not None:  # a port has set it for the node behind it
                index = node.spec.device.index
                state.cuda_index = cuda_index if index is None else index
            is_tensor = (
                gradient is not None and node.spec is not None and type(gradient) is not Apart
            )
            is_zero = is_tensor and gradient._array_ is None and _is_zero(gradient)
            if is_zero and (
                not node.takes_lazy_zeros or node.hooks or (node.edges and node in (targets or ()))
            ):
                gradient, is_zero = gradient.clone(), False  # users get ordinary tensors
            if node.hooks is not None:
                gradient = _run_hooks(node.hooks, gradient)
                retained = node.hooks.retained() if node.hooks.retained else None
                is_filled = targets is not None and node in targets
                if retained is not None and gradient is not None and not is_filled:
                    accumulate(retained, gradient)
            wanted: Sequence[Any] = node.edges
            if targets is not None:
                if gradient is not None and node in targets:
                    if not accumulates:
                        found[node] = gradient
                    elif not isinstance(node, Leaf) and isinstance(targets[node], Tensor):
                        accumulate(targets[node], gradient)
                wanted = []
                for edge in node.edges:  # faster than a comprehension
                    wanted.append(edge in needed)
                if True not in wanted and not (accumulates and isinstance(node, Leaf)):
                    continue
            if gradient is None and node.spec is None:
                gradient = Bundle()  # a custom backward runs even then, for its side effects
            if node.hooks is not None and (node.hooks.before or node.hooks.after):
                deliver(pending, node.edges, _apply_hooked(node, gradient, wanted), needed, node)
            elif type(node) is Leaf and not is_watched:
                node.apply(gradient, wanted)
                continue
            elif gradient is not None or type(node) is Leaf:
                if is_zero and not create_graph and isinstance(node, PrimitiveNode):
                    gradients = node.zeros()
                elif is_watched:
                    gradients = _apply_watched(node, gradient, wanted)
                elif type(node) is not PrimitiveNode:
                    gradients = node.apply(gradient, wanted)
                elif node.plan.primitive in SLICINGS:
                    gradients = _apply_slicing(node, gradient, wanted, pooled)
                elif is_plain and is_tensor:
                    gradients = pulled(node, gradient, wanted)
                else:
                    gradients = node.apply(gradient, wanted)
                deliver(pending, node.edges, gradients, needed, node)
                del gradients  # or they would outlive their use
            else:
                deliver(pending, node.edges, [None] * len(node.edges), needed, node)
            if waits:
                spent.append(node)
            elif releases:
                node.release()
    finally:
        own["grad_enabled"], own["cuda_index"] = was_enabled, cuda_index
        own["fills_every_grad"], own["running"] = was_filling, outer
    if waits and all(node in found for _, node in required or ()):
        for node in spent:
            node.release()
    return found


def _deliver_pieces(
    pending: dict[Node, Any], node: Node, pieces: Pieces, needed: Collection[Node]
) -> None:
    is_loop = type(node) is PrimitiveNode and node.plan.primitive.fills and node.recipe.is_joint
    if is_loop and pending.get(node) is None and not node.hooks and (apart := pieces.apart()):
        pending[node] = apart
    else:
        deliver(pending, (node,), (pieces.total(),), needed, None)


def _apply_slicing(
    node: PrimitiveNode, gradient: Tensor, wanted: Sequence[Any], pooled: dict[Node, Pieces]
) -> Gradients:
    """Keep a slice's gradient for now, if it can be joined with those of other slices."""
    (edge,), is_own = node.edges, gradient._spec_.dtype is node.plan.spec.dtype
    is_dense = gradient._array_ is not None or not _is_zero(gradient)
    piece = piece_of(node.plan) if is_own and is_dense else None
    if piece is None or edge is None:
        return pulled(node, gradient, wanted) if is_eager() else node.apply(gradient, wanted)
    pieces = pooled.get(edge) or pooled.setdefault(edge, Pieces(node.plan.operands[0]))
    return (pooled.pop(edge).total() if pieces.add(piece, gradient) else None,)


def _is_zero(gradient: Tensor) -> bool:
    """Whether it is a lazy zero, and can have no tangent."""
    return kind_of(gradient) is ZERO and state.dual is None


def deliver(
    pending: dict[Node, Any],
    edges: Sequence[Node | None],
    gradients: Gradients,
    needed: Collection[Node],
    source: Node | None,
) -> None:
    for position, edge in enumerate(edges):  # faster than a strict `zip`
        if edge is None or edge not in needed or (gradient := gradients[position]) is UNREACHED:
            continue
        if gradient is None:
            pending.setdefault(edge)
        else:
            spec = edge.spec
            if edge.hooks is not None and spec is not None and edge.hooks.grad_dtype is not ...:
                spec = spec.like(edge.hooks.grad_dtype or getattr(gradient, "dtype", None))
            if spec is not None and getattr(gradient, "_spec_", None) is not spec:
                gradient = validated(gradient, spec, source)
            if (earlier := pending.get(edge)) is None:
                pending[edge] = gradient
            elif spec is None:
                pending[edge] = earlier + gradient
            elif earlier._array_ is None and is_composite(earlier):
                pending[edge] = earlier.add(gradient)
            elif gradient._array_ is None and is_composite(gradient):
                pending[edge] = gradient.add(earlier)
            elif earlier._array_ is None and _is_zero(earlier):
                pending[edge] = connected(gradient, earlier)
            elif gradient._array_ is None and _is_zero(gradient):
                pending[edge] = connected(earlier, gradient)
            else:  # never in place: another branch may hold the same tensor
                pending[edge] = call(add_derivatives, earlier, gradient)


def _run_hooks(hooks: Hooks, gradient: Tensor | None) -> Tensor | None:
    for hook in list(hooks.on_gradient.values()):
        changed = hook(gradient)
        if changed is not None:
            _require_alike(gradient, changed)
            gradient = changed
    return gradient


def _require_alike(gradient: Tensor | None, changed: object) -> None:
    if not isinstance(changed, Tensor):
        raise TypeError(f"a hook must return a tensor or None, not {type(changed).__name__}")
    if gradient is None:
        raise RuntimeError("a hook was given None, since no gradient came, and must return None")
    if not changed._spec_.is_alike(gradient._spec_):
        raise RuntimeError(
            f"a hook changed a gradient from {gradient._spec_} on device {gradient.device} "
            f"to {changed._spec_} on {changed.device}"
        )


def _apply_hooked(node: Node, gradient: Any, wanted: Sequence[Any]) -> Gradients:
    """Hooks see a gradient for each output, and one for each input that is a tensor."""
    assert node.hooks is not None
    is_ported = isinstance(node, Ported)
    incoming = (gradient,)
    if isinstance(node, Ported):
        incoming = tuple(map(gradient.get, range(len(node.outputs))))
    for hook in list(node.hooks.before.values()):
        incoming = _checked(incoming, replaced(incoming, hook(incoming)))
    gradient = (
        Bundle(x for x in enumerate(incoming) if x[1] is not None) if is_ported else incoming[0]
    )
    gradients: list[Any] = [None] * len(node.edges)
    if gradient is not None or type(node) is Leaf:
        apply = _apply_watched if anomaly.mode.enabled else type(node).apply
        gradients = list(apply(node, gradient, wanted))
    is_shown = node.is_tensor if isinstance(node, FunctionNode) else [True] * len(gradients)
    shown = [(at, edge) for at, edge in enumerate(node.edges) if is_shown[at]]
    outgoing = tuple(
        validated(gradients[at], edge.spec, node)
        if edge and edge.spec and isinstance(gradients[at], Tensor)
        else None
        for at, edge in shown
    )
    for hook in list(node.hooks.after.values()):
        outgoing = replaced(outgoing, hook(outgoing, incoming))
    for (at, _), changed in zip(shown, outgoing, strict=True):
        gradients[at] = gradients[at] if gradients[at] is UNREACHED else changed
    return gradients


def _checked(gradients: tuple[Any, ...], changed: tuple[Any, ...]) -> tuple[Any, ...]:
    for old, new in zip(gradients, changed, strict=True):
        if new is not None:
            _require_alike(old, new)
    return changed


def _has_nan(tensor: Tensor) -> bool:
    """In any sample. A tensor without values has none."""
    deferral.flush()
    array = innermost(tensor)._array_
    return array is not None and bool(np.isnan(hardware.on_host(array)).any())


def _apply_watched(node: Node, gradient: Any, wanted: Sequence[Any]) -> Gradients:
    not_replayable("runs in anomaly mode")
    try:
        gradients = node.apply(gradient, wanted)
    except Exception as error:
        error.add_note(f"This happened in {node.name()}. {anomaly.describe(node.origin)}")
        raise
    for position, result in enumerate(gradients):
        if anomaly.mode.check_nan and isinstance(result, Tensor) and _has_nan(result):
            raise RuntimeError(
                f"{node.name()} returned nan values in the gradient of its input {position}. "
                + anomaly.describe(node.origin)
            )
    return gradients
