"""The backward as other callers would use it. Each way must give the gradient of the plain one."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rushlight._core.tensor import Tensor
from rushlight._tools.check.contexts import is_left_out
from rushlight._tools.check.errors import describe_error, excuse
from rushlight._tools.check.findings import FAULT, Outcome, fault
from rushlight._tools.check.harness import Harness, agree, array_of, tensor_like
from rushlight._tools.check.locations import raised_at
from rushlight._tools.check.proofs.evidence import Evidence
from rushlight._tools.check.runs import Run
from rushlight._tools.check.trace import Trace

Gradients = Sequence[Tensor | None]
Seeds = list[tuple[Tensor, Tensor]]
_MOST_SINGLED_OUT = 6


class _Variation(NamedTuple):
    when: str
    fix: str
    proof: str
    frozen: Sequence[int] = ()  # variables
    output: int | None = None  # the only one that is used
    layout: Callable[[Tensor], Tensor] | None = None  # of the seeds
    before: Callable[[Harness, Run, Seeds], None] | None = None  # between the two passes


def _strided(seed: Tensor) -> Tensor:
    """With gaps, and with its dimensions in the opposite order."""
    order = list(reversed(range(seed.ndim)))
    return (
        seed.permute(order)[..., None]
        .expand(*seed.shape[::-1], 2)
        .contiguous()[..., 0]
        .permute(order)
    )


def _expanded(seed: Tensor) -> Tensor:
    return seed.new_ones(()).expand(seed.shape)


def _first_backward(harness: Harness, run: Run, seeds: Seeds) -> None:
    run.backward([(y, seed.clone()) for y, seed in seeds], retain_graph=True)
    for leaf in run.leaves:
        leaf._grad = None


def _another_forward(harness: Harness, run: Run, seeds: Seeds) -> None:
    others = {
        id(each.tensor): tensor_like(each.tensor, each.values / 2).requires_grad_().clone()
        for each in harness.variables
    }
    with contextlib.suppress(Exception):  # those values may not suit it
        args = (others.get(id(each), each) for each in harness.subject.args)
        harness.subject.run(*args, **harness.subject.kwargs)


def _variations(harness: Harness) -> Iterator[_Variation]:
    everything = range(len(harness.variables))
    fix = "Give every gradient a value, such as None, whatever ctx.needs_input_grad says."
    for at in everything[:_MOST_SINGLED_OUT] if len(everything) > 1 else ():
        name = harness.name_of(harness.variables[at])
        yield _Variation(f"when {name} is frozen", fix, "frozen", frozen=[at])
        if len(everything) > 2 and not harness.is_costly:
            others = [each for each in everything if each != at]
            yield _Variation(f"when only {name} is trained", fix, "frozen", frozen=others)
    count = len(harness.seeds(harness.traced))
    fix = "Allow for None among the gradients, or drop ctx.set_materialize_grads(False)."
    for at in range(min(count, _MOST_SINGLED_OUT) if count > 1 else 0):
        yield _Variation(f"when only output {at} is used", fix, "unused", output=at)
    fix = "Use reshape() and not view(), or start with grad = grad.contiguous()."
    yield _Variation("when its gradient is not contiguous", fix, "strided", layout=_strided)
    if harness.is_faulty("mutation"):
        return
    yield _Variation("when its gradient comes from a sum", fix, "expanded", layout=_expanded)
    if not any(op.is_random and op.phase == "backward" for op in harness.ops):
        fix = "Leave what ctx holds as it is, since retain_graph=True runs backward again."
        yield _Variation("when it runs a second time", fix, "twice", before=_first_backward)
        if not any(map(callable, harness.subject.args)):  # which may have state of their own
            fix = "Keep what backward needs on ctx, since each call has its own."
            yield _Variation(
                "after another call's forward", fix, "overlap", before=_another_forward
            )


def _gradients(
    harness: Harness, way: _Variation, is_varied: bool, trace: Trace | None = None
) -> tuple[Run, Gradients | Exception]:
    """The plain run has the same seeds, but contiguous, and with zeros for unused outputs."""
    frozen = [harness.variables[at] for at in way.frozen if is_varied]
    for each in frozen:
        each.needs_gradient = False
    try:
        run = harness.run(harness.precise, trace=trace)
    finally:
        for each in frozen:
            each.needs_gradient = True
    seeds = harness.seeds(run)
    if way.output is not None:
        seeds = [(y, x * (at == way.output)) for at, (y, x) in enumerate(seeds)]
        seeds = [seeds[way.output]] if is_varied else seeds
    if way.layout is not None:
        seeds = [(y, way.layout(x) if is_varied else way.layout(x).contiguous()) for y, x in seeds]
    try:
        if is_varied and way.before is not None:
            way.before(harness, run, seeds)
        found = run.backward(seeds)
    except Exception as error:
        return run, error
    return run, [None if at in way.frozen else each for at, each in enumerate(found)]


def varied(harness: Harness) -> Outcome | None:
    """The first fault, or else a limit that it declares."""
    limit, plain = None, None
    for way in _variations(harness):
        with contextlib.suppress(Exception):  # the forward refuses it, as it may
            if way.output is not None or way.layout is _expanded:
                expected = _gradients(harness, way, is_varied=False)
            else:
                expected = plain = plain or _gradients(harness, way._replace(frozen=()), False)
            if (outcome := _compare(harness, way, *expected)) and outcome.status == FAULT:
                return outcome
            limit = limit or outcome
    return limit


def _compare(
    harness: Harness, way: _Variation, plain: Run, expected: Gradients | Exception
) -> Outcome | None:
    if isinstance(expected, Exception):
        return None
    expected = [None if at in way.frozen else each for at, each in enumerate(expected)]
    run, found = _gradients(harness, way, is_varied=True)
    if [y.requires_grad for y in run.outputs] != [y.requires_grad for y in plain.outputs]:
        return None
    if not isinstance(found, Exception) and agree(found, expected, harness.precisions[0].tolerance):
        return None
    if way.output and not any(x is not None and array_of(x).any() for x in expected):
        return None  # that output is there only to be saved
    frozen = [harness.variables[at].tensor for at in way.frozen]
    if frozen and harness.subject.is_in_program and is_left_out(harness, frozen):
        return None
    values = {"frozen": list(way.frozen)} if way.frozen else {"used": way.output}
    evidence = Evidence(
        way.proof, harness.precise, values=values if way.frozen or way.output is not None else {}
    )
    run, _ = _gradients(harness, way, True, trace := Trace())
    if isinstance(found, Exception):
        message = f"{way.when}, backward raises {describe_error(found)}"
        loc = raised_at(found) or run.end_of("backward")
        return excuse(found, message) or fault(message, loc, way.fix, evidence)
    writes = (op.loc for op in trace.ops if op.is_write and op.phase == "backward")
    write = next(writes, None) if way.proof == "twice" else None
    message = f"{way.when}, backward gives another gradient"
    return fault(message, write or run.end_of("backward"), way.fix, evidence)
