"""The tape: it gives results their history, through views and writes too."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from rushlight._core import deferral, generated
from rushlight._core import tensor as tensor_base
from rushlight._core.kinds import ZERO, Level, kind_of
from rushlight._core.primitive import Plan, Primitive, Rule, plan_table, remember
from rushlight._core.spec import Spec
from rushlight._core.stack import Rank
from rushlight._core.state import state, using
from rushlight._core.tensor import Tensor, View, alias, counter_of, version_of
from rushlight._primitives import copies
from rushlight.autograd import _anomaly as anomaly
from rushlight.autograd._nodes import (
    Gradients,
    Node,
    next_sequence,
    released_error,
    unpack,
    with_history,
)
from rushlight.autograd._paths import Path, follow, laid_out, path_of, suits_any_strides, zeroed

RESULT = -1  # stands for the result among the positions of operands
_new, _anomaly_mode = object.__new__, anomaly.mode
_RECIPES: dict[Plan, dict[int, Recipe | None]] = plan_table()  # by which operands need gradients
_NO_RECIPES: dict[int, Recipe | None] = {}


@dataclass(slots=True)
class RuleCall:
    """How a derivative rule is called."""

    rule: Rule
    arguments: list[Any]  # with gaps
    from_saved: list[tuple[int, int]]  # a gap, and the position of the value that fills it
    from_plan: list[tuple[int, int | slice]]  # a gap, and where in the plan's arguments to look
    direction: int | None = None  # the place of the argument `is_forward`
    wanted: int | None = None  # the place of that argument, in a rule for all the operands


class Recipe:
    """What a call saves and how its rules are called, given which operands need gradients.

    It has no sizes in it, so plans that differ only in those share it.
    """

    __slots__ = (
        "calls",
        "is_joint",
        "is_real",
        "kept",
        "may_fuse",
        "needs_gradient",
        "saves_result",
        "saves_tensors",
    )

    def __init__(self, plan: Plan, needs_gradient: int) -> None:
        self.needs_gradient, count = needs_gradient, len(plan.operands)
        self.calls = [
            _rule_call(plan, position) if needs_gradient >> position & 1 else None
            for position in range(count)
        ]
        sources = {source for each in self.calls if each for _, source in each.from_saved}
        self.kept = sorted(sources - {RESULT})
        self.saves_result = RESULT in sources
        specs = (each for each in (plan.spec, *plan.operands) if isinstance(each, Spec))
        self.is_real = not any(spec.dtype.is_complex for spec in specs)
        self.is_joint = any(each and each.wanted is not None for each in self.calls)
        self.may_fuse = bool(sources)
        saves_operands = any(isinstance(plan.operands[position], Spec) for position in self.kept)
        self.saves_tensors = (
            self.saves_result or saves_operands
        ) and not plan.primitive.saves_constants


def _rule_call(plan: Plan, position: int) -> RuleCall | None:
    primitive, count = plan.primitive, len(plan.operands)
    last = len(primitive.operand_names) - 1
    rule, names = primitive.rule_for(position), primitive.derivative_names[min(position, last)]
    if rule is None or names is None:
        return None
    places: dict[str, int | slice] = dict(zip(primitive.param_names, itertools.count(count)))
    sources = {"out": range(RESULT, RESULT + 1)}
    for index, name in enumerate(primitive.operand_names):
        starred = primitive.is_variadic and index == last
        places[f"{name}_spec"] = slice(index, count) if starred else index
        sources[name] = range(index, count if starred else index + 1)
    call = RuleCall(rule, [], [], [])
    for name in names:
        if name in places:
            call.from_plan.append((len(call.arguments), places[name]))
        if name == "wanted":
            call.wanted = len(call.arguments)
        if name == "is_forward":
            call.direction = len(call.arguments)
            call.arguments.append(False)
        elif name not in sources:
            call.arguments.append(position - last)  # which stays for the name "position"
        for source in sources.get(name, ()):
            call.from_saved.append((len(call.arguments), source))
            call.arguments.append(None)
    if plan.spec.dtype in copies.HALVES and call.from_saved and not primitive.rounds_once:
        call.rule = functools.partial(_in_float32, rule)
    return call


def _in_float32(rule: Rule, *arguments: object) -> Tensor:
    """The engine rounds the result, after it has summed over any broadcast dimensions."""
    return rule(*map(copies.widened, arguments))


@functools.lru_cache(maxsize=1024)
def _conjugating(primitive: Primitive, rule: Rule) -> Rule:
    """The rule for complex operands. It is always the same object, by which its code is found."""
    return lambda gradient, *arguments: primitive.pull_back(rule, gradient, arguments)


@functools.lru_cache(maxsize=4096)
def _recipes_of(*kinds: object) -> dict[int, Recipe | None]:
    return {}


def recipe_for(plan: Plan, needs_gradient: int) -> Recipe | None:
    """None if no rule would run."""
    if (recipes := _RECIPES.get(plan)) is None:
        kinds = [each.dtype if type(each) is Spec else each for each in plan.operands]
        recipes = remember(_RECIPES, plan, _recipes_of(plan.primitive, plan.spec.dtype, *kinds))
    if needs_gradient not in recipes:
        recipe = Recipe(plan, needs_gradient)
        recipes[needs_gradient] = recipe if any(recipe.calls) else None
    return recipes[needs_gradient]


class PrimitiveNode(Node):
    __slots__ = ("index", "plan", "recipe", "saved")
    takes_lazy_zeros = True
    index: int  # set only for a piece from `split` or `unbind`: its `output_nr`
    plan: Plan
    recipe: Recipe
    saved: dict[int, tuple[Any, int | None]] | None  # by position: a value and a tensor's version

    def apply(self, gradient: Tensor, wanted: Sequence[Any]) -> Gradients:
        plan = self.plan
        if self.saved is None:
            raise released_error(self.name())
        recipe = self.recipe
        if recipe.is_joint:
            return self._apply_jointly(gradient, wanted)
        if gradient._spec_.dtype is not plan.spec.dtype:  # it was written into another dtype
            gradient = gradient.to(plan.spec.dtype)
        is_fused = plan.generated_work and recipe.may_fuse and is_eager()
        gradients: list[Tensor | None] = []
        for position, each in enumerate(recipe.calls):
            if each is None or not wanted[position]:
                gradients.append(None)
                continue
            rule, arguments = each.rule, each.arguments and self._filled(each)
            if not recipe.is_real:
                rule = _conjugating(plan.primitive, rule)
            fused = is_fused and generated.run(rule, (gradient, *arguments), least_calls=2)
            result = fused[0] if fused else rule(gradient, *arguments)
            spec = plan.operands[position]
            if result._spec_.dtype.is_complex and not spec.dtype.is_complex:
                result = result.real
            if plan.crosses_devices and spec.ndim:  # the engine moves a scalar's, once it is summed
                result = result.to(spec.device)
            gradients.append(result)
        return gradients

    def _apply_jointly(self, gradient: Tensor, wanted: Sequence[Any]) -> Gradients:
        calls = self.recipe.calls
        first = next(filter(None, calls))
        assert first.wanted is not None
        arguments = self._filled(first)
        arguments[first.wanted] = [
            bool(x and is_wanted) for x, is_wanted in zip(calls, wanted, strict=True)
        ]
        gradients: Gradients = first.rule(gradient, *arguments)
        return gradients

    def zeros(self) -> Gradients:
        """What `apply` comes to for a lazy zero, if nothing is recorded."""
        pairs = zip(self.recipe.calls, self.edges, strict=True)
        return [ZERO.new(x.spec) if call and x and x.spec else None for call, x in pairs]

    def rule_and_arguments(self, position: int) -> tuple[Rule, list[Any]]:
        """For forward mode, which gives the rule a tangent."""
        call = self.recipe.calls[position]
        assert call is not None
        arguments = self._filled(call)
        if call.direction is not None:
            arguments[call.direction] = True
        return call.rule, arguments

    def _filled(self, call: RuleCall) -> list[Any]:
        """A rule finds all that it names on the gradient's device, a CPU scalar too."""
        arguments, is_taped = call.arguments.copy(), state.grad_enabled
        for gap, place in call.from_plan:
            arguments[gap] = self.plan.arguments[place]
        for gap, source in call.from_saved:
            value, version = self.saved[source]  # type: ignore[index]
            if version is not None:
                value = unpack(
                    self, value, version, self if source == RESULT and is_taped else None
                )
                if is_taped and source != RESULT and value._node_ is not self.edges[source]:
                    value = with_history(value, self.edges[source])
            if self.plan.crosses_devices and isinstance(value, Tensor):
                value = value.to(self.plan.spec.device)
            arguments[gap] = value
        return arguments

    def release(self) -> None:
        if self.recipe.saves_tensors:
            self.saved = None

    @property
    def is_released(self) -> bool:
        return self.saved is None

    def name(self) -> str:
        return self.plan.primitive.name.title().replace("_", "") + "Backward0"


