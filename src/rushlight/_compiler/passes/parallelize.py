"""Runs independent copies of one computation as parallel tasks, such as those of meta-learning.

    a = f(x); b = f(y); c = a + b   ->   ParallelTasks([a = f(x)], [b = f(y)]); c = a + b

The kernels of each copy are too small to share out one by one, so the copy is one thread's task.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass

from rushlight._compiler import ir, tuning
from rushlight._compiler.ir import Node
from rushlight._compiler.passes.fusion import Step
from rushlight._compiler.passes.regions import Region
from rushlight._compiler.passes.row_blocks import RowBlocks
from rushlight._core.symbolic import hint, is_symbolic


@dataclass(eq=False)
class ParallelTasks(ir.Op):
    """The operation of a step that runs lists of steps side by side."""

    lists: list[list[Step]]


def _work(step: Step) -> int:
    node = step.nodes[-1]
    if isinstance(node.op, ParallelTasks):
        return sum(_work(each) for steps in node.op.lists for each in steps)
    if isinstance(node.op, ir.Product):
        return hint(node.numel * node.inputs[0].shape[-1]) // 4
    return hint(sum(each.numel for each in step.nodes) + sum(x.distinct for x in step.reads))


def _is_small(step: Step) -> bool:
    is_plain = not isinstance(step.op, (Region, RowBlocks, ParallelTasks, ir.Eager, ir.LibraryCall))
    if not is_plain or ir.can_fail(step.nodes[-1]) or _work(step) > tuning.TASK_MAX_STEP:
        return False
    return not is_symbolic(*step.shape, *(n for x in step.reads for n in (*x.shape, *x.strides)))


def _copies(steps: list[Step]) -> dict[Step, int]:
    """How many steps do the same as each, to operands that were made in the same way."""
    forms: dict[Hashable, int] = {}
    form_of: dict[Node, int] = {}
    for step in filter(_is_small, steps):
        for node in step.nodes:
            inputs = sorted((form_of.get(x.node, -1), x.shape, x.strides) for x in node.inputs)
            form_of[node] = forms.setdefault((node.op, node.shape, *inputs), len(forms))
    counts = Counter(form_of.values())
    return {s: counts[form_of[s.nodes[-1]]] for s in steps if s.nodes[-1] in form_of}


def _parallelize_once(steps: list[Step], results: set[Node]) -> list[Step] | None:
    copies, work = _copies(steps), Counter[int]()
    for step, count in copies.items():
        work[count] += _work(step) * (count > 1)
    ((count, total),) = work.most_common(1) or [(1, 0)]
    if total < tuning.TASK_MIN_WORK:
        return None
    # A copy is all that is connected by such steps. What else needs a copy comes after them all.
    task_of: dict[Node, list[Step]] = {}
    late: set[Node] = set()
    before: list[Step] = []
    after: list[Step] = []
    for step in steps:
        sources = [task_of[ref.node] for ref in step.reads if ref.node in task_of]
        waits = any(ref.node in late for ref in step.reads)
        if step in copies and not copies[step] % count and not waits:
            task = max(sources, key=len, default=[])
            for other in sources:
                if other is not task:
                    task_of.update((node, task) for each in other for node in each.writes)
                    task += other
                    other.clear()
            task.append(step)
            task_of.update(dict.fromkeys(step.writes, task))
        # An eager kernel keeps its place, since it may draw, or rely on a check before it.
        elif waits or sources or (after and isinstance(step.op, ir.Eager)):
            late.update(step.writes)
            after.append(step)
        else:
            before.append(step)
    order = {step: position for position, step in enumerate(steps)}
    distinct = {id(each): each for each in task_of.values()}.values()
    lists = [sorted(each, key=order.__getitem__) for each in distinct]
    loads = [sum(map(_work, each)) for each in lists]
    if sum(loads) < tuning.TASK_MIN_WORK or max(loads) > 0.6 * sum(loads):
        return None
    needed = results | {ref.node for step in after for ref in step.reads}
    reads = [x for each in lists for step in each for x in step.reads if x.node not in task_of]
    writes = [node for node in task_of if node in needed]
    # All that the copies read and make is held at once, which an unrolled loop would not need.
    held = {x.node for x in reads if not isinstance(x.node.op, ir.Argument)} | {*writes} - results
    if sum(hint(node.numel) for node in held) > max(
        tuning.TASK_MAX_HELD, sum(loads) // tuning.TASK_MIN_REUSE
    ):
        return None
    together = Node(ParallelTasks(lists), reads, (0,), writes[0].dtype)
    return [*before, Step([together], (0,), 0, reads, writes), *after]


def are_mostly_tasks(steps: list[Step]) -> bool:
    in_tasks = sum(_work(step) for step in steps if isinstance(step.op, ParallelTasks))
    return 4 * in_tasks > 3 * sum(map(_work, steps))


def with_parallel_tasks(steps: list[Step], results: set[Node]) -> list[Step]:
    """The steps, with each set of independent copies as one `ParallelTasks`."""
    for _ in range(tuning.TASK_ROUNDS):
        if (fewer := _parallelize_once(steps, results)) is None:
            break
        steps = fewer
    return steps
