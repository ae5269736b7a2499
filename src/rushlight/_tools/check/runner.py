"""Puts one call through every probe."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence

from rushlight._tools.check.acceptance import Acceptance, is_accepted
from rushlight._tools.check.findings import (
    ACCEPTED,
    FAULT,
    KINDS,
    NOTE,
    Finding,
    Outcome,
    Record,
    note,
)
from rushlight._tools.check.harness import Harness
from rushlight._tools.check.isolation import Interrupted, isolated
from rushlight._tools.check.locations import describe_error
from rushlight._tools.check.probes import (
    compiled,
    device,
    fake,
    forward,
    gradient,
    mutation,
    second_order,
    vmap,
)
from rushlight._tools.check.sandbox import Sandbox, clean_state
from rushlight._tools.check.subjects import Subject

TIME_LIMIT = 120.0  # seconds for one probe

# A probe may ask what the earlier ones found, so that one cause is reported once.
_PROBES: dict[str, Callable[[Harness], Outcome]] = {
    "mutation": mutation.probe,
    "device": device.probe,
    "fake": fake.probe,
    "gradient": gradient.probe,
    "vmap": vmap.probe,
    "forward": forward.probe,
    "second-order": second_order.probe,
    "compile": compiled.probe,
}


class SubjectFailed(Exception):
    """The call itself raises, so there is nothing to check."""


def run_probes(
    subject: Subject,
    accepted: Sequence[Acceptance],
    time_limit: float = TIME_LIMIT,
    explained: Collection[str] = (),
) -> list[Record]:
    """A record for each kind. Faults of the `explained` kinds are those of an inner subject."""
    found: dict[str, Record] = {}
    try:
        for kind, outcome, is_tentative in isolated(lambda: _outcomes(subject), time_limit):
            if kind is None:
                raise SubjectFailed(outcome.message)
            if outcome.status == FAULT and kind in explained:
                outcome = note("it inherits a fault from a Function that it calls")
            found[kind] = record_of(subject, kind, outcome, accepted, is_tentative)
    except Interrupted as reason:
        for kind in _PROBES.keys() - found.keys():
            found[kind] = record_of(subject, kind, note(f"not checked, since {reason}"))
    return [found[kind] for kind in KINDS]


def _outcomes(subject: Subject) -> Iterator[tuple[str | None, Outcome, bool]]:
    with clean_state(), contextlib.closing(Sandbox(subject)) as sandbox:
        try:
            harness = Harness(subject, sandbox)
        except Exception as error:
            yield None, note(describe_error(error)), False
            return
        for kind, probe in _PROBES.items():
            try:
                harness.outcomes[kind] = probe(harness)
            except Exception as error:
                harness.outcomes[kind] = note(
                    f"not checked, since a run raised {describe_error(error)}"
                )
            yield kind, harness.outcomes[kind], harness.infers_variables


def record_of(
    subject: Subject,
    kind: str,
    outcome: Outcome,
    accepted: Sequence[Acceptance] = (),
    is_tentative: bool = False,
) -> Record:
    status, message, loc, fix = outcome
    loc = loc or subject.loc
    if status == FAULT and is_accepted(accepted, subject.target, subject.name, kind, loc):
        status = ACCEPTED
    source = "" if status == NOTE else loc.source
    finding = Finding(subject.name, kind, status, *loc, message, source, fix)
    return Record(finding, subject.identity, is_tentative)
