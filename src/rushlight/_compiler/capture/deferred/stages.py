"""Splits a backward pass at its hooks and custom functions, so that the rest can be repeated.

    loss <- 200 nodes <- a custom Function <- 90 nodes   ->   a record; the engine; a record

The stages run from young to old, as the engine's nodes do, and share its pending gradients.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from typing import Any

from rushlight._compiler import tuning
from rushlight._compiler.capture.deferred.lazy_tape import (
    GradientNode,
    LazyTape,
    ResultNode,
    lazy_tape_behind,
)
from rushlight._compiler.capture.deferred.tape_signature import Seeds, edges_of
from rushlight._compiler.capture.folds import FoldedNode
from rushlight._core.tensor import Tensor
from rushlight.autograd import _engine as engine
from rushlight.autograd._nodes import UNREACHED, Leaf, Node, by_age
from rushlight.autograd._pieces import Pieces
from rushlight.autograd._tape import PrimitiveNode, WriteThroughView

# Takes a stage's seeds, the nodes that it leads to, and its own. It gives the gradients at the
# former from a record, or else a block in which the engine is to run the stage.
Repeat = Callable[
    [Seeds, list[Node], Collection[object]], list[Tensor | None] | AbstractContextManager[None]
]
_BUILT_IN = PrimitiveNode, WriteThroughView, GradientNode, ResultNode, LazyTape


class Stages:
    def __init__(self, nodes: list[Any], stops: Collection[Node], repeat: Repeat) -> None:
        """`nodes` are in the order in which they run, and `stops` must go through the engine."""
        self.needed: dict[Any, None] = dict.fromkeys(nodes)
        self._nodes, self._stops, self._repeat = nodes, stops, repeat
        self._lazy = [node for node in nodes if type(node) is LazyTape]

    def order(self, pending: dict[Node, Any], pooled: dict[Node, Pieces]) -> Iterator[Node]:
        waiting: list[Node] = []  # leaves, whose gradients are whole at the end of the stage
        stage: list[Any] = []
        for node in self._nodes:
            if type(node) is Leaf:
                waiting.append(node)
            elif node not in self._stops:
                stage.append(node)
            else:
                yield from self._run(stage, pending, pooled)
                yield from waiting
                yield from self._for_the_engine([node])
                waiting, stage = [], []
        yield from self._run(stage, pending, pooled)
        yield from waiting

    def _run(
        self, stage: list[Any], pending: dict[Node, Any], pooled: dict[Node, Pieces]
    ) -> Iterator[Node]:
        stage = self._with_made_nodes(stage)
        if len(stage) < tuning.MIN_STAGE and LazyTape not in map(type, stage):
            yield from self._for_the_engine(stage)
            return
        inside = set(stage)
        for node in [node for node in pooled if node in inside]:
            engine.deliver(pending, (node,), (pooled.pop(node).total(),), self.needed, None)
        seeds = [(node, pending[node]) for node in stage if pending.get(node) is not None]
        edges = dict.fromkeys(itertools.chain.from_iterable(map(edges_of, stage)))
        ends: list[Any] = [edge for edge in edges if edge not in inside and edge in self.needed]
        is_whole = seeds and ends and LazyTape not in map(type, ends)
        outcome = self._repeat(seeds, ends, inside) if is_whole else contextlib.nullcontext()
        if isinstance(outcome, list):
            for node, _ in seeds:
                del pending[node]
            if LazyTape in map(type, stage):  # only some of whose nodes may have been reached
                outcome = [UNREACHED if each is None else each for each in outcome]
            engine.deliver(pending, ends, outcome, self.needed, None)
        else:
            del seeds  # which would outlive their use
            with outcome:
                yield from self._for_the_engine(stage)

    def _for_the_engine(self, stage: list[Any]) -> list[Node]:
        for node in stage if self._lazy else ():
            if tape := node if type(node) is LazyTape else lazy_tape_behind(node):
                tape.nodes()
        return self._with_made_nodes(stage)

    def _with_made_nodes(self, stage: list[Any]) -> list[Any]:
        """With a lazy tape's own nodes in its place, once they have been made."""
        made = {x: x.made[x.record.first_step :][::-1] for x in self._lazy if x.made}
        for nodes in made.values():
            self.needed.update(dict.fromkeys(nodes))
        if not made:
            return stage
        taken = set(itertools.chain(*made.values()))  # those that stood in for one, too
        return [own for node in stage if node not in taken for own in made.get(node, (node,))]


def _is_one_node(tape: LazyTape) -> bool:
    """Whether all gradients that enter it reach all that it leads to."""
    return tape.record.is_one_node and LazyTape not in map(type, tape.neighbours)


def stages_of(seeds: Seeds, targets: list[Node] | None, repeat: Repeat) -> Stages | None:
    """None if only the engine can tell which nodes run, or how their gradients are summed."""
    oldest = min(map(by_age, targets or ()), default=-1)
    nodes: list[Any] = list(dict(seeds))
    edges: dict[Any, Any] = dict.fromkeys(nodes)
    stops = set(targets or ())
    for node in nodes:  # which grows meanwhile
        kind, hooks = type(node), node.hooks
        edges[node] = node.edges if kind is PrimitiveNode else edges_of(node)
        for edge in edges[node]:
            if edge is not None and edge not in edges and edge.sequence >= oldest:
                edges[edge] = None
                nodes.append(edge)
        if kind not in _BUILT_IN or (hooks is not None and hooks.has_any):
            is_cast = hooks is not None and hooks.grad_dtype is not ...
            if node.hides_paths or is_cast or kind is FoldedNode:  # which may have to be unfolded
                return None
            stops.add(node)
        elif targets and kind is LazyTape and not _is_one_node(node):
            return None
    nodes.sort(key=by_age)
    return Stages(
        list(engine.schedule(nodes, targets and set(targets), edges))[::-1], stops, repeat
    )