def is_eager() -> bool:
    """Whether a rule's calls would go straight to the kernels, unseen by any tape or queue."""
    return state.stack.is_empty and not state.grad_enabled and deferral.queue is None


class WriteThroughView(Node):
    """A base after a write through a view. Its edges are the old base and the written value."""

    __slots__ = ("path",)

    def __init__(self, edges: Sequence[Node | None], spec: Spec, path: Path) -> None:
        super().__init__(edges, spec)
        self.path = path

    def apply(self, gradient: Tensor, wanted: Sequence[Any]) -> Gradients:
        assert self.spec is not None
        if state.grad_enabled and suits_any_strides(self.path):  # so that the tape gets no writes
            return zeroed(self.path, gradient) if wanted[0] else None, follow(self.path, gradient)
        rest = laid_out(gradient, self.spec, self.path)
        shown = follow(self.path, rest)
        written = shown.clone()
        if (
            shown._spec_.repeats_elements
        ):  # filled through an expanded view: count each element once
            layout = zip(shown.shape, shown.stride(), strict=True)
            written = written / math.prod(size for size, stride in layout if not stride)
        if wanted[0]:
            shown.zero_()
        return rest if wanted[0] else None, written

    def name(self) -> str:
        return "CopySlices"


def history(tensor: Tensor) -> Node | None:
    """The tensor's node. A view first catches up with any write to its base."""
    view = tensor._view_
    if view is not None and view.version != tensor._counter_[0]:  # type: ignore[index]
        if not view.tracked and tensor._node_ is not None:
            _check_base_unwritten(view, tensor)
        view.version = version_of(tensor)
        if view.base._storage_ is not tensor._storage_:  # one of them was given new `data`
            tensor._view_ = None
        elif view.tracked and view.base_node is not view.base._node_:
            view.base_node = view.base._node_
            _replay_path(view, tensor)
    return tensor._node_


