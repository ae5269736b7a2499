"""The level that differentiates. It keeps a tape and, in forward mode, tangents.

Plain autograd is this level at the bottom of every stack, where tensors need no wrappers.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from threading import get_ident
from typing import Any

from rushlight._core import dispatch, mutation
from rushlight._core import state as thread
from rushlight._core.dispatch import call, link_view
from rushlight._core.interpreters import interpret
from rushlight._core.kinds import ZERO, Beneath, Composite, Level, unwrap_closed, values_of
from rushlight._core.primitive import Plan
from rushlight._core.spec import Spec
from rushlight._core.stack import Handler, Interpreter, Rank, make_permanent
from rushlight._core.state import state
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives.families import Pointwise
from rushlight._primitives.pointwise import add_derivatives
from rushlight.autograd import _engine as engine
from rushlight.autograd import _tape as tape
from rushlight.autograd._nodes import Node
from rushlight.autograd._saving import packed
from rushlight.autograd._tangents import Tangents, paused


class Differentiate(Level):
    """A reverse level turns gradients on inside it, but beneath it only if they were on before."""

    def __init__(self, *, is_forward: bool = False) -> None:
        self.tangents = Tangents() if is_forward else None
        self._was_enabled = state.grad_enabled
        self.allows_grad = state.grad_enabled or is_forward

    def __enter__(self) -> Differentiate:
        state.grad_enabled = self._was_enabled or self.tangents is None
        return super().__enter__()

    def __exit__(self, *exception: object) -> None:
        super().__exit__()
        state.grad_enabled = self._was_enabled
        if self.tangents is not None:
            self.tangents.close()

    def lift(self, value: Any) -> Any:
        """A tensor from beneath as a constant of this level."""
        if not isinstance(value, Tensor) or (
            value._array_ is None and (value._kind_ is self or isinstance(value._kind_, Composite))
        ):
            return value
        return self.wrapper(value, value._spec_)

    def admit(self, tensor: Tensor) -> Tensor:
        """An input. It wraps a view, so that it is told from the same tensor in another role."""
        with Beneath(self.allows_grad):
            return self.lift(tensor.view_as(tensor))

    def variable(self, tensor: Tensor) -> tuple[Tensor, Node]:
        """An input to differentiate by, and the node at which its gradient arrives."""
        variable = self.admit(tensor).requires_grad_()
        return variable, variable._leaf_

    def node_of(self, value: Any) -> Node | None:
        return tape.history(value) if self.owns(value) else None

    def values(self, tensor: Tensor, how: str) -> Array:
        return values_of(self.escaped(tensor), how)

    def process(
        self, below: Handler, plan: Plan, operands: Sequence[Any], into: Tensor | None
    ) -> Tensor:
        shared = operands[0] if plan.is_view else into
        if shared is None or self.owns(shared):
            lifted = list(map(self.lift, operands))
            return _differentiated(plan, lifted, into, self._beneath, self.tangents)
        if into is not None and any(map(self._varies, operands)):
            raise RuntimeError(
                f"{plan.primitive} cannot write a value that is being differentiated into a tensor "
                "from outside the transformed function; make that tensor inside, or pass it in"
            )
        with Beneath(self.allows_grad):
            return interpret(plan.primitive, list(map(self.unwrapped, operands)), plan.params, into)

    def _varies(self, value: Any) -> bool:
        has_tangent = self.owns(value) and self.tangents is not None and self.tangents.has(value)
        return has_tangent or (state.grad_enabled and self.node_of(value) is not None)

    def _beneath(self, plan: Plan, operands: Sequence[Any], into: Tensor | None) -> Tensor:
        inner = [each._inner_ if isinstance(each, Tensor) else each for each in operands]
        with Beneath(self.allows_grad):
            result = interpret(
                plan.primitive, inner, plan.params, None if into is None else into._inner_
            )
        if into is None:
            return self.wrapper(result, result._spec_)
        into._spec_, into._storage_ = (
            result._spec_,
            result._storage_,
        )  # `out=` may have been resized
        return into


def _differentiated(
    plan: Plan,
    operands: Sequence[Any],
    into: Tensor | None,
    beneath: Handler,
    tangents: Tangents | None,
) -> Tensor:
    if tangents is not None and get_ident() in tangents.paused_in:
        tangents = None
    if into is not None:
        if tangents is not None and any(map(tangents.has, (into, *operands))):
            return _write_with_tangent(plan, operands, into, beneath, tangents)
        node = tape.before_write(plan, operands, into) if state.grad_enabled else None
        beneath(plan, operands, into)
        if node is not None:
            tape.after_write(node, into)
            _offer_to_hooks(node)
        return into
    is_hooked = state.stack.by_rank[Rank.SAVED_TENSORS]
    if is_hooked and state.grad_enabled and tangents is None and not plan.is_view:
        node = tape.record(plan, operands, None)
        if node is not None and not node.recipe.saves_result:
            _offer_to_hooks(node)  # before the kernel, which a checkpoint may have no use for
            result = beneath(plan, operands, None)
            result._node_ = node
            return result
    result = beneath(plan, operands, None)
    if plan.is_view:
        if tangents is not None:
            tangents.pass_to_view(plan, operands[0], result)
        link_view(plan, operands[0], result)
        if is_hooked and getattr(result._node_, "saved", None):
            _offer_to_hooks(result._node_)
        return result
    node = tape.record(plan, operands, result) if state.grad_enabled else None
    if tangents is not None and plan.spec.dtype._differentiable:
        with paused(tangents):
            tangent = _pushed(plan, operands, list(map(tangents.of, operands)), result)
        if tangent is not None:
            tangents.give(result, tangent)
            if node is not None and node.saved is not None and node.recipe.saves_result:
                node.saved[tape.RESULT][0]._dual_ = result._dual_
    if is_hooked:
        _offer_to_hooks(node)
    return result


def _offer_to_hooks(node: Any) -> None:
    if node is not None and state.stack.by_rank[Rank.SAVED_TENSORS]:
        node.saved = {at: (packed(value), version) for at, (value, version) in node.saved.items()}


def _write_with_tangent(
    plan: Plan, operands: Sequence[Any], target: Tensor, beneath: Handler, tangents: Tangents
) -> Tensor:
    if not mutation.is_copy(plan, operands, target):
        return mutation.as_copy(plan, operands, target)
    with paused(tangents):
        tangent = tangents.of(operands[1])
        _differentiated(plan, operands, target, beneath, None)
        if target._spec_.dtype._differentiable:
            tangent = target.new_zeros(()) if tangent is None else tangent.clone()
            tangents.overwrite(target, fitted(tangent, target._spec_))
    return target


def fitted(tangent: Tensor, spec: Spec) -> Tensor:
    """A tangent with its primal's shape, dtype and device."""
    if tangent._spec_.dtype.is_complex and not spec.dtype.is_complex:
        tangent = tangent.real
    tangent = tangent.to(device=spec.device, dtype=spec.dtype)
    return tangent if tangent._spec_.shape == spec.shape else tangent.expand(spec.shape)


