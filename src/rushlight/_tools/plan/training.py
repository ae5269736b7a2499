"""What PyTorch allocates around its operators: in the engine, in autocast and in optimizers."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

from rushlight._core import dtypes, marks, pytree
from rushlight._core.spec import Spec
from rushlight._core.state import state
from rushlight._core.tensor import Tensor, storage_of
from rushlight._primitives.copies import HALVES
from rushlight._primitives.families import Pointwise
from rushlight._tools.plan.footprints import RULE_TEMPORARIES
from rushlight._tools.plan.memory import GRADIENTS, OTHER
from rushlight._tools.plan.patching import patch
from rushlight._tools.plan.tensors import PlanKind
from rushlight.amp import _casting
from rushlight.amp.autocast_mode import autocast
from rushlight.autograd import _engine, _nodes
from rushlight.autograd._nodes import Node
from rushlight.autograd._pieces import Pieces
from rushlight.autograd._saving import Packed
from rushlight.autograd._tape import PrimitiveNode
from rushlight.nn.utils import clip_grad
from rushlight.optim import Adafactor, Adam
from rushlight.optim._support import Group, GroupwiseOptimizer
from rushlight.utils import checkpoint

__calls__ = marks.Calls.INTERNAL

Original = Callable[..., Any]
# How many copies of a group's parameters a step with `foreach` makes, if not one.
_COPIES = {"SGD": 0, "Adadelta": 2, "Adagrad": 2}


def _narrowed(gradient: Tensor | None, edge: Node | None, result: Spec) -> Tensor | None:
    """Our rules work in float32 on half precision, and leave it to the engine to round."""
    operand = None if edge is None else edge.spec
    is_half = operand is not None and operand.dtype is result.dtype and result.dtype in HALVES
    return gradient.to(result.dtype) if is_half and isinstance(gradient, Tensor) else gradient


def _apply_rule(
    kind: PlanKind, apply: Original, node: PrimitiveNode, gradient: Tensor, *rest: Any
) -> Any:
    """A simple derivative is one kernel, unless it is to be differentiated in turn."""
    primitive = node.plan.primitive
    is_simple = isinstance(primitive, Pointwise) or primitive.linearity or primitive.is_view
    if not (is_simple and kind.is_counting and kind.block_of(gradient)) or state.grad_enabled:
        return apply(node, gradient, *rest)
    with kind.uncounted():
        pairs = zip(apply(node, gradient, *rest), node.edges, strict=True)
        gradients = [_narrowed(each, edge, node.plan.spec) for each, edge in pairs]
        del pairs
    for each in gradients:
        kind.count(each)
    copies = RULE_TEMPORARIES.get(primitive.name, 0)
    if primitive.name == "div" and node.edges[1] is not None:
        copies = 2
    kind.use_scratch(node.plan.spec, copies * node.plan.spec.numel * node.plan.spec.dtype.itemsize)
    return gradients


def _deliver(kind: PlanKind, deliver: Original, pending: Any, edges: Any, *rest: Any) -> None:
    """Gradients are summed in place: the sum counts only once what it replaces is gone."""
    with kind.uncounted():
        deliver(pending, edges, *rest)
    for edge in edges:
        kind.count(pending.get(edge))


def _as_grad(kind: PlanKind, as_grad: Original, spec: Spec, gradient: Tensor) -> Tensor:
    """The first gradient becomes `grad` without a copy, unless it is a part or is taken."""
    if not kind.is_plain(gradient):
        return cast(Tensor, as_grad(spec, gradient))
    with kind.uncounted():
        result: Tensor = as_grad(spec, gradient)
    block = kind.block_of(gradient)
    is_whole = gradient._spec_.is_dense and storage_of(gradient).nbytes == result._spec_.span
    if block and is_whole and block.entry.role != GRADIENTS and not state.grad_enabled:
        storage_of(result).allocation, block.entry.role = block, GRADIENTS
    kind.count(result)
    return result


class _CastWeights(threading.local):
    """Autocast casts each weight once, and keeps that until its outermost block ends."""

    def __init__(self) -> None:
        self.is_enabled: list[bool] = []  # for each open block
        self.casts: dict[tuple[int, object, bool], tuple[Tensor, Tensor]] = {}

    def make(self, init: Original, block: autocast, *args: Any, **kwargs: Any) -> None:
        init(block, *args, **kwargs)
        vars(block)["_caches"] = args[3] if len(args) > 3 else kwargs.get("cache_enabled")

    def enter(self, block_of: Original, block: autocast) -> Any:
        return self._opened(block_of(block), vars(block).get("_caches"))

    def again(self, as_now: Original) -> Any:
        """A checkpoint's second run is in a block of its own."""
        settings, caches = as_now(), self.is_enabled[-1] if self.is_enabled else None
        return lambda: self._opened(settings(), caches)

    @contextlib.contextmanager
    def _opened(self, settings: Any, caches: bool | None) -> Iterator[None]:
        self.is_enabled.append(all(self.is_enabled[-1:]) if caches is None else caches)
        try:
            with settings:
                yield
        finally:
            self.is_enabled.pop()
            if not self.is_enabled:
                self.casts.clear()

    def cast(self, convert: Original, tree: Any, device_type: str, dtype: dtypes.dtype) -> Any:
        def one(x: Any) -> Any:
            is_weight = isinstance(x, Tensor) and x.requires_grad and x.is_leaf
            if not (is_weight and x.dtype is dtypes.float32 and x._view_ is None):
                return convert(x, device_type, dtype)
            if (key := (id(x), dtype, state.grad_enabled)) not in self.casts:
                self.casts[key] = x, convert(x, device_type, dtype)
            return self.casts[key][1]

        is_caching = self.is_enabled and self.is_enabled[-1]
        return pytree.tree_map(one, tree) if is_caching else convert(tree, device_type, dtype)