def from_its_base(view: Tensor) -> Tensor:
    """Have a view take its history from its base at the next use, not from the view before it."""
    if view._view_ is not None and view._view_.parent is not None:
        view._view_.version, view._view_.base_node = -1, None
    return view


def _replay_path(view: View, tensor: Tensor) -> None:
    """It is taken at the tensor's own level, whichever others have opened or closed since."""
    levels, enabled, kind = state.stack.levels, state.grad_enabled, kind_of(tensor)
    if isinstance(kind, Level):
        levels = levels[: levels.index(kind) + 1] if kind in levels else (*levels, kind)
    state.grad_enabled = True
    try:
        with using(Rank.TRANSFORM, levels if isinstance(kind, Level) else ()):
            set_history(tensor, follow(path_of(view), view.base)._node_)
    finally:
        state.grad_enabled = enabled


def _check_base_unwritten(view: View, tensor: Tensor) -> None:
    """Only the user's backward knows this view's derivative, so its path cannot be replayed."""
    node = view.base._node_
    if (
        node
        and node.edges
        and node is not view.base_node
        and view.base._storage_ is tensor._storage_
    ):
        raise RuntimeError(
            "a custom Function returned a view of a tensor that has since been modified in-place; "
            "return a clone() from its forward"
        )


def set_history(tensor: Tensor, node: Node | None) -> None:
    """Hooks stay with the old value, but `retain_grad` follows the tensor."""
    old, tensor._node_ = tensor._node_, node
    if node and old and old.hooks and old.hooks.retained:
        node.ensure_hooks().retained, old.hooks.retained = old.hooks.retained, None


def check_writable(target: Tensor, needs_gradient: bool) -> None:
    """Refuse a write, made with gradients on, whose history could not be kept."""
    node, view = history(target), target._view_
    base_node = node if view is None else view.base._node_
    if base_node is not None and not base_node.edges:
        subject = "a leaf tensor" if view is None else "a view of a leaf tensor"
        raise RuntimeError(
            f"{subject} that requires grad cannot be used in an in-place operation; "
            "write under no_grad(), or clone() it first"
        )
    if view is not None and not view.tracked and (needs_gradient or base_node is not None):
        raise RuntimeError(
            "a view that was made with gradients off cannot be modified in-place with gradients "
            "on; make the view and write to it in the same mode"
        )


def rewrite_history(target: Tensor, node: Node) -> None:
    """Make `node` the history of the elements of `target`, in its base too if it is a view."""
    view = target._view_
    if view is None:
        set_history(target, node)
    else:
        base = view.base
        set_history(base, WriteThroughView((base._node_, node), base._spec_, path_of(view)))
        view.version = -1


