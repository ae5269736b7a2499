"""Gives each step of a program its addresses. A back end makes a launch of each.

    t = Map(mul, w, g); w := Map(sub, w, t)   ->   launch(mul, sub; w = argument 0, in place)

An argument is overwritten only once no later step can fail.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

from rushlight._backends.native.launch import ARENA, CONSTANTS, FIRST_ARGUMENT, Location
from rushlight._compiler import ir
from rushlight._compiler.ir import COPY, Node, Ref
from rushlight._compiler.ir.kernel import place_of
from rushlight._compiler.passes import memory
from rushlight._compiler.passes.fusion import Step
from rushlight._compiler.passes.regions import Region
from rushlight._compiler.passes.row_blocks import RowBlocks

L = TypeVar("L")


@dataclass(eq=False)
class EagerCall:
    op: ir.Eager
    inputs: list[Location]
    result: Location
    label: str
    nanoseconds: int = 0


@dataclass
class Schedule(Generic[L]):
    launches: list[L | EagerCall] = field(default_factory=list)
    constants: bytearray = field(default_factory=bytearray)
    arena_bytes: int = 0
    can_fail: bool = False


class Scheduler(Generic[L]):
    def __init__(self) -> None:
        self.result: Schedule[L] = Schedule()
        self.locations: dict[Node, Location] = {}

    def steps_of(self, program: ir.Program) -> list[Step]:
        raise NotImplementedError

    def launches(self, step: Step) -> list[L]:
        raise NotImplementedError

    def concurrent(self, steps: list[Step], memory_of: Mapping[Node, Node]) -> list[Step]:
        """The steps, with those that run side by side as one, so that they share no memory."""
        return steps

    def run(self, program: ir.Program, argument_count: int) -> Schedule[L]:
        for node in program.nodes:
            if isinstance(node.op, ir.Argument):
                self.locations[node] = Location(FIRST_ARGUMENT + node.op.index, 0)
            elif isinstance(node.op, ir.Data):
                constants = self.result.constants
                constants += bytes(-len(constants) % node.dtype.itemsize)
                self.locations[node] = Location(CONSTANTS, len(constants))
                constants += node.op.content
        steps = self.steps_of(program)
        self.result.can_fail = any(map(step_can_fail, steps))
        in_place = _place_commits(program, steps)
        owner = memory.owners(steps, set(program.results) | in_place.keys())
        for slot, node in enumerate(program.outputs, FIRST_ARGUMENT + argument_count):
            self.locations[owner[node]] = Location(slot, 0)
        for node, argument in in_place.items():
            owner[node], self.locations[node] = node, self.locations[argument]
        steps = self.concurrent(steps, owner | in_place)
        self.result.arena_bytes = memory.allocate(steps, owner, self.locations, ARENA)
        for step in steps:
            if isinstance(step.op, ir.Eager):
                inputs, result = list(map(self.at, step.reads)), self.locations[step.nodes[-1]]
                self.result.launches.append(EagerCall(step.op, inputs, result, step.label))
            else:
                self.result.launches += self.launches(step)
        return self.result

    def at(self, ref: Ref) -> Location:
        return place_of(ref, self.locations)

    def pieces_of(self, node: Node) -> list[tuple[Ref, Ref, bool]]:
        """The copies that a node begins with: a source, a target, and whether it adds zero."""
        op, base = node.op, ir.base_of(node)
        pieces: list[tuple[Ref, Ref]] = []
        if isinstance(op, ir.Assemble):
            pieces = [
                (source, target._replace(node=node))
                for source, target in zip(node.inputs, op.targets, strict=True)
            ]
        elif base is not None:
            pieces = [(base, node.whole(base.shape))]
        if (
            base is not None
            and base.is_contiguous
            and _is_same(self.at(base), self.locations[node])
        ):
            del pieces[0]
        return [(*piece, isinstance(op, ir.Assemble) and op.adds_zero) for piece in pieces]


def _is_same(first: Location, second: Location) -> bool:
    shift = first.offset - second.offset
    return first.slot == second.slot and type(shift) is int and not shift


def step_can_fail(step: Step) -> bool:
    if isinstance(step.op, (Region, RowBlocks)):
        return step.op.can_fail
    return any(map(ir.can_fail, step.nodes))


def _place_commits(program: ir.Program, steps: list[Step]) -> dict[Node, Node]:
    """The nodes that are made in an argument's memory, and those arguments.

    A new value is made in place where that is safe. Else steps are added that write it at the end,
    and of a partial write only that part. Nothing of the caller's changes until no step can fail,
    so a failed replay leaves no trace. Any eager kernel can fail, for lack of memory.
    """
    fallible = (at for at, x in enumerate(steps) if step_can_fail(x) or isinstance(x.op, ir.Eager))
    last_fallible = max(fallible, default=-1)
    owner, last_read = memory.owners(steps, set(program.results)), memory.last_reads(steps)
    made_at = {node: at for at, step in enumerate(steps) for node in step.writes}
    chains: dict[Node, list[Node]] = {}
    for node, first in owner.items():
        chains.setdefault(first, []).append(node)
    in_place: dict[Node, Node] = {}
    for argument, node in program.commits.items():
        at = made_at[first := owner[node]]
        is_late_enough = at > last_fallible and at >= last_read.get(argument, 0)
        if is_late_enough and memory.can_overwrite(argument, first, steps[at]):
            in_place.update(dict.fromkeys(chains[first], argument))
    # What a partial write takes must still be there at the end, and not only in a region's tiles.
    lasting = made_at.keys() - (in_place.keys() - program.commits.values())
    lasting |= {node for node in program.nodes if isinstance(node.op, (ir.Argument, ir.Data))}

    def saved(ref: Ref) -> Ref:
        if ref.node not in program.commits:
            return ref
        steps.insert(0, _step_of(copy := _copy_of(ref)))
        return copy.whole()

    for argument, node in [pair for pair in program.commits.items() if pair[1] not in in_place]:
        chain, writes = ir.patches(argument, node), [_copy_of(node.whole((node.numel,)))]
        if chain and lasting.issuperset(ref.node for each in chain for ref in each.inputs[1:]):
            writes = [
                replace(x, inputs=[x.inputs[0]._replace(node=argument), *map(saved, x.inputs[1:])])
                for x in chain
            ]
        in_place.update(dict.fromkeys(writes, argument))
        steps += map(_step_of, writes)
    return in_place


def _copy_of(ref: Ref) -> Node:
    return Node(ir.Map(COPY, ref.dtype), [ref], ref.shape, ref.dtype, "copy")


def _step_of(node: Node) -> Step:
    return Step([node], node.shape, 0, node.inputs, [node])