def _temporaries(
    optimizer: GroupwiseOptimizer, group: Group, params: Sequence[Tensor]
) -> list[int]:
    """The sizes that a step needs besides its state, for parameters of one dtype and device."""
    if group.get("fused"):
        return []
    names = (each.__name__ for each in type(optimizer).__mro__)
    copies = next((_COPIES[name] for name in names if name in _COPIES), 1)
    is_decayed = group.get("weight_decay") and not group.get("decoupled_weight_decay")
    copies += bool(is_decayed or group.get("maximize")) and not isinstance(optimizer, Adam)
    sizes = [each.nbytes for each in params]
    is_default = group.get("foreach") is None and group.get("fused") is None
    has_default = "foreach" in group and params[0].is_cuda and not isinstance(optimizer, Adafactor)
    if group.get("foreach") or (is_default and has_default):
        return copies * sizes
    # One at a time, with a result of the one before still there.
    pairs = itertools.pairwise([0, *sizes]) if copies else ()
    return max(([before, *[size] * (copies + 1)] for before, size in pairs), key=sum, default=[])


def _take_briefly(kind: PlanKind, like: Spec, sizes: list[int], is_fusable: bool) -> None:
    held = [kind.buffer(like, size, OTHER) for size in sizes]
    for block in filter(None, map(kind.block_of, held)):
        block.entry.is_fusable = is_fusable


def _update_groups(kind: PlanKind, update: Original, optimizer: GroupwiseOptimizer) -> None:
    groups = optimizer.param_groups
    if any(group.get("differentiable") for group in groups):
        return update(optimizer)
    with kind.uncounted():
        update(optimizer)
    for group in groups:
        alike = collections.defaultdict(list)
        for param in group["params"]:
            for each in (param, *optimizer.state.get(param, {}).values()):
                kind.count(each)
            if param.grad is not None and kind.is_plain(param.grad):
                alike[param.device, param.dtype].append(param)
        for params in alike.values():
            sizes = _temporaries(optimizer, group, params)
            _take_briefly(kind, params[0]._spec_, sizes, is_fusable="fused" in group)


def _one_result(kind: PlanKind, function: Original, *args: Any) -> Any:
    with kind.uncounted():
        result = function(*args)
    kind.count(result)
    return result


def _unpack(kind: PlanKind, unpack: Original, packed: Packed) -> Any:
    """A rule's saved tensor may be computed again now, or come back from the host."""
    with kind.uncounted(False):
        return unpack(packed)


def count_as_pytorch(kind: PlanKind) -> None:
    patch(_engine, "deliver")(functools.partial(_deliver, kind))
    patch(_nodes, "as_grad")(functools.partial(_as_grad, kind))
    patch(GroupwiseOptimizer, "_update_groups")(functools.partial(_update_groups, kind))
    patch(PrimitiveNode, "apply")(functools.partial(_apply_rule, kind))
    patch(Packed, "tensor")(functools.partial(_unpack, kind))
    for owner, name in ((Pieces, "total"), (clip_grad, "_clip"), (clip_grad, "get_total_norm")):
        patch(owner, name)(functools.partial(_one_result, kind))
    weights = _CastWeights()
    patch(autocast, "__init__")(weights.make)
    patch(autocast, "_block")(weights.enter)
    patch(checkpoint, "as_now")(weights.again)
    patch(_casting, "cast")(weights.cast)
