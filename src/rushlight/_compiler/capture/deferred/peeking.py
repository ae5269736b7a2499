"""Computes values that are read in the middle of a training step, and leaves the step queued.

    h = f(x); loss = g(h); print(loss.item()); loss.backward()   ->   g(f(x)) now; all of it later

A flush there would write all that the tape has saved to memory, and would keep the passes before
and after it from being regrouped. Computing the value alone, and later again, often costs less.
"""

from __future__ import annotations

import copy
from collections.abc import Collection

from rushlight._compiler import tuning
from rushlight._compiler.capture.deferred.log import Repeat, needed, work_of, written_by
from rushlight._compiler.capture.deferred.segment import Segment


def part_for(segment: Segment, serials: Collection[int]) -> Segment | None:
    """A closed segment that makes these results, if running it is better than a flush.

    It also makes the masks and indices on the way that the program holds. Made twice, they could
    differ where a value is rounded, and then no longer fit a count that has been read.
    """
    live = segment.live_results()
    tapes = (tape for alive in segment.lazy_tapes if (tape := alive()) and not tape.made)
    held = segment.live_bytes() + sum(x.record.nbytes for x in tapes)
    if (saving := held * tuning.HELD_BYTE_COST - tuning.PEEK_COST - len(segment.log)) < 0:
        return None
    calls = needed(segment.log, set(serials))
    made = {x[0]: x[1].spec for x in calls if x[0] in live and type(x[1]) is not Repeat}
    kept = {*serials, *(at for at, spec in made.items() if not spec.dtype._differentiable)}
    written = {written_by(entry) for entry in segment.log if entry[0] < 0}
    changes_inputs = any(x[0] < 0 and written_by(x) in segment.inputs for x in calls)
    if changes_inputs or not kept <= made.keys() - written:
        return None
    if any(type(x[1]) is Repeat and x[1].pattern.gives_integers for x in calls):
        return None
    if sum(x[1].pattern.work if type(x[1]) is Repeat else work_of(x[1]) for x in calls) > saving:
        return None
    part = copy.copy(segment)
    part.calls, part.has_ended_step = calls, False
    part.results = {serial: segment.results[serial] for serial in kept}
    return part
