"""Puts a program's steps into stages, each of which is one launch, and joins steps into regions.

    h = x @ w; a = tanh(h); s = sum(a)   ->   stage 0: a region with h, a and each block's part of s
                                              stage 1: the sum of those parts

Blocks cannot wait for one another. So a step shares the stage of what it reads only if each of its
rows needs just the same row of those values, or if all of it is so small that one block can do it.
The parts of a stage are independent, such as the tasks of meta-learning or an optimizer's tensors.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rushlight._backends import tuning
from rushlight._backends.cuda.preparation import is_local
from rushlight._backends.cuda.reductions import WARP, Contraction, Partial
from rushlight._compiler import ir
from rushlight._compiler.ir import Node, Ref
from rushlight._compiler.passes.fusion import Step
from rushlight._compiler.passes.row_blocks import common_rows, keeps_to_rows
from rushlight._core import dtypes
from rushlight._core.symbolic import hint, is_same, is_symbolic, quotient


class Capacity(NamedTuple):
    """What a GPU has, as far as schedules depend on it."""

    multiprocessors: int
    shared_bytes: int  # for a region's values, in each block


@dataclass(eq=False)
class Part:
    """A step that all blocks share, or a region: several, which each block runs on its rows."""

    steps: list[Step]
    stage: int
    rows: int | None = None  # if others may join
    work: float = 0  # in cycles
    time: float = 0
    widest: int = 0  # elements of a value
    words: int = 0
    sums: dict[Node, Step] = field(default_factory=dict)  # over rows, and what finishes each


class _Layout(NamedTuple):
    """A step's operands with the rows first. The axes are those along which indices move one."""

    reads: list[tuple[Ref, ir.Axes]]
    is_sum: bool = False  # over the rows

    @property
    def rows(self) -> int | None:
        """The most that it can be split into."""
        if any(is_symbolic(*ref.shape[1:]) for ref, _ in self.reads):
            return None
        return _common([ref.shape[0] if ref.shape else 1 for ref, _ in self.reads])


def _common(sizes: Sequence[int | None]) -> int | None:
    """A divisor that leaves no symbol in any quotient."""
    rows = functools.reduce(lambda x, y: x and y and common_rows(x, y), sizes)
    return None if not rows or any(is_symbolic(x and quotient(x, rows)) for x in sizes) else rows


def _layouts(step: Step) -> Iterator[_Layout]:
    node, op = step.nodes[-1], step.op
    if isinstance(op, ir.Map):
        yield _Layout([(ref.refined(step.shape), ()) for ref in step.reads])
    elif isinstance(op, (ir.Reduce, ir.Product)):
        for is_across in (False, True)[: 1 + isinstance(op, ir.Product)]:
            each = Contraction(step, is_across)
            reads = each.refs[: each.operands]
            is_weight = [bool(x.strides) and not hint(x.strides[0]) for x in reads]
            weights = [hint(x.distinct) for x, is_it in zip(reads, is_weight, strict=True) if is_it]
            if max(weights, default=0) <= tuning.GPU_MAX_WEIGHT:
                yield _Layout([(ref, ()) for ref in reads], each.reduced[:1] == [0])
    elif isinstance(op, (ir.Gather, ir.Scatter, ir.Assemble, ir.Check)):
        axes = op.axes if isinstance(op, ir.Gather) else ()
        yield _Layout([(ref, () if at else axes) for at, ref in enumerate(node.inputs)])


def _elements(step: Step) -> int:
    node, shape = step.nodes[-1], step.shape
    if isinstance(node.op, ir.Check):
        shape = node.inputs[0].shape
    elif isinstance(node.op, ir.Scatter) and is_local(node, (*shape, 1)[0]):  # it copies its base
        return max(hint(node.numel), hint(math.prod(shape)))
    return hint(math.prod(shape))


def _work(step: Step) -> float:
    """Roughly, the cycles that one multiprocessor would take."""
    if isinstance(step.op, ir.Product):
        return _elements(step) * hint(step.nodes[-1].inputs[0].shape[-1]) / WARP
    instructions = len(step.reads) + len(step.nodes) + 2
    return _elements(step) * max(instructions / WARP / 2, tuning.GPU_ELEMENT)


