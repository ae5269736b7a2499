"""Copies a tape with symbols for its sizes, so that the engine's calls on it can be recorded."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._compiler.capture import rebuild
from rushlight._compiler.capture.deferred.lazy_tape import LazyTape, lazy_tape_behind
from rushlight._compiler.capture.deferred.tape_signature import TapeSignature, edges_of
from rushlight._compiler.capture.generalization import Template
from rushlight._compiler.capture.recorder import SymbolicRecorder
from rushlight._compiler.capture.tape_record import Address
from rushlight._core.dispatch import call
from rushlight._core.interpreters import Execution
from rushlight._core.patterns import Substitution, map_sizes
from rushlight._core.spec import Spec
from rushlight._core.state import clean_state, push, state
from rushlight._core.tensor import Tensor
from rushlight._primitives import copies, pointwise
from rushlight.autograd import _engine as engine
from rushlight.autograd._nodes import Gradients, Node, as_grad, by_age
from rushlight.autograd._tape import RESULT, PrimitiveNode, WriteThroughView, history

# Their floats are symbols from the start, since a weight in the loss may change at any step.
_SCALINGS = (pointwise.mul, pointwise.div)
Maker = Callable[[list[Any]], Node | list[Node]]  # of a node or a lazy tape's nodes, from its edges


class _Identity(Node):
    __slots__ = ()

    def apply(self, gradient: Tensor, wanted: Sequence[object]) -> Gradients:
        return (gradient,)


class TapeCopy:
    """Its tensors are placeholders, and the inputs of its recorder's graph."""

    def __init__(self, signature: TapeSignature, template: Template, varying: set[int]) -> None:
        self._symbols, self._varying = template.symbols, varying
        self.recorder = SymbolicRecorder([], template.symbols)
        self.free: list[int] = []  # the positions of the numbers that became symbols
        self._positions, sizes = itertools.count(), iter(template.sizes)
        self._sized = (map_sizes(each, lambda _: next(sizes)) for each in signature.sized)
        gradients = [self.recorder.new_input(next(self._sized)) for _ in signature.seeds]
        older = signature.ends
        makers = {node: self._maker(node, node in older) for node in signature.nodes}
        made: dict[object, Any] = {}
        for node in sorted(signature.nodes, key=by_age):
            made[node] = makers[node]([] if node in older else [*map(made.get, edges_of(node))])
        for gradient, node in zip(gradients, signature.histories, strict=True):
            gradient._node_ = made.get(node)
        self.seeds = [(made[x], g) for (x, _), g in zip(signature.seeds, gradients, strict=True)]
        self.targets = [
            None if at is None else made[signature.nodes[at]] for at in signature.targets
        ]
        self.addresses: dict[Node, Address] = {}
        for at, node in enumerate(signature.nodes):
            if isinstance(node, LazyTape):
                own = range(node.record.first_step, len(made[node]))
                self.addresses |= {made[node][inner]: (at, inner) for inner in own}
            else:
                self.addresses[made[node]] = at, None

    def _maker(self, node: Node | LazyTape, is_older: bool) -> Maker:
        """It takes sizes, numbers and tensors in the signature's order."""
        if isinstance(node, LazyTape):
            values = Substitution(
                [*next(self._sized), *(self._number(x, True) for x in node.numbers)]
            )
            held = [self.recorder.new_input(values.of(slot.spec)) for slot in node.record.slots]
            return lambda edges: node.record.nodes(edges, values, lambda at: (held[at], 0))
        if isinstance(node, PrimitiveNode) and not is_older:
            return self._primitive_maker(node)
        spec = next(self._sized)
        if isinstance(node, WriteThroughView) and not is_older:
            return functools.partial(WriteThroughView, spec=spec, path=next(self._sized))
        if lazy_tape_behind(node) and not is_older:
            position = node.position  # type: ignore[attr-defined]
            return lambda edges: _Identity([edges[0][position]], spec)
        return functools.partial(_Identity, spec=spec)

    def _primitive_maker(self, node: PrimitiveNode) -> Maker:
        plan, saved = next(self._sized), dict[int, tuple[object, int | None]]()
        spec = plan.spec if node.spec is node.plan.spec else next(self._sized)
        for position, (value, version) in (node.saved or {}).items():
            if version is None:
                saved[position] = self._number(value, plan.primitive in _SCALINGS), None
                continue
            usual, own = (
                x.spec if position == RESULT else x.operands[position] for x in (node.plan, plan)
            )
            layout = own if value._spec_ is usual else next(self._sized)
            saved[position] = self.recorder.new_input(layout), 0
        needs_gradient = node.recipe.needs_gradient
        return lambda edges: rebuild.primitive_node(edges, spec, plan, needs_gradient, saved)

    def _number(self, value: float, is_scaling: bool) -> float:
        position = next(self._positions)
        if position not in self._varying and not (is_scaling and type(value) is float):
            return value
        self.free.append(position)
        return self._symbols.symbol(value)

    def gradients(
        self, is_for_leaves: bool, create_graph: bool
    ) -> tuple[list[Tensor | None], list[Node | None]]:
        """Run the engine. Gives a copy of each target's gradient, and the original's history."""

        def copied(gradient: Tensor, spec: Spec) -> Tensor:
            if is_for_leaves:
                return as_grad(spec, gradient)
            return call(copies.convert, gradient, gradient._spec_.like())

        with clean_state():
            push(Execution(self.recorder))
            state.grad_enabled = False
            targets = filter(None, self.targets)
            found = engine.gradients_of_leaves(targets, self.seeds, create_graph, create_graph)
            return (
                [copied(found[x], x.spec) if x in found else None for x in self.targets],
                [history(found[x]) if x in found else None for x in self.targets],
            )

    def spent(self, is_for_leaves: bool) -> list[Address]:
        """The nodes whose tensors the pass frees. One for the leaves frees all that it reaches."""
        for node in engine.reachable(dict(self.seeds), -1) if is_for_leaves else ():
            node.release()
        return [address for node, address in self.addresses.items() if node.is_released]