def _pushed(
    plan: Plan, operands: Sequence[Any], tangents: list[Tensor | None], result: Tensor
) -> Tensor | None:
    """The tangent of a result."""
    primitive = plan.primitive
    moving = {at: t for at, t in enumerate(tangents) if t is not None and primitive.rule_for(at)}
    if not moving:
        return None
    if primitive.linearity == "joint":
        arguments = [
            moving[at] if at in moving else _zero_for(each) if primitive.rule_for(at) else each
            for at, each in enumerate(operands)
        ]
        terms = [call(primitive, *arguments, *plan.params)]
    elif primitive.linearity == "each":
        terms = [
            call(primitive, *operands[:at], tangent, *operands[at + 1 :], *plan.params)
            for at, tangent in moving.items()
        ]
    elif isinstance(primitive, Pointwise):
        node, terms = tape.node_over(plan, operands, moving, result), []
        for at, tangent in moving.items():
            rule, arguments = node.rule_and_arguments(at)
            tangent = tangent.to(device=plan.spec.device, dtype=plan.common)
            terms.append(rule(tangent, *arguments))
    else:
        terms = [_transposed(tape.node_over(plan, operands, moving, result), moving, result)]
    total = functools.reduce(functools.partial(call, add_derivatives), terms)
    is_shared = any(total is each for each in moving.values())  # the user may write to either
    return fitted(total.clone() if is_shared else total, result._spec_)


def _zero_for(operand: Any) -> Any:
    return ZERO.new(operand._spec_) if isinstance(operand, Tensor) else 0


def _transposed(node: tape.PrimitiveNode, tangents: dict[int, Tensor], result: Tensor) -> Tensor:
    """A reverse rule is linear in its gradient, so its own reverse is the forward rule."""
    with Differentiate() as level:
        gradient, leaf = level.variable(zero := result.new_zeros(result.shape))
        pulled, seeds = node.apply(gradient, node.edges), []
        for at, tangent in tangents.items():
            root = level.node_of(engine.validated(pulled[at], tangent._spec_, node))
            seeds += [] if root is None else [(root, tangent)]
    return engine.gradients_at([leaf], seeds).get(leaf, unwrap_closed(zero))


class _Autograd(Interpreter):
    """Plain autograd, with the tangents of the process's dual level."""

    rank = Rank.AUTOGRAD

    def process(
        self, below: Handler, plan: Plan, operands: Sequence[Any], into: Tensor | None
    ) -> Tensor:
        return _differentiated(plan, operands, into, below, thread.dual_level and state.dual)


make_permanent(_Autograd())
dispatch.tape = tape