class _Stager:
    def __init__(self, steps: list[Step], program: ir.Program, capacity: Capacity) -> None:
        self.capacity, self.parts = capacity, dict[Part, None]()
        self.part_of: dict[Node, Part] = {}
        self._readers = Counter(node for x in steps for node in {ref.node for ref in x.reads})
        self._patches = program.partial_writes
        self._written = {*self._patches, *program.commits.values()}
        self._early: set[Node] = set()  # follow from arguments alone, and cheaply
        self._scattered: set[Node] = set()  # any block may write to any of their rows
        self._last_check = self._last_ordered = 0

    def run(self, steps: list[Step]) -> list[Part]:
        late = self._late(steps)
        for step in steps:
            if step not in late:
                self.add(step, 0, self._is_count(step) or self._written.isdisjoint(step.writes))
        last = max((part.stage + 1 for part in self.parts), default=0)
        for step in steps:
            if step in late:
                self.add(step, last, self._written.isdisjoint(step.writes))
        return list(self.parts)

    def in_order(self, steps: list[Step]) -> list[Part]:
        """Each step in a stage of its own."""
        for step in steps:
            self.add(step, len(self.parts), is_free=False)
        return list(self.parts)

    def _is_count(self, step: Step) -> bool:
        """Whether it makes one number that others read, which is better done early and copied."""
        is_single = _elements(step) == 1 and self._patches.isdisjoint(step.writes)
        return is_single and any(self._readers[node] for node in step.writes)

    def _late(self, steps: list[Step]) -> set[Step]:
        """The writes to arguments and what follows from them, which can be in place only last."""
        needed, late, made = set[Node](), set[Step](), set[Node]()
        for step in reversed(steps):
            if any(map(ir.has_effects, step.nodes)) or needed.intersection(step.writes):
                needed.update(step.writes, (ref.node for ref in step.reads))
        for step in steps:
            writes = self._written.intersection(step.writes) and needed.isdisjoint(step.writes)
            if (writes and not self._is_count(step)) or any(ref.node in made for ref in step.reads):
                late.add(step)
                made.update(step.writes)
        return late

    def add(self, step: Step, floor: int, is_free: bool) -> None:
        """Only a step that `is_free` may be in a region."""
        node = step.nodes[-1]
        sources = dict.fromkeys(self.part_of[x.node] for x in step.reads if x.node in self.part_of)
        if isinstance(step.op, ir.Eager):  # its kernel may take checked values on trust
            floor = max(floor, self._last_check, self._last_ordered * ir.keeps_order(node))
        stage = max([floor, *(part.stage for part in sources)])
        latest = [part for part in sources if part.stage == stage]
        layouts = list(_layouts(step)) if is_free and not self._is_hub(step) else []
        if not (latest and self._join(step, layouts, latest)):
            rows = layouts[0].rows if layouts and not layouts[0].is_sum else None
            if layouts and not rows and _work(step) <= tuning.GPU_LAUNCH:
                rows = _common([layouts[0].rows, 1])
            self._start(step, stage + bool(latest), rows)
        if isinstance(step.op, ir.Check):
            self._last_check = max(self._last_check, self.part_of[node].stage + 1)
        if ir.keeps_order(node):
            self._last_ordered = self.part_of[node].stage + 1

    def _is_hub(self, step: Step) -> bool:
        """Whether it is made ahead, since in a region it would draw all its readers together."""
        inputs = (ref.node for ref in step.reads if ref.node in self.part_of)
        is_cheap = isinstance(step.op, (ir.Map, ir.Assemble, ir.Iota))
        is_small = _elements(step) <= tuning.GPU_MAX_HUB
        if not (is_cheap and is_small and self._early.issuperset(inputs)):
            return False
        self._early.update(step.writes)
        return sum(self._readers[node] for node in step.writes) > 2

    def _start(self, step: Step, stage: int, rows: int | None) -> None:
        node, count = step.nodes[-1], self.capacity.multiprocessors
        finish = None
        if isinstance(step.op, (ir.Reduce, ir.Product)) and not (rows and is_same(rows, 1)):
            division = Contraction(step).division(count, tuning.GPU_RESIDENT)
            if division.chunks > 1:
                op, rows = Partial(dataclasses.replace(node), division), None
                wide = dtypes.for_arithmetic(node.dtype)
                made = Node(op, node.inputs, (division.chunks, node.numel), wide, node.label)
                finish = _in_two(step, made)
                add_up(finish, made.whole())
        if rows and not self._writes_safely(step, rows, []):
            rows = None
        work, words = _work(step), len(step.reads) + len(step.writes)
        self._note(Part([step], stage, rows, work, work / count, _elements(step), words))
        if finish:
            self.add(finish, stage + 1, is_free=self._written.isdisjoint(finish.writes))

    def _note(self, part: Part, steps: list[Step] | None = None) -> None:
        self.parts[part] = None
        self.part_of.update((node, part) for step in steps or part.steps for node in step.writes)

    def _writes_safely(self, step: Step, rows: int, parts: list[Part]) -> bool:
        """Whether a scatter or an assembly can do without waiting for other blocks."""
        node, base = step.nodes[-1], ir.base_of(step.nodes[-1])
        if not isinstance(node.op, (ir.Scatter, ir.Assemble)) or is_same(rows, 1):
            return True
        if is_local(node, rows):
            return True
        if not (base and isinstance(node.op, ir.Scatter) and base.is_whole):
            return False
        is_only_base = sum(ref.node is base.node for ref in step.reads) == 1
        is_own = self._readers[base.node] == 1 and is_only_base and base.node not in self._written
        self._scattered.add(node)
        return is_own and base.node in self.part_of and self.part_of[base.node] not in parts

    def _join(self, step: Step, layouts: list[_Layout], parts: list[Part]) -> bool:
        options: list[tuple[int | None, _Layout]] = []
        for layout in layouts:
            if isinstance(step.op, ir.Scatter) and not is_local(step.nodes[-1], layout.rows or 1):
                own = _Layout(layout.reads[1:]).rows  # its base is ready, and is not copied
            else:
                own = layout.rows
            options.append((_common([own, *(part.rows for part in parts)]), layout))
        alone = [(_common([rows, 1]), _Layout([])) for rows, _ in options[:1]]
        by_rows = [each for each in options if not each[1].is_sum]
        for rows, layout in [*by_rows, *alone, *(x for x in options if x[1].is_sum)]:
            if rows and self._fits(step, layout, rows, parts):
                self._merge(step, parts, rows, layout.is_sum and not is_same(rows, 1))
                return True
        return False

    def _time(self, step: Step, rows: int, parts: list[Part]) -> float:
        steps, work = 1 + sum(len(x.steps) for x in parts), _work(step) + sum(x.work for x in parts)
        return steps * tuning.GPU_BARRIER + work / min(hint(rows), self.capacity.multiprocessors)

    def _fits(self, step: Step, layout: _Layout, rows: int, parts: list[Part]) -> bool:
        count, node = self.capacity.multiprocessors, step.nodes[-1]
        apart = max(part.time for part in parts) + tuning.GPU_LAUNCH + _work(step) / count
        if (
            self._time(step, rows, parts) > apart
            or max(_elements(step), *(x.widest for x in parts)) > tuning.GPU_MAX_ROW * hint(rows)
            or len(step.reads) + sum(part.words for part in parts) > tuning.GPU_MAX_WORDS
        ):
            return False
        for ref, axes in layout.reads if not is_same(rows, 1) else ():
            is_inside = self.part_of.get(ref.node) in parts
            if is_inside and (ref.node in self._scattered or not keeps_to_rows(ref, rows, axes)):
                return False
        sums = [each for part in parts for each in part.sums]
        if layout.is_sum and not is_same(rows, 1):
            is_plain = getattr(node.op, "kind", "sum") == "sum" and node.dtype.itemsize >= 4
            read = sum(hint(ref.distinct) for ref, _ in layout.reads)
            most = tuning.GPU_MAX_PARTIALS * read / min(hint(rows), count)
            if not is_plain or is_symbolic(node.numel) or node.numel > most:
                return False
            sums.append(node)
        is_roomy = sum(x.nbytes for x in sums) <= tuning.GPU_SUM_SHARE * self.capacity.shared_bytes
        return is_roomy and self._writes_safely(step, rows, parts)

    def _merge(self, step: Step, parts: list[Part], rows: int, is_sum: bool) -> None:
        time, whole = self._time(step, rows, parts), max(parts, key=lambda part: len(part.steps))
        outer = sum(self.part_of.get(ref.node) not in parts for ref in step.reads)
        for part in parts:
            if part is not whole:
                del self.parts[part]
                whole.steps += part.steps
                whole.sums |= part.sums
                whole.work, whole.words = whole.work + part.work, whole.words + part.words
                self._note(whole, part.steps)
        whole.steps.append(step)
        whole.rows, whole.time, whole.work = rows, time, whole.work + _work(step)
        whole.widest = max(_elements(step), *(part.widest for part in parts))
        whole.words += outer + len(step.writes)
        if is_sum:
            made = dataclasses.replace(step.nodes[-1])
            whole.sums[made] = finish = _in_two(step, made)
            self._note(Part([finish], whole.stage + 1))
        self._note(whole, [step])


