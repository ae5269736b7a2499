"""Primitives that run a function of tensors in a loop: over time, or over blocks of rows.

The body is built once as a generated kernel, whatever the number of steps. The derivative of a loop
is a loop of the same kind over the body's pullback, which computes the body again. So every order
works, and none stores what happens within a step. That pullback is why they are in this package.

A body takes and returns tensors of one rank, and treats their leading dimensions alike.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rushlight._core import generated
from rushlight._core.devices import CPU
from rushlight._core.dispatch import call
from rushlight._core.generated import Built, Request, TensorOf
from rushlight._core.interpreters import AtOnce, BeneathAutograd
from rushlight._core.kinds import innermost
from rushlight._core.primitive import Plan
from rushlight._core.spec import Spec
from rushlight._core.stack import Rank
from rushlight._core.state import clean_state, push, state
from rushlight._core.tensor import Array, Tensor, wrap
from rushlight._primitives import copies
from rushlight._primitives.batching import all_batched, vectorized
from rushlight._primitives.multiple_results import MultipleResults
from rushlight.autograd import _engine as engine
from rushlight.autograd._differentiate import Differentiate

Body = Callable[..., Sequence[Tensor]]  # it must be hashable, and equal if it does the same
Gradients = list[Tensor | None]
_STEP_WORK = 2**21  # the elements that take as long as the Python of one step on eager kernels


def can_loop(*tensors: Tensor) -> bool:
    """Whether they are in host memory, and no mode needs to see the operations of the body."""
    is_plain = all(x._spec_.device is CPU and innermost(x)._array_ is not None for x in tensors)
    is_filled = all(each._spec_.numel for each in tensors)
    is_watched = state.stack.by_rank[Rank.DISPATCH_MODE] or state.stack.fake_kind
    return is_plain and is_filled and not is_watched


@dataclass(frozen=True)
class _Pullback:
    """Takes a body's `count` operands and its results' gradients, and gives some operands' own."""

    body: Body
    count: int
    positions: tuple[int, ...]

    def __call__(self, *tensors: Tensor) -> list[Tensor]:
        operands, leaves = list(tensors[: self.count]), []
        with Differentiate() as level:
            for at in self.positions:
                operands[at], leaf = level.variable(operands[at])
                leaves.append(leaf)
            pairs = zip(
                map(level.node_of, self.body(*operands)), tensors[self.count :], strict=True
            )
            seeds = [(node, gradient) for node, gradient in pairs if node is not None]
        found = engine.gradients_at(leaves, seeds)
        return [
            found[leaf] if leaf in found else tensors[at].new_zeros(tensors[at].shape)
            for leaf, at in zip(leaves, self.positions, strict=True)
        ]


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

    def built(
        self, arrays: Sequence[Array], like: Sequence[Spec], loop: Loop, steps: int
    ) -> Built | None:
        specs = (
            spec.strided(x.shape, [stride // x.itemsize for stride in x.strides])
            for x, spec in zip(arrays, like, strict=True)
        )
        request = Request(self, tuple(map(TensorOf, specs)), literals=loop.widths)
        return generated.generator().find(request, (), steps * _STEP_WORK)

    def unbuilt(self, arrays: Sequence[Array], like: Sequence[Spec]) -> list[Array]:
        with clean_state(), BeneathAutograd():
            push(AtOnce(None))
            pairs = zip(arrays, like, strict=True)
            tensors = (wrap(np.require(x, None, "CA"), spec.fresh(x.shape)) for x, spec in pairs)
            return [each._array_ for each in self(*tensors)]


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
    """

    carried: int
    is_sliced: tuple[bool, ...]
    reverse: bool


def _scan_specs(*arguments: Spec | Recurrence) -> list[Spec]:
    *operands, loop = arguments
    assert isinstance(loop, Recurrence)
    specs = [each for each in operands if isinstance(each, Spec)]
    steps = specs[loop.is_sliced.index(True)].shape[0]
    states = [spec.fresh((steps, *spec.shape)) for spec in specs[: loop.carried]]
    return states + [specs[at].fresh() for at in loop.mirrored]


def _fill_scan(plan: Plan, operands: Sequence[Array], results: list[Array]) -> None:
    (loop,), steps = plan.params, len(results[0])
    carried, way = loop.carried, -1 if loop.reverse else 1
    stacked = [True] * carried + [loop.is_sliced[at] for at in loop.mirrored]
    summed = tuple(at for at, is_stacked in enumerate(stacked) if not is_stacked)
    for at in summed:
        results[at][...] = 0

    def by_step(array: Array, is_sliced: bool) -> Array:
        return array[::way] if is_sliced else array[None]

    outputs = list(map(by_step, results, stacked))
    others = [*map(by_step, operands, loop.is_sliced)][carried:] + [outputs[at] for at in summed]
    step, like = _Step(loop.body, summed), [*plan.operands, *[plan.spec] * len(summed)]

    def run(states: list[Array], first: int, count: int) -> None:
        arrays = [*states, *(x[first:] if len(x) > 1 else x for x in (*others, *outputs))]
        moves = [x.strides[0] * (len(x) > 1) for x in arrays]
        firsts = [each[0] for each in arrays]
        inputs, targets = firsts[: len(like)], firsts[len(like) :]
        built = step.built(inputs, like, loop, count)
        if built is None or not built.run(inputs, targets, np.outer(range(count), moves)):
            for at in range(count):
                now = [each[at if len(each) > 1 else 0] for each in arrays]
                for target, value in zip(
                    now[len(like) :], step.unbuilt(now[: len(like)], like), strict=True
                ):
                    target[...] = value

    run([np.require(each, None, "CA")[None] for each in operands[:carried]], 0, 1)
    if steps > 1:
        run(outputs[:carried], 1, steps - 1)


@dataclass(frozen=True)
class _StepBack:
    """Takes a state's gradients from the next step and from outside, then as a pullback does."""

    pullback: _Pullback
    carried: int

    def __call__(self, *tensors: Tensor) -> list[Tensor]:
        carried, end = self.carried, 2 * self.carried + self.pullback.count
        totals = [tensors[at] + tensors[carried + at] for at in range(carried)]
        return self.pullback(*tensors[2 * carried : end], *totals, *tensors[end:])


def _scan_gradients(
    g: Sequence[Tensor],
    out: Sequence[Tensor],
    loop: Recurrence,
    wanted: list[bool],
    *operands: Tensor,
) -> Gradients:
    carried, steps = loop.carried, out[0].shape[0]
    before = []
    for first, states in zip(operands[:carried], out, strict=False):
        parts = [first.unsqueeze(0), states.narrow(0, int(loop.reverse), steps - 1)]
        before.append(call(copies.cat, *(parts[::-1] if loop.reverse else parts), 0))
    others = [at for at in range(carried, len(operands)) if wanted[at]]
    pullback = _Pullback(loop.body, len(operands), (*range(carried), *others))
    is_sliced = [False] * carried + [True] * (2 * carried) + [*loop.is_sliced[carried:]]
    back = dataclasses.replace(
        loop,
        body=_StepBack(pullback, carried),
        mirrored=tuple(2 * carried + at for at in others),
        is_sliced=(*is_sliced, *(loop.is_sliced[at] for at in loop.mirrored)),
        reverse=not loop.reverse,
    )
    zeros = [each.new_zeros(each.shape[1:]) for each in g[:carried]]
    results = scan.as_views(*zeros, *g[:carried], *before, *operands[carried:], *g[carried:], back)
    found = dict(zip(others, results[carried:], strict=True))
    found |= {at: results[at][-1 if loop.reverse else 0] for at in range(carried) if wanted[at]}
    return list(map(found.get, range(len(operands))))


def _batch_scan(
    plan: Plan, size: int, operands: list[Tensor], is_batched: list[bool]
) -> list[Tensor]:
    (loop,) = plan.params
    pairs = zip(all_batched(size, operands, is_batched), loop.is_sliced, strict=True)
    results = scan.as_views(
        *(x.transpose(0, 1) if is_sliced else x for x, is_sliced in pairs), loop
    )
    stacked = [True] * loop.carried + [loop.is_sliced[at] for at in loop.mirrored]
    return [x.transpose(0, 1) if y else x for x, y in zip(results, stacked, strict=True)]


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


def _blockwise_specs(*arguments: Spec | Blocks) -> list[Spec]:
    loop = arguments[-1]
    assert isinstance(loop, Blocks)
    return [x.fresh() for at in loop.mirrored if isinstance(x := arguments[at], Spec)]


def _fill_blockwise(plan: Plan, operands: Sequence[Array], results: list[Array]) -> None:
    (loop,), like = plan.params, plan.operands
    step, cuts = _Step(loop.body), loop.cuts
    for each in results:
        each[...] = 0
    for start in range(0, operands[0].shape[cuts[0].rows], loop.rows):
        block = start, min(start + loop.rows, operands[0].shape[cuts[0].rows])
        arrays = [cut.of(each, *block) for cut, each in zip(cuts, operands, strict=True)]
        built = step.built(arrays, like, loop, 16)
        parts = (built and built.run(arrays)) or step.unbuilt(arrays, like)
        for at, result, part in zip(loop.mirrored, results, parts, strict=True):
            cuts[at].of(result, *block)[...] += part


def _blockwise_gradients(
    g: Sequence[Tensor], loop: Blocks, wanted: list[bool], *operands: Tensor
) -> Gradients:
    positions = tuple(at for at, is_wanted in enumerate(wanted) if is_wanted)
    back = dataclasses.replace(
        loop,
        body=_Pullback(loop.body, len(operands), positions),
        mirrored=positions,
        cuts=(*loop.cuts, *(loop.cuts[at] for at in loop.mirrored)),
    )
    found = dict(zip(positions, blockwise.as_views(*operands, *g, back), strict=True))
    return list(map(found.get, range(len(operands))))


blockwise: MultipleResults = MultipleResults(
    "blockwise",
    "*operands; loop",
    spec=_blockwise_specs,
    fill=_fill_blockwise,
    derivatives=[_blockwise_gradients],
    batch=vectorized,
)
