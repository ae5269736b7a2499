"""Writes to a gradient, to an input that is not marked dirty, or to an output in backward."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._core.kinds import values_of
from rushlight._core.tensor import Tensor, storage_of, version_of
from rushlight._tools.check.bench import Bench
from rushlight._tools.check.findings import Outcome, Place, fault, note
from rushlight._tools.check.runs import Run, tensors_in
from rushlight._tools.check.trace import Step, Trace

_FIXES = {
    "forward": "Use the out-of-place form, or give the input to ctx.mark_dirty() and return it.",
    "backward": "Use the out-of-place form, or clone() the tensor before writing to it.",
    "": "Use the out-of-place form, or write to the input where autograd can see it.",
}


class _Guarded:
    """A tensor that ought to stay as it is."""

    def __init__(self, tensor: Tensor, noun: str) -> None:
        self.tensor, self.noun, self.storage = tensor, noun, storage_of(tensor)
        self.node, self.place = tensor._node_, None
        self._before = self._contents()

    place: Place | None  # of the first write

    def _contents(self) -> tuple[Any, ...]:
        tensor = self.tensor
        return tensor._spec_, version_of(tensor), values_of(tensor, "check").tobytes()

    def has_changed(self) -> bool:
        return self._contents() != self._before


class Guard:
    """Notes the line of each write. One through NumPy shows only in the values, after its line."""

    def __init__(self, goes_by_line: bool) -> None:
        self.trace = Trace(self._on_step)
        self._guarded: list[_Guarded] = []
        if goes_by_line:
            self.trace.after_line.append(self._after_line)

    def protect(self, tensor: Any, noun: str) -> None:
        if isinstance(tensor, Tensor) and tensor._array_ is not None:
            self._guarded.append(_Guarded(tensor, noun))

    def written(self, but: Sequence[Tensor] = ()) -> list[_Guarded]:
        """Ends the protection."""
        guarded, self._guarded = self._guarded, []
        declared = {id(storage_of(each)) for each in but}
        changed = (each for each in guarded if each.place or each.has_changed())
        return [each for each in changed if id(each.storage) not in declared]

    def _on_step(self, step: Step) -> None:
        for each in self._guarded if step.is_write else ():
            if step.result._storage_ is each.storage:
                each.place = each.place or step.place

    def _after_line(self, place: Place) -> None:
        for each in self._guarded:
            if each.place is None and each.has_changed():
                each.place = place


def probe(bench: Bench) -> Outcome:
    outcome, is_located = _look(bench, Guard(goes_by_line=False), is_traced=not bench.is_costly)
    return outcome if is_located else _look(bench, Guard(goes_by_line=True), is_traced=True)[0]


def _look(bench: Bench, guard: Guard, is_traced: bool) -> tuple[Outcome, bool]:
    def protect_inputs(_: Run) -> None:
        for each in bench.inputs:
            guard.protect(each.tensor, bench.name_of(each))

    def protect_gradients(phase: str, gradients: Sequence[Any]) -> None:
        for each in tensors_in(list(gradients)):
            guard.protect(each, "the gradient that it was given, which other nodes may share")

    run = bench.run(bench.native, trace=guard.trace if is_traced else None, prepare=protect_inputs)
    written, outcome = guard.written(but=run.dirty), Outcome()
    if bench.subject.is_function:
        phase, text = "forward", "forward writes to {}, which it does not mark dirty"
    else:
        phase, text = "", "it writes to {} behind autograd's back"
        hidden = [each for each in written if each.node and each.tensor._node_ is each.node]
        outcome = note(f"it writes to {written[0].noun} in place") if written else outcome
        written = hidden
    if not written and bench.subject.is_function and bench.backward_error is None:
        phase, text = "backward", "backward writes to {}"
        protect_inputs(run)
        for position, each in enumerate(run.outputs):
            guard.protect(each, f"output {position}, which the caller still holds")
        run.on_rule = protect_gradients
        run.pull(bench.seeds(run))
        written = guard.written()
    if not written:
        return outcome, True
    place = written[0].place or run.end_of(phase)
    return fault(text.format(written[0].noun), place, _FIXES[phase]), bool(written[0].place)