def _in_two(step: Step, made: Node) -> Step:
    """Have a step end with `made`, its partial results. Returns the step that will add them up."""
    node = step.nodes[-1]
    step.nodes[-1], step.writes = made, [made if x is node else x for x in step.writes]
    return Step([node], node.shape, step.position, [made.whole()], [node])


def add_up(finish: Step, partials: Ref) -> None:
    """Have a step reduce the rows of a matrix of partial results."""
    node = finish.nodes[0]
    (ref,), reduced = ir.coalesce([partials], [True, False])
    kind, is_single = getattr(node.op, "kind", "sum"), not any(reduced)
    node.op = ir.Map(ir.COPY, ref.dtype) if is_single else ir.Reduce(kind, tuple(reduced))
    node.inputs, finish.reads, finish.shape = [ref], [ref], ref.shape


def postponed(groups: Sequence[Sequence[Step]], times: list[int], spare: int = 0) -> list[int]:
    """Later times for the groups of steps whose results take more memory than they set free.

    The groups are in an order in which they can run, and each is as early as it can be. Others
    are postponed too, as long as what they hold comes to no more than the `spare` bytes.
    """
    maker = {node: at for at, steps in enumerate(groups) for x in steps for node in x.writes}
    readers: defaultdict[Node, set[int]] = defaultdict(set)
    for at, steps in enumerate(groups):
        for node in (ref.node for step in steps for ref in step.reads):
            if maker.get(node, at) != at:
                readers[node].add(at)
    times = times.copy()
    for at, steps in reversed(list(enumerate(groups))):
        made = [node for step in steps for node in step.writes if readers[node]]
        is_fixed = any(isinstance(x.op, (ir.Eager, ir.Check)) for x in steps)
        if not made or is_fixed or any(ir.can_fail(x.nodes[-1]) for x in steps):
            continue
        last = min(times[reader] for node in made for reader in readers[node]) - 1
        read = {ref.node for step in steps for ref in step.reads if at in readers[ref.node]}
        held = [x for x in read if max(times[reader] for reader in readers[x]) < last]
        extra = max(sum(hint(x.nbytes) for x in held) - sum(hint(x.nbytes) for x in made), 0)
        if last > times[at] and extra <= (spare if len(steps) == 1 else 0):
            times[at], spare = last, spare - extra
    return times


def in_stages(
    steps: list[Step], program: ir.Program, capacity: Capacity, joins: bool
) -> list[Part]:
    """The parts, in the order of their stages. Unless it `joins` steps, there are no regions."""
    stager = _Stager(steps, program, capacity)
    if not joins:
        return stager.in_order(steps)
    parts = sorted(stager.run(steps), key=lambda part: part.stage)
    groups, times = [part.steps for part in parts], [part.stage for part in parts]
    times = postponed(groups, times, tuning.GPU_POSTPONED_BYTES)
    for part, stage in zip(parts, times, strict=True):
        part.stage = stage
    return sorted(parts, key=lambda part: part.stage)
