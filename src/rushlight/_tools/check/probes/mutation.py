"""Writes to a gradient, to an input that is not marked dirty, or to an output in backward."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._core.kinds import values_of
from rushlight._core.tensor import Tensor, storage_of, version_of
from rushlight._tools.check.findings import Location, Outcome, fault, note
from rushlight._tools.check.harness import Harness
from rushlight._tools.check.proofs.evidence import Evidence
from rushlight._tools.check.runs import Run, tensors_in
from rushlight._tools.check.trace import Trace, TracedOp

_FIXES = {
    "forward": "Use the out-of-place form, or give the input to ctx.mark_dirty() and return it.",
    "backward": "Use the out-of-place form, or clone() the tensor before writing to it.",
    "": "Use the out-of-place form, or write to the input where autograd can see it.",
}


class _WatchedTensor:
    """A tensor that ought to stay as it is."""

    def __init__(self, tensor: Tensor, noun: str) -> None:
        self.tensor, self.noun, self.storage = tensor, noun, storage_of(tensor)
        self.node, self.loc = tensor._node_, None
        self._before = self._contents()

    loc: Location | None  # of the first write

    def _contents(self) -> tuple[Any, ...]:
        tensor = self.tensor
        return tensor._spec_, version_of(tensor), values_of(tensor, "check").tobytes()

    def has_changed(self) -> bool:
        return self._contents() != self._before


class WriteDetector:
    """Notes the line of each write. One through NumPy shows only in the values, after its line."""

    def __init__(self, checks_each_line: bool) -> None:
        self.trace = Trace(self._on_op)
        self._watched: list[_WatchedTensor] = []
        if checks_each_line:
            self.trace.after_line.append(self._after_line)

    def protect(self, tensor: object, noun: str) -> None:
        if isinstance(tensor, Tensor) and tensor._array_ is not None:
            self._watched.append(_WatchedTensor(tensor, noun))

    def written(self, but: Sequence[Tensor] = ()) -> list[_WatchedTensor]:
        """The watched tensors that have changed, other than `but`. It ends the watch."""
        watched, self._watched = self._watched, []
        declared = {id(storage_of(each)) for each in but}
        changed = (each for each in watched if each.loc or each.has_changed())
        return [each for each in changed if id(each.storage) not in declared]

    def _on_op(self, op: TracedOp) -> None:
        for each in self._watched if op.is_write else ():
            if op.result._storage_ is each.storage:
                each.loc = each.loc or op.loc

    def _after_line(self, loc: Location) -> None:
        for each in self._watched:
            if each.loc is None and each.has_changed():
                each.loc = loc


def probe(harness: Harness) -> Outcome:
    outcome, is_located = _find_write(harness, by_line=False)
    return outcome if is_located else _find_write(harness, by_line=True)[0]


def _find_write(harness: Harness, by_line: bool) -> tuple[Outcome, bool]:
    """The outcome, and whether it needs no slower search for its line."""
    detector = WriteDetector(checks_each_line=by_line)
    trace = detector.trace if by_line or not harness.is_costly else None

    def protect_inputs(_: Run) -> None:
        for each in harness.inputs:
            detector.protect(each.tensor, harness.name_of(each))

    def protect_gradients(phase: str, gradients: Sequence[Any]) -> None:
        for each in tensors_in(list(gradients)):
            detector.protect(each, "the gradient that it was given, which other nodes may share")

    run = harness.run(harness.native, trace=trace, prepare=protect_inputs)
    written, outcome = detector.written(but=run.dirty), Outcome()
    if harness.subject.is_function:
        phase, text = "forward", "forward writes to {}, which it does not mark dirty"
    else:
        phase, text = "", "it writes to {} behind autograd's back"
        hidden = [each for each in written if each.node and each.tensor._node_ is each.node]
        outcome = note(f"it writes to {written[0].noun} in place") if written else outcome
        written = hidden
    if not written and harness.subject.is_function and harness.backward_error is None:
        phase, text = "backward", "backward writes to {}"
        protect_inputs(run)
        for position, each in enumerate(run.outputs):
            detector.protect(each, f"output {position}, which the caller still holds")
        run.on_rule = protect_gradients
        run.backward(harness.seeds(run))
        written = detector.written()
    if not written:
        return outcome, True
    loc = written[0].loc or run.end_of(phase)
    evidence = Evidence("writes", harness.native)
    return fault(text.format(written[0].noun), loc, _FIXES[phase], evidence), bool(written[0].loc)
