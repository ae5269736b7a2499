"""Primitives that run a function of tensors in a loop: over time, or over blocks of rows.

The body is built once as a generated kernel, whatever the number of steps. The derivative of a loop
is a loop of the same kind over the body's pullback, which computes the body again. So every order
works, and none stores what happens within a step. That pullback is why they are in this package.

A body takes and returns tensors of one rank, and treats their leading dimensions alike.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rushlight._backends.arrays.host import spec_of, with_spread_rows
from rushlight._core import generated, marks
from rushlight._core.devices import CPU
from rushlight._core.dispatch import call
from rushlight._core.generated import Built, Repeats, Request, TensorOf
from rushlight._core.interpreters import AtOnce, BeneathAutograd
from rushlight._core.kinds import innermost
from rushlight._core.primitive import Plan, plan_table, remember
from rushlight._core.spec import Spec
from rushlight._core.stack import Rank
from rushlight._core.state import clean_state, push, state
from rushlight._core.tensor import Array, Tensor, wrap
from rushlight._primitives import copies
from rushlight._primitives.batching import all_batched, vectorized
from rushlight._primitives.multiple_results import MultipleResults
from rushlight.autograd._pullback import Body, Pullback, pulled_back

Gradients = list[Tensor | None]
_STEP_WORK = 2**21  # the elements that take as long as the Python of one step on eager kernels
_BLOCK_STEPS = 4  # that a block counts as
_STEPS: dict[Plan, dict[int, Built | None]] = plan_table()  # the code, by the first step it runs


def can_loop(*tensors: Tensor) -> bool:
    """Whether they are in host memory, and no mode needs to see the operations of the body."""
    is_plain = all(x._spec_.device is CPU and innermost(x)._array_ is not None for x in tensors)
    is_filled = all(each._spec_.numel for each in tensors)
    is_watched = state.stack.by_rank[Rank.DISPATCH_MODE] or state.stack.fake_kind
    return is_plain and is_filled and not is_watched


@dataclass(frozen=True)
class _Step:
    """A body with contiguous results. Those at `summed` are added to one more operand each."""

    body: Body
    summed: tuple[int, ...] = ()

    def __call__(self, *tensors: Tensor) -> list[Tensor]:
        count = len(tensors) - len(self.summed)
        results = list(self.body(*tensors[:count]))
        for at, total in zip(self.summed, tensors[count:], strict=True):
            results[at] = total + results[at]
        return [call(copies.convert, each, each._spec_.fresh()) for each in results]


def _built(function: Body, arguments: Sequence[Spec | int], loop: Loop, steps: int) -> Built | None:
    given = tuple(TensorOf(x) if isinstance(x, Spec) else x for x in arguments)
    request = Request(function, given, literals=loop.widths)
    return generated.generator().find(request, (), steps * _STEP_WORK)


def on_arrays(step: Body, arrays: Sequence[Array]) -> list[Array]:
    """Run a function of tensors inside a kernel."""
    with clean_state(), BeneathAutograd():
        push(AtOnce(None))
        dense = [np.require(each, None, ("C", "A")) for each in arrays]
        return [each._array_ for each in step(*(wrap(x, spec_of(x).fresh()) for x in dense))]


@dataclass(frozen=True)
class Loop:
    body: Body
    mirrored: tuple[int, ...]  # the operands that the body's results are shaped and laid out as
    widths: frozenset[int]  # the sizes that code is built for; it serves all values of the others


# Over time


@dataclass(frozen=True)
class Recurrence(Loop):
    """The first `carried` operands are a state, and the body returns the next before its other
    results. Each step sees one row of an operand that `is_sliced`, and the whole of any other.

    The results are the states after each step, and then those of `mirrored`: stacked where that
    operand is sliced, and else summed over the steps.

    With `has_weight`, the last operand is a matrix, and the body gets `state[0] @ weight.mT` in its
    place. Those products are the last result. So the backward loop need not make them again, and
    the weight's gradient is one large product after it. The operand at `addend` is added to the
    products, and the body must not read it.
    """

    carried: int
    is_sliced: tuple[bool, ...]
    reverse: bool
    has_weight: bool = False
    addend: int | None = None

    @property
    def is_stacked(self) -> list[bool]:
        mirrored = [self.is_sliced[at] for at in self.mirrored]
        return [True] * self.carried + mirrored + [True] * self.has_weight


@dataclass(frozen=True)
class _WithProduct:
    body: Body
    addend: int | None

    def __call__(self, *tensors: Tensor) -> list[Tensor]:
        product = tensors[0] @ tensors[-1].mT
        product = product if self.addend is None else tensors[self.addend] + product
        return [*self.body(*tensors[:-1], product), product]


def _scan_specs(*arguments: Spec | Recurrence) -> list[Spec]:
    *operands, loop = arguments
    assert isinstance(loop, Recurrence)
    specs = [each for each in operands if isinstance(each, Spec)]
    steps = specs[loop.is_sliced.index(True)].shape[0]
    states = [spec.fresh((steps, *spec.shape)) for spec in specs[: loop.carried]]
    products = (
        [specs[0].fresh((*states[0].shape[:-1], specs[-1].shape[-2]))] if loop.has_weight else []
    )
    return states + [specs[at].fresh() for at in loop.mirrored] + products


@marks.traced_as(marks.Tracing.KERNEL)
def _fill_scan(plan: Plan, operands: Sequence[Array], results: list[Array]) -> None:
    (loop,), steps = plan.params, len(results[0])
    carried, way = loop.carried, -1 if loop.reverse else 1
    stacked = loop.is_stacked
    body = _WithProduct(loop.body, loop.addend) if loop.has_weight else loop.body
    summed = tuple(at for at, is_stacked in enumerate(stacked) if not is_stacked)
    for at in summed:
        results[at][...] = 0
    # Each step multiplies by a matrix whose rows are contiguous.
    if loop.has_weight:
        operands = [*operands[:-1], with_spread_rows(operands[-1].mT).mT]
    elif isinstance(loop.body, _StepBack) and loop.body.has_weight:
        operands = [*operands[:-1], with_spread_rows(operands[-1])]

    def by_step(array: Array, is_sliced: bool) -> Array:
        return array[::way] if is_sliced else array[None]

    outputs = list(map(by_step, results, stacked))
    others = [*map(by_step, operands, loop.is_sliced)][carried:] + [outputs[at] for at in summed]
    step, count = _Step(body, summed), len(operands) + len(summed)

    def run(states: list[Array], first: int, length: int) -> None:
        arrays = [*states, *(x[first:] if len(x) > 1 else x for x in (*others, *outputs))]
        repeats = Repeats(length, [x.strides[0] * (len(x) > 1) for x in arrays])
        now = [each[0] for each in arrays]
        known = _STEPS.get(plan) or remember(_STEPS, plan, {})
        built = known[first] = known.get(first) or _built(
            step, [*map(spec_of, now[:count])], loop, length
        )
        if built is None or not built.run(now[:count], now[count:], repeats):
            for at in range(length):
                now = [each[at if len(each) > 1 else 0] for each in arrays]
                for target, value in zip(now[count:], on_arrays(step, now[:count]), strict=True):
                    target[...] = value

    run([np.require(each, None, ("C", "A"))[None] for each in operands[:carried]], 0, 1)
    if steps > 1:
        run(outputs[:carried], 1, steps - 1)


@dataclass(frozen=True)
class _StepBack:
    """Takes a state's gradients from the next step and from outside, and then as a pullback does.

    With `has_weight`, the product's gradient from outside and the weight come last.
    """

    pullback: Pullback
    carried: int
    has_weight: bool

    def __call__(self, *tensors: Tensor) -> list[Tensor]:
        carried, end = self.carried, 2 * self.carried + self.pullback.count
        totals = [tensors[at] + tensors[carried + at] for at in range(carried)]
        rest = tensors[end : len(tensors) - 2 * self.has_weight]
        results = self.pullback(*tensors[2 * carried : end], *totals, *rest)
        if self.has_weight:
            results[-1] = results[-1] + tensors[-2]
            results[0] = results[0] + results[-1] @ tensors[-1]
        return results


def _scan_gradients(
    g: Sequence[Tensor],
    out: Sequence[Tensor],
    loop: Recurrence,
    wanted: list[bool],
    *operands: Tensor,
) -> Gradients:
    carried, steps, last = loop.carried, out[0].shape[0], len(operands) - 1
    seen, is_sliced = list(operands), list(loop.is_sliced)  # by the body
    for at in range(carried):
        parts = [operands[at].unsqueeze(0), out[at].narrow(0, int(loop.reverse), steps - 1)]
        seen[at], is_sliced[at] = call(copies.cat, *parts[:: -1 if loop.reverse else 1], 0), True
    weights = [operands[last]] * loop.has_weight
    if weights:
        seen[last], is_sliced[last] = out[-1], True
    others = [at for at in range(carried, last + 1) if wanted[at] or (weights and at == last)]
    others = [at for at in others if at != loop.addend]
    pullback = Pullback(loop.body, len(seen), (*range(carried), *others))
    is_sliced = [False] * carried + [True] * carried + is_sliced + loop.is_stacked[carried:]
    back = Recurrence(
        _StepBack(pullback, carried, loop.has_weight),
        tuple(2 * carried + at for at in others),
        loop.widths,
        carried,
        (*is_sliced, *[False] * len(weights)),
        not loop.reverse,
    )
    zeros = [each.new_zeros(each.shape[1:]) for each in g[:carried]]
    results = scan.as_views(*zeros, *g[:carried], *seen, *g[carried:], *weights, back)
    found = dict(zip(others, results[carried:], strict=True))
    found |= {at: results[at][-1 if loop.reverse else 0] for at in range(carried) if wanted[at]}
    if loop.addend is not None:
        found[loop.addend] = found[last]
    if weights and wanted[last]:
        of_products, states = (x.movedim(0, -3).flatten(-3, -2) for x in (found[last], seen[0]))
        found[last] = of_products.mT @ states
    return [found[at] if is_wanted else None for at, is_wanted in enumerate(wanted)]


def _batch_scan(
    plan: Plan, size: int, operands: list[Tensor], is_batched: list[bool]
) -> list[Tensor]:
    (loop,) = plan.params
    pairs = zip(all_batched(size, operands, is_batched), loop.is_sliced, strict=True)
    results = scan.as_views(
        *(x.transpose(0, 1) if is_sliced else x for x, is_sliced in pairs), loop
    )
    return [x.transpose(0, 1) if y else x for x, y in zip(results, loop.is_stacked, strict=True)]


scan: MultipleResults = MultipleResults(
    "scan",
    "*operands; loop",
    spec=_scan_specs,
    fill=_fill_scan,
    derivatives=[_scan_gradients],
    batch=_batch_scan,
)


# Over blocks of rows


class Cut(NamedTuple):
    """The dimensions, from the end, along which a block sees its own rows, or all up to its last.

    One of size 1 is broadcast, and is not cut.
    """

    rows: int | None = None
    prefix: int | None = None

    def of(self, array: Array, start: int, stop: int) -> Array:
        key = [slice(None)] * array.ndim
        for dim, first in ((self.rows, start), (self.prefix, 0)):
            if dim is not None and array.shape[dim] > 1:
                key[dim] = slice(first, stop)
        return array[tuple(key)]


@dataclass(frozen=True)
class Blocks(Loop):
    """Each block adds the body's results to its part of the whole ones. It has so many `rows`, of
    the first operand.
    """

    cuts: tuple[Cut, ...]
    rows: int


@dataclass(frozen=True)
class _Block:
    """A step on the first rows of whole operands. Its code serves any block, by their addresses."""

    step: _Step
    cuts: tuple[Cut, ...]

    def __call__(self, rows: int, prefix: int, *tensors: Tensor) -> list[Tensor]:
        parts = []
        for cut, part in zip(self.cuts, tensors, strict=True):
            for dim, length in zip(cut, (rows, prefix), strict=True):
                part = part if dim is None or part.shape[dim] == 1 else part.narrow(dim, 0, length)
            parts.append(part)
        return self.step(*parts)


def _blockwise_specs(*arguments: Spec | Blocks) -> list[Spec]:
    loop = arguments[-1]
    assert isinstance(loop, Blocks)
    return [x.fresh() for at in loop.mirrored if isinstance(x := arguments[at], Spec)]


@marks.traced_as(marks.Tracing.KERNEL)
def _fill_blockwise(plan: Plan, operands: Sequence[Array], results: list[Array]) -> None:
    (loop,) = plan.params
    step, cuts = _Step(loop.body), loop.cuts
    rows = operands[0].shape[cuts[0].rows]
    keys = max(
        x.shape[cut.prefix] if cut.prefix else 1 for x, cut in zip(operands, cuts, strict=True)
    )
    for each in results:
        each[...] = 0
    *starts, last = range(0, rows, loop.rows)
    for start in (*reversed(starts), last):  # so that a typical block shapes the code
        stop = min(start + loop.rows, rows)
        arrays = [cut.of(each, start, stop) for cut, each in zip(cuts, operands, strict=True)]
        sizes = stop - start, min(stop, keys)
        built = _built(_Block(step, cuts), [*sizes, *plan.operands], loop, _BLOCK_STEPS)
        parts = (built and built.run(arrays)) or on_arrays(step, arrays)
        for at, result, part in zip(loop.mirrored, results, parts, strict=True):
            cuts[at].of(result, start, stop)[...] += part


def _blockwise_gradients(
    g: Sequence[Tensor], loop: Blocks, wanted: list[bool], *operands: Tensor
) -> Gradients:
    def run(pullback: Pullback) -> Sequence[Tensor]:
        cuts = (*loop.cuts, *(loop.cuts[at] for at in loop.mirrored))
        back = dataclasses.replace(loop, body=pullback, mirrored=pullback.positions, cuts=cuts)
        return blockwise.as_views(*operands, *g, back)

    return pulled_back(loop.body, wanted, run)


blockwise: MultipleResults = MultipleResults(
    "blockwise",
    "*operands; loop",
    spec=_blockwise_specs,
    fill=_fill_blockwise,
    derivatives=[_blockwise_gradients],
    batch=vectorized,
)