def record(plan: Plan, operands: Sequence[Any], result: Tensor | None) -> PrimitiveNode | None:
    """The node for a call, if it needs one. A `result` that already exists gets it as history."""
    if not plan.spec.dtype._differentiable:
        return None
    edges, needs_gradient, bit = [], 0, 1
    for operand in operands:
        edge = None
        if isinstance(operand, Tensor):
            edge = operand._node_ if operand._view_ is None else history(operand)
            if edge is not None:
                needs_gradient += bit
        edges.append(edge)
        bit += bit
    if not needs_gradient:
        return None
    recipe = _RECIPES.get(plan, _NO_RECIPES).get(needs_gradient) or recipe_for(plan, needs_gradient)
    if recipe is None:
        return None
    saved: dict[int, tuple[Any, int | None]] = {}
    for position in recipe.kept:
        value = operands[position]
        if isinstance(value, Tensor):
            saved[position] = value, 0 if value._counter_ is None else value._counter_[0]
        else:
            saved[position] = value, None
    node = _new(PrimitiveNode)
    node.plan = plan
    node.recipe = recipe
    node.saved = saved
    node.edges = edges
    node.spec = plan.spec
    node.hooks = None
    node.sequence = next_sequence()
    node.origin = anomaly.call_stack() if _anomaly_mode.enabled else None
    if result is not None:
        result._node_ = node
        if recipe.saves_result:
            saved[RESULT] = _saved_result(result)
    return node


def record_unary(plan: Plan, x: Tensor, result: Tensor) -> None:
    """`record`, without its loops. It serves once `record` has made the plan's recipe."""
    recipe = _RECIPES.get(plan, _NO_RECIPES).get(1)
    if (edge := x._node_ if x._view_ is None else history(x)) is None:
        return
    if recipe is None or _anomaly_mode.enabled:
        record(plan, (x,), result)
        return
    node = result._node_ = _new(PrimitiveNode)
    node.plan, node.recipe, node.spec = plan, recipe, plan.spec
    node.edges = (edge,)
    node.hooks = node.origin = None
    node.sequence = next_sequence()
    saved = node.saved = {0: (x, x._counter_[0] if x._counter_ else 0)} if recipe.kept else {}
    if recipe.saves_result:
        saved[RESULT] = _saved_result(result)


def _saved_result(result: Tensor) -> tuple[Tensor, int]:
    """A result without its history, which would be a cycle, and its version."""
    if result._array_ is not None:
        saved = _new(tensor_base._concrete)  # `alias`, without making a storage
    elif result._kind_ is state.stack.fake_kind:
        saved = _new(type(result))
        saved._kind_, saved._inner_ = result._kind_, None
    else:
        return alias(result), version_of(result)
    saved._array_, saved._spec_, saved._offset_ = result._array_, result._spec_, result._offset_
    saved._storage_ = result._storage_
    saved._node_ = saved._view_ = saved._grad = None
    counter = saved._counter_ = result._counter_ = result._counter_ or [0]
    return saved, counter[0]


def node_over(
    plan: Plan, operands: Sequence[Any], varying: Collection[int], result: Tensor
) -> PrimitiveNode:
    """A node on no tape, whose rules for the `varying` operands forward mode borrows."""
    edges = [Node((), spec) if at in varying else None for at, spec in enumerate(plan.operands)]
    node, key = PrimitiveNode(edges, plan.spec), sum(1 << at for at in varying)
    node.plan = plan
    node.recipe = _RECIPES.get(plan, {}).get(key) or recipe_for(plan, key) or Recipe(plan, key)
    node.saved = {at: (value, None) for at, value in (*enumerate(operands), (RESULT, result))}
    return node


def before_write(plan: Plan, operands: Sequence[Any], target: Tensor) -> PrimitiveNode | None:
    node = record(plan, operands, None)
    if not operands or target is not operands[0]:
        if node is not None or history(target) is not None:
            raise RuntimeError(
                f"{plan.primitive} with out= cannot be differentiated, but one of its "
                "arguments requires grad"
            )
        return None
    if target._view_ is not None or (target._node_ is not None and not target._node_.edges):
        check_writable(target, node is not None)
    if node is None and target._node_ is not None:  # its old value no longer matters
        node = record(copies.copy.plan((target._spec_, int)), (target, 0), None)
    if node is None or node.saved is None or not target._spec_.dtype._differentiable:
        return None
    if node.saved:
        counter = counter_of(target)
        for position, (value, version) in node.saved.items():
            if version is not None and value._counter_ is counter:
                node.saved[position] = value.clone(), 0
        node.sequence = next_sequence()  # it must be younger than those clones
    node.spec = target._spec_
    return node


def after_write(node: PrimitiveNode, target: Tensor) -> None:
    if node.saved is not None and node.recipe.saves_result:
        node.saved[RESULT] = alias(target), version_of(target)
    rewrite_history(target, node)
