"""Checks any callable, and the custom `Function`s that it applies."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rushlight._tools.check.capture import Capture
from rushlight._tools.check.findings import ACCEPTED, FAULT, KINDS, Record, Report, report_of
from rushlight._tools.check.isolation import Interrupted, isolated
from rushlight._tools.check.journal import Settings
from rushlight._tools.check.observer import Observer
from rushlight._tools.check.runner import SubjectFailed, run_probes
from rushlight._tools.check.runs import outputs_of, tensors_in
from rushlight._tools.check.sandbox import Sandbox, Setting, clean_state, has_values
from rushlight._tools.check.subjects import Subject
from rushlight.autograd.function import observers

_MOST_INNER_PROBES = 10 * len(KINDS)  # that one time limit is meant to cover


def report_on(
    fn: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], settings: Settings
) -> Report:
    if not all(map(has_values, tensors_in((args, kwargs)))):
        raise ValueError("check needs tensors with values, not fake, meta or wrapper tensors")
    subject = Subject(fn, args, kwargs)
    inner = [] if subject.is_function else _inner_records(subject, settings)
    explained = {each.finding.kind for each in inner if each.finding.status in (FAULT, ACCEPTED)}
    if "gradient" in explained:
        explained |= {"second-order", "forward"}
    try:
        own = list(run_probes(subject, subject.kinds, settings, explained=explained))
        return report_of([*own, *inner])
    except SubjectFailed as failure:
        reason = str(failure)
    subject.run(*args, **kwargs)  # so that the caller gets the error itself, with its traceback
    raise RuntimeError(f"{subject.name} cannot be checked, since {reason}")


def _inner_records(subject: Subject, settings: Settings) -> list[Record]:
    """The records of the `Function`s that a callable applies, in either pass."""

    def job() -> Iterator[Record]:
        records: list[Record] = []
        with clean_state(), contextlib.closing(Sandbox(subject)) as sandbox:
            sandbox.infer_gradients(sandbox.inputs)
            sandbox.stage(Setting(), {})
            observer = observers.on_apply = Observer(lambda: Capture(records.append, settings))
            observer.enclosing = subject.target, subject.args, subject.kwargs
            with contextlib.suppress(Exception):  # the callable's own check reports it
                outputs = outputs_of(subject.run(*subject.args, **subject.kwargs), False)
                for y in outputs:
                    if y.requires_grad:
                        y.backward(y.new_ones(y.shape), retain_graph=True)
        yield from records

    try:
        return list(isolated(job, _MOST_INNER_PROBES * settings.time_limit))
    except Interrupted:
        return []
