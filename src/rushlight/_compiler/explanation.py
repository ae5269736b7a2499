"""Describes what a compiled function has built, where its time goes, and why calls ran eagerly."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from rushlight._compiler.capture.backward import Tape
from rushlight._compiler.capture.function import Compiled
from rushlight._compiler.executable import Executable, Timing
from rushlight.core.symbolic import hint

_SMALLEST_SHARE = 0.005  # kernels with less share one line


class Explanation(str):
    """Text that an interactive prompt shows as it is."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def explanation(compiled: Compiled) -> Explanation:
    eager = sum(compiled.eager_calls.values())
    calls = _counted(compiled.replays + eager, "call")
    lines = [f"`{compiled.name}`: {calls}, {compiled.replays:,} replayed and {eager:,} eager"]
    if eager:
        lines += ["", "Why calls ran eagerly:"]
        lines += [f"{count:>9,}  {why}" for why, count in compiled.eager_calls.most_common()]
    lines += _recordings(compiled, "Recording")
    if not compiled.replays:
        lines += ["", "Nothing has been compiled. A function replays from its third call on."]
    return Explanation("\n".join(lines))


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _duration(nanoseconds: float) -> str:
    unit, size = next((x for x in (("s", 1e9), ("ms", 1e6)) if nanoseconds >= x[1]), ("us", 1e3))
    return f"{nanoseconds / size:.1f} {unit}"


def _recordings(compiled: Compiled, title: str) -> Iterator[str]:
    built = [each for each in compiled.cache.entries if each.executable]
    for number, variant in enumerate(built, 1):
        name = f"{title} {number}" if len(built) > 1 else title
        assert variant.executable is not None
        for part in variant.executable.parts:
            yield from _kernels(part, name)
        tapes = (each for each in variant.description.constants if isinstance(each, Tape))
        for sweep in (sweep for tape in tapes for sweep in list(tape.sweeps.values())):
            yield from _recordings(sweep.run, f"{name}, backward")


def _kernels(executable: Executable, title: str) -> Iterator[str]:
    timings = list(executable.timings())
    total = sum(each.nanoseconds for each in timings)
    yield ""
    mebibytes = hint(executable.plan.arena_bytes) / 2**20
    yield (
        f"{title}: {_counted(executable.runs, 'replay')}, {_duration(total)} each in "
        f"{_counted(len(timings), 'kernel')}, with {mebibytes:,.1f} MiB "
        "for values in between"
    )
    if executable.share_of_work < 1:
        yield f"Regrouping its sums left {executable.share_of_work:.0%} of the arithmetic."
    if executable.retries:
        yield (
            f"{_counted(executable.retries, 'replay')} met a value that is not finite, or failed a "
            "check, and ran again without the regrouping."
        )
    if unbuilt := sorted({each.label.partition(" [")[0] for each in timings if each.is_eager}):
        yield f"These have no C form, and run on their eager kernels: {', '.join(unbuilt)}."
    yield f"{'share':>9}{'time':>11}{'calls':>7}  kernel"
    yield from _rows(timings, total or 1, "")


def _rows(timings: Iterable[Timing], total: float, indent: str) -> Iterator[str]:
    alike: dict[str, list[Timing]] = {}
    for each in timings:
        alike.setdefault(each.label + " (eager)" * each.is_eager, []).append(each)

    def spent(group: list[Timing]) -> float:
        return sum(each.nanoseconds for each in group)

    def row(label: str, group: list[Timing]) -> str:
        time = spent(group)
        return f"{time / total:>9.1%}{_duration(time):>11}{len(group):>7}  {indent}{label}"

    rest: list[Timing] = []
    for label, group in sorted(alike.items(), key=lambda pair: -spent(pair[1])):
        if spent(group) < _SMALLEST_SHARE * total:
            rest += group
            continue
        yield row(label, group)
        yield from _rows((part for each in group for part in each.parts), total, indent + "  ")
    if rest:
        yield row("others", rest)
