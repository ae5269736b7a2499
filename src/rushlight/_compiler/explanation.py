"""Describes what a compiled function has built, where its time goes, and why calls ran eagerly."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from rushlight._compiler.capture.backward import Tape
from rushlight._compiler.capture.function import BUILDS, REPLAYS, Compiled
from rushlight._compiler.executable import Executable, Timing
from rushlight._core.symbolic import hint

_SMALLEST_SHARE = 0.005  # kernels with less share one line


class Explanation(str):
    """Text that an interactive prompt shows as it is."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def explanation(compiled: Compiled) -> Explanation:
    eager = sum(compiled.eager_calls.values())
    calls = _counted(compiled.replays + eager, "call")
    total = sum(compiled.seconds.values())
    lines = [
        f"`{compiled.name}`: {calls} in {_duration(1e9 * total)}, "
        f"{compiled.replays:,} replayed and {eager:,} eager"
    ]
    counts = compiled.eager_calls + Counter({REPLAYS: compiled.replays})
    if total:
        lines += ["", f"{'share':>9}{'calls':>11}  where the time went"]
    for cause, spent in sorted(compiled.seconds.items(), key=lambda pair: -pair[1]):
        count = f"{counts[cause]:,}" if counts[cause] else ""
        what = cause if cause in (REPLAYS, BUILDS) else f"eager: {cause}"
        lines.append(f"{spent / total:>9.1%}{count:>11}  {what}")
    lines += _recordings(compiled, "Recording")
    if not compiled.replays:
        early = " A function replays from its third call on." * (eager < 3)
        lines += ["", f"Nothing has been compiled.{early}"]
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
        if variant.symbol_names:
            named = (f"n{at} is {each}" for at, each in enumerate(variant.symbol_names))
            yield from ("", f"{name} has sizes that change: {', '.join(named)}.")
        for at, part in enumerate(parts := variant.executable.parts, 1):
            yield from _kernels(part, f"{name}, part {at}" if len(parts) > 1 else name)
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
