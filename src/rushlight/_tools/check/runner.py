"""Puts one call through every probe."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from rushlight._tools.check.acceptance import is_accepted
from rushlight._tools.check.errors import describe_error, gap_in
from rushlight._tools.check.findings import (
    ACCEPTED,
    FAULT,
    OK,
    UNCHECKED,
    Finding,
    Outcome,
    Record,
    note,
    unchecked,
)
from rushlight._tools.check.harness import Harness
from rushlight._tools.check.isolation import Allowance, Interrupted, OutOfTime, isolated
from rushlight._tools.check.journal import Settings
from rushlight._tools.check.probes import (
    autocast,
    compiled,
    device,
    dtype,
    fake,
    forward,
    gradient,
    mutation,
    second_order,
    vmap,
)
from rushlight._tools.check.proofs.script import write_proof
from rushlight._tools.check.sandbox import Sandbox, clean_state
from rushlight._tools.check.subjects import Subject

# A probe may ask what the earlier ones found, so that one cause is reported once.
_PROBES: dict[str, Callable[[Harness], Outcome]] = {
    "mutation": mutation.probe,
    "device": device.probe,
    "dtype": dtype.probe,
    "gradient": gradient.probe,
    "fake": fake.probe,
    "vmap": vmap.probe,
    "forward": forward.probe,
    "second-order": second_order.probe,
    "autocast": autocast.probe,
    "compile": compiled.probe,
}


class SubjectFailed(Exception):
    """The call itself raises, so there is nothing to check. The message follows "since"."""


def run_probes(
    subject: Subject,
    kinds: Collection[str],
    settings: Settings,
    allowance: Allowance | None = None,
    explained: Collection[str] = (),
) -> Iterator[Record]:
    """The records of each kind, as they come. The `explained` faults are an inner subject's."""
    pending = [kind for kind in _PROBES if kind in kinds]
    if "autocast" in kinds:
        importlib.import_module("ml_dtypes")  # here, or every forked copy would load it again
    job = lambda: _records(subject, list(pending), settings, explained)
    try:
        for each in isolated(job, settings.time_limit, allowance):
            if isinstance(each, SubjectFailed):
                raise each
            pending = [kind for kind in pending if kind != each.finding.kind]
            yield each
    except OutOfTime:
        raise
    except Interrupted as reason:
        yield from (record_of(subject, kind, unchecked(str(reason))) for kind in pending)


def _records(
    subject: Subject, kinds: list[str], settings: Settings, explained: Collection[str]
) -> Iterator[Record | SubjectFailed]:
    arguments = subject.arguments
    with clean_state(), contextlib.closing(Sandbox(subject)) as sandbox:
        try:
            harness = Harness(subject, sandbox)
        except Exception as error:
            if (gap := gap_in(error)) is not None:
                yield from (record_of(subject, kind, gap) for kind in kinds)
            else:
                yield SubjectFailed(f"on copies of its tensors it raises {describe_error(error)}")
            return
        for kind in kinds:
            outcome = harness.outcomes[kind] = _outcome(harness, kind)
            if outcome.status == FAULT and kind in explained:
                outcome = note("it inherits a fault from a Function that it calls")
            record = record_of(subject, kind, outcome, harness.infers_variables)
            finding = replace(record.finding, arguments=arguments)
            if outcome.status == FAULT and outcome.loc is not None:
                if is_accepted(settings.accepted, subject.target, subject.name, kind, outcome.loc):
                    finding = replace(finding, status=ACCEPTED)
                elif settings.proofs and outcome.evidence is not None:
                    path = write_proof(harness, finding, outcome.evidence, settings.proofs)
                    finding = replace(finding, proof=path)
            yield record._replace(finding=finding)
            if kind == "vmap" and (refusal := vmap.refusal(subject)) is not None:
                yield record_of(subject, kind, refusal, harness.infers_variables)


def _outcome(harness: Harness, kind: str) -> Outcome:
    try:
        outcome = _PROBES[kind](harness)
    except Exception as error:
        return gap_in(error) or unchecked(f"a run raised {describe_error(error)}")
    # With a backward that Rushlight cannot run, a probe has seen only half of the subject.
    return (outcome.status == OK and gap_in(harness.backward_error)) or outcome


def record_of(subject: Subject, kind: str, outcome: Outcome, is_tentative: bool = False) -> Record:
    loc = outcome.loc or subject.loc
    source = loc.source if outcome.status == FAULT else ""
    finding = Finding(
        subject.name, kind, outcome.status, *loc, outcome.message, source, outcome.fix, subject.test
    )
    is_tentative &= not (outcome.status == UNCHECKED and "Rushlight" in outcome.message)
    return Record(finding, subject.identity, "", subject.is_module, is_tentative)
