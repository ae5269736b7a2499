"""Finds the line that makes a derivative NaN where the outputs are finite."""

from __future__ import annotations

import traceback
from collections.abc import Sequence
from types import FrameType
from typing import Any

import numpy as np

from rushlight._core.primitive import Plan
from rushlight._core.stack import Handler
from rushlight._core.tensor import Tensor
from rushlight._tools.check.findings import Location, Outcome, fault, unchecked
from rushlight._tools.check.harness import Harness, Point, array_of, tensor_like
from rushlight._tools.check.locations import is_user_file
from rushlight._tools.check.proofs.evidence import Evidence
from rushlight._tools.check.runs import Run
from rushlight._tools.check.sandbox import has_values
from rushlight._tools.check.trace import Trace, TracedOp
from rushlight.autograd import _engine as engine

_PASS = engine._run.__code__
_FIX = (
    "Keep this operation's input away from where its slope is infinite or undefined, with a clamp "
    "or a where() before it. One after it comes too late."
)


class _NodeTrace(Trace):
    """It puts each operation of a derivative rule at the line whose derivative that is."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: dict[object, Location] = {}

    def process(
        self, below: Handler, plan: Plan, operands: Sequence[Any], into: Tensor | None
    ) -> Tensor:
        result = super().process(below, plan, operands, into)
        if result._node_ is not None:
            self._lines.setdefault(result._node_, self.ops[-1].loc)
        return result

    def _new_op(self, name: str, result: Tensor, frame: FrameType | None) -> TracedOp:
        op = super()._new_op(name, result, frame)
        for each, _ in traceback.walk_stack(frame):
            if is_user_file(each.f_code.co_filename):
                break
            if each.f_code is _PASS:
                op.loc = self._lines.get(each.f_locals.get("node"), op.loc)
                break
        return op


def _is_finite(tensor: Tensor) -> bool:
    return not has_values(tensor) or bool(np.isfinite(array_of(tensor)).all())


def _derivatives(
    harness: Harness, evidence: Evidence, order: int, trace: Trace | None
) -> tuple[Run, list[Tensor | None]]:
    run = harness.run(evidence.setting, evidence.point, trace=trace)
    seeds = harness.seeds(run)
    if trace is not None:  # so that every step of a derivative rule is followed
        for _, seed in seeds:
            trace.add_input(seed, varies=True)
    found = run.backward(seeds, create_graph=order == 2)
    if order == 2:
        seeds = [(x, tensor_like(x, np.ones(x.shape))) for x in found if x is not None]
        found = run.grad(seeds, run.leaves) if all(_is_finite(x) for x, _ in seeds) else []
    return run, found


def _differences(harness: Harness, order: int) -> tuple[Location | None, Location | None]:
    """A line at which only PyTorch's derivative may be NaN, and one at which only ours may."""
    theirs = ours = None
    for op in harness.forward_ops:
        is_candidate = op.name in ("hypot", "linalg_vector_norm") or (
            op.name.endswith("abs") and any(each.result.is_complex() for each in op.parents)
        )
        if is_candidate and op.result.requires_grad and not array_of(op.result).all():
            is_norm = op.name == "linalg_vector_norm"
            if op.name == "hypot" or (order == 2 and is_norm and op.params[0] == 2):
                theirs = theirs or op.loc
            elif order == 2 and not (is_norm and op.params[0] < 2):
                ours = ours or op.loc
    return theirs, ours


def nan_fault(harness: Harness, order: int, point: Point | None = None) -> Outcome | None:
    """At the call's own values and dtypes, unless there is a `point`."""
    setting = harness.native if point is None else harness.precise
    evidence = Evidence("nan", setting, point, {"order": order})
    run, found = _derivatives(harness, evidence, order, None)
    is_given_finite = point is not None or all(np.isfinite(x).all() for x in harness.point)
    if not (is_given_finite and all(map(_is_finite, run.outputs))):
        return None
    noun = "gradient" if order == 1 else "second derivative"
    theirs, ours = _differences(harness, order)
    nans = (at for at, x in enumerate(found) if x is not None and np.isnan(array_of(x)).any())
    if (at := next(nans, None)) is None:
        message = f"on PyTorch the {noun} is NaN, since this is a norm of zeros"
        return None if theirs is None else fault(message, theirs, _FIX, evidence)
    run, found = _derivatives(harness, evidence, order, trace := _NodeTrace())
    op, loc = trace.origin(found[at]), run.end_of("forward")
    while op is not None:
        is_placed = op.name != "input" and op.loc != harness.subject.call_site
        loc = op.loc if is_placed else loc
        op = next((x for x in op.parents if x.depends and not _is_finite(x.result)), None)
    if loc == ours:
        return unchecked(f"Rushlight's {noun} at {loc.short} is NaN where PyTorch's is not")
    message = f"the {noun} of {harness.name_of(harness.variables[at])} is NaN, from finite outputs"
    return fault(message, loc, _FIX, evidence)
