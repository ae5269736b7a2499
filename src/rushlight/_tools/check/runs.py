"""One run of a subject, and what its rules were given and gave back."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from rushlight._core import pytree
from rushlight._core.tensor import Tensor
from rushlight._tools.check.findings import Location
from rushlight._tools.check.subjects import Subject
from rushlight._tools.check.trace import Trace
from rushlight.autograd import _engine as engine
from rushlight.autograd._function_node import FunctionCtx, listed, results_of
from rushlight.autograd.function import _NoSecondDerivative, observers


def tensors_in(tree: object) -> list[Tensor]:
    return [each for each in pytree.tree_leaves(tree) if isinstance(each, Tensor)]


def outputs_of(result: Any, is_function: bool) -> list[Tensor]:
    """The tensors in a result. Those that a `Function` returns inside a list have no history."""
    if is_function:
        return [each for each in results_of(result) if isinstance(each, Tensor)]
    leaves = pytree.tree_leaves(result)
    return tensors_in([vars(x) if _is_a_record(x) else x for x in leaves])


def _is_a_record(value: object) -> bool:
    return (
        dataclasses.is_dataclass(value)
        and not isinstance(value, type)
        and hasattr(value, "__dict__")
    )


@dataclass
class RuleCall:
    given: Sequence[Any] = ()
    returned: Sequence[Any] = ()
    end: Location | None = None  # the line that returned


@dataclass
class Run:
    subject: Subject
    leaves: list[Tensor]  # one for each variable
    trace: Trace | None
    outputs: list[Tensor] = field(default_factory=list)
    rules: dict[str, RuleCall] = field(default_factory=dict)  # by phase; for a `Function`
    dirty: Sequence[Tensor] = ()
    kept_at: dict[int, Location] = field(default_factory=dict)  # by the id of what `ctx` holds
    inner_ends: list[Location] = field(default_factory=list)  # of other `Function`s' backwards
    is_once_differentiable: bool = False
    on_rule: Callable[[str, Sequence[Any]], None] | None = None  # told its phase and arguments
    depth: int = 0

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        observer, observers.on_apply = observers.on_apply, self._on_apply
        try:
            with self.trace.watching() if self.trace else contextlib.nullcontext():
                yield
        finally:
            observers.on_apply = observer

    def _on_apply(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        self.is_once_differentiable |= function is _NoSecondDerivative
        is_subject = function is self.subject.target and not self.rules and not self.depth
        return _FunctionProxy(function, self, is_subject)

    def forward(self, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        with self.watched():
            result = self.subject.run(*args, **kwargs)
        self.outputs = outputs_of(result, self.subject.is_function)
        if not self.subject.is_function:
            end = self.trace.last_return if self.trace else None
            self.rules["forward"] = RuleCall(args, self.outputs, end)

    def backward(
        self,
        seeds: Sequence[tuple[Tensor, Tensor]],
        create_graph: bool = False,
        retain_graph: bool = False,
    ) -> list[Tensor | None]:
        """The variables' gradients, given one for each of some outputs."""
        seeds = [(output, seed) for output, seed in seeds if output.requires_grad]
        if not seeds:
            return [None] * len(self.leaves)
        outputs, gradients = zip(*seeds, strict=True)
        with self.watched():
            if create_graph:
                return list(
                    engine.grad(outputs, self.leaves, gradients, None, True, allow_unused=True)
                )
            # A re-entrant checkpoint allows nothing else.
            engine.backward(outputs, gradients, retain_graph)
        return [leaf._grad for leaf in self.leaves]

    def grad(
        self, seeds: Sequence[tuple[Tensor, Tensor]], leaves: Sequence[Tensor]
    ) -> list[Tensor | None]:
        """As `backward`, for any leaves, and with no `grad` field filled."""
        seeds = [(output, seed) for output, seed in seeds if output.requires_grad]
        if not seeds:
            return [None] * len(leaves)
        outputs, gradients = zip(*seeds, strict=True)
        with self.watched():
            return list(engine.grad(outputs, leaves, gradients, allow_unused=True))

    def end_of(self, phase: str) -> Location:
        """The line at which a rule returned."""
        phase = phase if self.subject.is_function else "forward"
        return self.rules.get(phase, RuleCall()).end or self.subject.definition(phase)


class _FunctionProxy:
    """Stands for a `Function`, and tells the run when each of its rules starts and ends."""

    def __init__(self, function: Any, run: Run, is_subject: bool) -> None:
        self._function, self._owner, self._is_subject = function, run, is_subject

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    def _call(self, phase: str, given: Sequence[Any], rule: Any) -> Any:
        run, trace = self._owner, self._owner.trace or Trace()
        outer = trace.phase, trace.is_in_inner_forward
        # A double backward may come to the subject's backward again, through a saved output.
        call, is_first = RuleCall(given), self._is_subject and phase not in run.rules
        if is_first:
            run.rules[phase], trace.phase, trace.last_return = call, phase, None
            for each in tensors_in(list(given)) if phase != "forward" and run.trace else ():
                trace.add_input(each, varies=True)
            if run.on_rule is not None:
                run.on_rule(phase, given)
        else:
            trace.is_in_inner_forward |= phase == "forward"
        run.depth += 1
        try:
            result = rule()
        finally:
            run.depth -= 1
            trace.phase, trace.is_in_inner_forward = outer
        call.returned, call.end = listed(result), trace.last_return
        if phase == "backward" and call.end is not None and not is_first:
            run.inner_ends.append(call.end)
        return result

    def _run(self, context: FunctionCtx, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        run = self._owner

        def note_what_is_kept(loc: Location) -> None:
            for tensor in tensors_in(list(vars(context).values())):
                run.kept_at.setdefault(id(tensor), loc)

        listeners = run.trace.after_line if run.trace and self._is_subject else []
        listeners.append(note_what_is_kept)
        try:
            result = self._call("forward", args, lambda: self._function._run(context, args, kwargs))
        finally:
            listeners.remove(note_what_is_kept)
        if self._is_subject:
            run.dirty = context._dirty
        return result

    def backward(self, context: FunctionCtx, *gradients: Any) -> Any:
        return self._call(
            "backward", gradients, lambda: self._function.backward(context, *gradients)
        )

    def jvp(self, context: FunctionCtx, *tangents: Any) -> Any:
        return self._call("jvp", tangents, lambda: self._function.jvp(context, *tangents))
