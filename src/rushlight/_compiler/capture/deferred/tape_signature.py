"""Reads a tape's structure, sizes and numbers, which determine the calls of its backward pass."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any

from rushlight._compiler.capture.deferred.lazy_tape import (
    GradientNode,
    LazyTape,
    ResultNode,
    lazy_tape_behind,
)
from rushlight._compiler.capture.deferred.log import Code
from rushlight._compiler.capture.deferred.safety import saved_indices_pass
from rushlight._compiler.capture.deferred.segment import Result, Segment, is_costly_to_copy
from rushlight._compiler.capture.tape_record import NeedsPython, NotRepeatable
from rushlight._core.patterns import erase, split_sizes
from rushlight._core.primitive import Plan
from rushlight._core.tensor import Tensor
from rushlight.autograd._nodes import Leaf, Node, by_age
from rushlight.autograd._tape import RESULT, PrimitiveNode, WriteThroughView, history

Seeds = list[tuple[Node, Tensor]]
_sizes_of = operator.attrgetter("sizes")


def _split_sizes(value: object) -> tuple[Hashable, bytes]:
    return (
        (value.pattern or erase(value), value.sizes) if type(value) is Plan else split_sizes(value)
    )


def edges_of(node: Node | LazyTape) -> Sequence[Node | LazyTape | None]:
    """A lazy tape counts as one node, unless its own have been made."""
    if isinstance(node, LazyTape):
        return node.neighbours
    return [tape] if (tape := lazy_tape_behind(node)) else node.edges


class TapeSignature:
    """One walk over a tape. Hooks and custom functions are Python, and raise `NeedsPython`.

    With `targets` it is for `grad`, and ends at the nodes that are older than all of them. With a
    `stage` it ends at those outside that. With `create_graph` the seeds' history counts too.
    """

    def __init__(
        self,
        seeds: Seeds,
        segment: Segment,
        targets: Sequence[Node] = (),
        create_graph: bool = False,
        stage: Collection[object] = (),
    ) -> None:
        self.seeds, self._stage = seeds, stage
        self.oldest = -1 if stage else min(map(by_age, targets), default=-1)
        self.ends: set[Node] = set()  # the nodes that it does not go through
        self.is_lazy = False  # whether a lazy tape is among the nodes
        self.operands: list[Tensor | tuple[LazyTape, int]] = []  # that the codes stand for
        self.leaves: list[tuple[Node, Tensor]] = []
        self.numbers: list[float] = []  # that are saved
        self.codes: list[Code] = []  # of the seeds, and then of the saved tensors
        self.sized: list[Any] = []  # the plans, specs and paths whose sizes are `sizes`, in order
        self.segment, self._form = segment, list[Hashable]()
        positions: dict[object, int] = {node: at for at, node in enumerate(dict(seeds))}
        self.nodes: list[Any] = list(positions)
        for node, seed in seeds:
            self._form.append(positions[node])
            self._add_tensor(seed)
            self.sized.append(seed._spec_)
        self._walk(positions)
        self.histories = [history(seed) if create_graph else None for _, seed in seeds]
        for made_by in self.histories:
            if made_by is not None and made_by not in positions:
                positions[made_by] = len(self.nodes)
                self.nodes.append(made_by)
                self._add_end(made_by)
            self._form.append(positions.get(made_by))
        self.targets = [*map(positions.get, targets or dict(self.leaves))]
        self._form += self.targets if targets else ()
        self.form, self.sizes = self._erased()

    @property
    def is_outdated(self) -> bool:
        """Whether another thread has made the nodes of a lazy tape since the walk."""
        return any(type(node) is LazyTape and node.made for node in self.nodes)

    def _erased(self) -> tuple[tuple[Hashable, ...], bytes]:
        patterns = [*map(getattr, self.sized, itertools.repeat("pattern"), itertools.repeat(None))]
        sizes: Iterable[bytes] = map(_sizes_of, self.sized)
        if None in patterns:  # for a path, or for what is met for the first time
            pairs = [_split_sizes(each) for each in self.sized]
            patterns, sizes = [x for x, _ in pairs], [x for _, x in pairs]
        return (*self._form, *patterns), b"".join(sizes)

    def _add_tensor(self, tensor: Tensor) -> None:
        if getattr(tensor, "_array_", None) is None:
            raise NotRepeatable
        is_external = tensor._storage_ is not None and tensor._storage_.is_external
        if is_external and is_costly_to_copy(tensor, is_picked_from=False):
            raise NotRepeatable
        self.codes.append(self.segment.code_of(tensor))
        self.operands.append(tensor)

    def _add_end(self, node: Node) -> None:
        self.ends.add(node)
        self._form.append("end")
        self.sized.append(node.spec)

    def _walk(self, positions: dict[object, int]) -> None:
        nodes, label, stage = self.nodes, self.segment.label, self._stage
        note, note_code = self._form.append, self.codes.append
        note_sized, note_operand, oldest = self.sized.append, self.operands.append, self.oldest
        for node in nodes:  # which grows meanwhile
            if node.sequence < oldest or (stage and node not in stage):
                if type(node) is LazyTape:
                    raise NotRepeatable
                self._add_end(node)
                continue
            if node.hooks is not None and node.hooks.has_any:
                raise NeedsPython
            for edge in node.edges if type(node) is PrimitiveNode else edges_of(node):
                if edge in positions:
                    note(positions[edge])
                elif edge is not None:
                    note(None)
                    positions[edge] = len(nodes)
                    nodes.append(edge)
            if type(node) is not PrimitiveNode:
                self._add_other(node)
                continue
            plan, recipe = node.plan, node.recipe
            note(recipe)
            note_sized(plan)
            if node.spec is not plan.spec:
                note("spec")
                self.sized.append(node.spec)
            if not (saved := node.saved):
                if saved is None:
                    raise NotRepeatable
                continue
            if plan.primitive.can_fail and not saved_indices_pass(node, self.segment):
                raise NotRepeatable
            for position, (value, version) in saved.items():
                if version is None:
                    if type(value) not in (int, float, bool):
                        raise NotRepeatable
                    self.numbers.append(value)
                    continue
                storage = getattr(value, "_storage_", None)
                is_known = type(storage) is Result and storage.label is label
                if is_known and not value._offset_ and value._array_ is not None:
                    note_code(value._storage_.serial)
                    note_operand(value)
                else:
                    self._add_tensor(value)
                if value._spec_ is not (
                    plan.spec if position == RESULT else plan.operands[position]
                ):
                    note((position,))
                    self.sized.append(value._spec_)
                if value._counter_[0] != version:
                    raise NotRepeatable

    def _add_lazy(self, tape: LazyTape) -> None:
        if not tape.is_intact:
            raise NotRepeatable
        self.is_lazy = True
        self._form.append(tape.record)
        self.sized.append(tape.sizes)
        self.numbers += tape.numbers
        if tape.held is None:
            self.codes += tape.codes
            self.operands += zip(itertools.repeat(tape), range(len(tape.codes)))
            return
        for tensor, _ in tape.held.values():
            self._add_tensor(tensor)

    def _add_other(self, node: Node | LazyTape) -> None:
        if isinstance(node, LazyTape):
            return self._add_lazy(node)
        self.sized.append(node.spec)
        self._form.append(type(node).__name__)
        if type(node) is Leaf:
            tensor = node.variable
            self._form.append(tensor is None)
            if tensor is None:  # the program has let go of it, so it needs no gradient
                return
            if tensor._node_ is not node or tensor._spec_ is not node.spec:
                raise NotRepeatable
            self.leaves.append((node, tensor))
        elif type(node) is WriteThroughView:
            self.sized.append(node.path)
            self._form += [edge is None for edge in node.edges]
        elif isinstance(node, (GradientNode, ResultNode)):
            self._form.append(None if node.tape.made else node.position)
        else:
            raise NeedsPython
