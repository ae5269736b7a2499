"""Chooses the region of each tiled node, and what to rematerialize, to spare memory traffic.

    region 0: a = x @ w; b = exp(a)        region 0: a = x @ w
    region 1: c = b * g + a           ->   region 1: b = exp(a); c = b * g + a

Each node starts in the first region that can have it. There it may make a value that is only read
much later, from operands that the later region has anyway.
"""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from rushlight._compiler import ir, tuning
from rushlight._compiler.ir import Node
from rushlight._core.symbolic import hint


class Edge(NamedTuple):
    source: Node
    wait: int  # 1 if the source must be whole, and its region therefore finished
    nbytes: int  # that a region has to fetch for it


def assign_stages(
    stage: dict[Node, int], edges: Mapping[Node, list[Edge]], choices: Mapping[Node, list[int]]
) -> None:
    """Change the stages of the nodes that have choices, which are the members of regions."""
    readers: defaultdict[Node, list[tuple[Node, int]]] = defaultdict(list)
    read_at: defaultdict[Node, Counter[int]] = defaultdict(Counter)
    fetched = {node: {e.source: e.nbytes for e in edges[node] if e.nbytes} for node in choices}
    for node, inputs in edges.items():
        for edge in inputs:
            readers[edge.source].append((node, edge.wait))
        for source in fetched.get(node, ()):
            read_at[source][stage[node]] += 1

    def traffic(value: Node, nbytes: int) -> int:
        home = stage[value] if value in choices else None
        others = len(read_at[value]) - (home in read_at[value])
        return nbytes * (others + tuning.WRITE_COST * (home is not None and others > 0))

    def moved(node: Node, to: int) -> int:
        for source in fetched[node]:
            counts = read_at[source]
            counts[to] += 1
            counts[stage[node]] -= 1
            if not counts[stage[node]]:
                del counts[stage[node]]
        stage[node] = to
        return traffic(node, hint(node.nbytes)) + sum(
            traffic(*each) for each in fetched[node].items()
        )

    movable = [node for node, stages in choices.items() if len(stages) > 1]
    for _ in range(tuning.STAGE_SWEEPS):
        # A move that gains nothing is made too, since it may free the next node to move.
        for direction in (-1, 1):
            for node in movable[::direction]:
                first = max((stage[e.source] + e.wait for e in edges[node]), default=0)
                last = min((stage[r] - wait for r, wait in readers[node]), default=stage[node])
                stages = choices[node]
                places = range(bisect_left(stages, first), bisect_right(stages, last))
                if len(places) > 1:
                    ends = (
                        stages[place]
                        for place in (*places[: tuning.STAGE_REACH], *places[-tuning.STAGE_REACH :])
                    )
                    options = sorted({stage[node], *ends})[::direction]
                    moved(node, min(options, key=lambda at: moved(node, at)))


def choose_rematerialized(
    stage: Mapping[Node, int], edges: Mapping[Node, list[Edge]], members: list[Node]
) -> set[Node]:
    """The maps that later regions should compute again, since fetching them costs more."""
    is_member, rematerialized = set(members), set[Node]()
    wanted_at: defaultdict[Node, set[int]] = defaultdict(set)
    for node in members:
        for edge in edges[node]:
            if edge.nbytes and not edge.wait and stage[edge.source] != stage[node]:
                wanted_at[edge.source].add(stage[node])

    def plan(node: Node, at: int, made: set[Node], fetched: set[Node]) -> float:
        """The cost of making `node` in a stage. The two sets gather what that takes."""
        if not isinstance(node.op, ir.Map) or len(made) >= tuning.MAX_REMATERIALIZED:
            return math.inf
        made.add(node)
        cost = hint(node.nbytes) * (
            tuning.FUNCTION_COST if node.op.formula.is_costly else tuning.OPERATION_COST
        )
        for source, wait, nbytes in edges[node]:
            if not nbytes or at in wanted_at[source] or source in made or source in fetched:
                continue
            if (
                wait
                or source not in is_member
                or (wanted_at[source] and source not in rematerialized)
            ):
                fetched.add(source)
                cost += nbytes
            else:
                cost += plan(source, at, made, fetched)
        return cost

    for node in members:
        needs = {at: (set[Node](), set[Node]()) for at in wanted_at[node]}
        cost = sum(plan(node, at, *sets) for at, sets in needs.items())
        if needs and cost < hint(node.nbytes) * (tuning.WRITE_COST + len(needs)):
            for at, (made, fetched) in needs.items():
                rematerialized |= made
                for source in made | fetched:
                    wanted_at[source].add(at)
    return rematerialized
