"""The entries of a segment's log.

Every buffer, number and call gets a serial number, which starts again with each segment. So two
segments that do the same work on other memory and other numbers have equal logs. An entry is

    (serial, plan, *operands)              for a result in new memory
    (~serial, plan, *operands, target)     for a write
    (serial, repeat, *operands)            for a module's call or a backward pass, from there on

Whatever in an entry has sizes also has a `pattern`, without them. So logs that differ only in
their sizes have one signature.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from rushlight._compiler import tuning
from rushlight._core.patterns import map_sizes, packed, split_sizes
from rushlight._core.primitive import Plan, Rule
from rushlight._core.spec import Spec
from rushlight._core.symbolic import hint
from rushlight._primitives import affine, contraction, matmul
from rushlight._primitives.families import Pointwise

Entry = tuple[Any, ...]
Resize = Callable[[int], int]


class Shifted(NamedTuple):
    """Memory that starts some bytes into a buffer."""

    serial: int
    offset: int

    @property
    def pattern(self) -> Hashable:
        return (self.serial,)

    @property
    def sizes(self) -> bytes:
        return packed(self.offset)

    def resized(self, resize: Resize) -> Shifted:
        return Shifted(self.serial, resize(self.offset))


Code = int | Shifted


def split(code: Code) -> tuple[int, int]:
    return (code, 0) if isinstance(code, int) else code


class Target(NamedTuple):
    code: Code
    spec: Spec
    writer: Rule

    @property
    def pattern(self) -> Hashable:
        return getattr(self.code, "pattern", self.code), split_sizes(self.spec)[0]

    @property
    def sizes(self) -> bytes:
        return getattr(self.code, "sizes", b"") + split_sizes(self.spec)[1]

    def resized(self, resize: Resize) -> Target:
        code = self.code if isinstance(self.code, int) else self.code.resized(resize)
        return Target(code, map_sizes(self.spec, resize), self.writer)


class Pass(Protocol):
    calls: int
    length: int  # how many serials it takes
    work: float  # as `work_of`
    nbytes: int  # of their results, at the sizes that it was learned at
    gives_integers: bool  # or masks, among the results that the program gets

    def entries(
        self, first: int, operands: Sequence[Code], sizes: Sequence[int]
    ) -> list[Entry]: ...


class Repeat(NamedTuple):
    pattern: Pass
    values: tuple[int, ...]  # of its symbols

    @property
    def sizes(self) -> bytes:
        return packed(*self.values)

    def resized(self, resize: Resize) -> Repeat:
        return Repeat(self.pattern, tuple(map(resize, self.values)))


def operands_of(entry: Entry) -> Entry:
    return entry[2:] if entry[0] >= 0 else entry[2:-1]


def written_by(entry: Entry) -> int:
    """The serial of the buffer."""
    return entry[0] if entry[0] >= 0 else split(entry[-1].code)[0]


def needed(log: list[Entry], wanted: set[int]) -> list[Entry]:
    """The entries that these buffers depend on."""
    kept = []
    for entry in reversed(log):
        if type(entry[1]) is Repeat:
            is_needed = not wanted.isdisjoint(range(entry[0], entry[0] + entry[1].pattern.length))
        else:
            is_needed = written_by(entry) in wanted
        if is_needed:
            wanted.update(split(code)[0] for code in operands_of(entry))
            kept.append(entry)
    return kept[::-1]


def signature(log: Iterable[Entry]) -> tuple[tuple[Hashable, ...], bytes]:
    """The patterns, and the sizes."""
    items, repeat = list(itertools.chain.from_iterable(log)), itertools.repeat
    patterns = tuple(map(getattr, items, repeat("pattern"), items))
    return patterns, b"".join(map(getattr, items, repeat("sizes"), repeat(b"")))


def resized(log: Iterable[Entry], sizes: Iterable[int]) -> list[Entry]:
    """With other sizes, given in the order of its signature's."""
    remaining, plans = iter(sizes), dict[Hashable, Plan]()

    def changed(item: Any) -> Any:
        if type(item) is not Plan:
            return item if type(item) is int else item.resized(lambda _: next(remaining))
        own = tuple(itertools.islice(remaining, len(item.sizes) // 8))
        if (key := (item, own)) not in plans:
            plans[key] = map_sizes(item, lambda _, each=iter(own): next(each))  # type: ignore[misc]  # noqa: B008
        return plans[key]

    return [tuple(map(changed, entry)) for entry in log]


def expanded(log: Iterable[Entry]) -> Iterator[Entry]:
    """With the calls of each repeat in its place."""
    for entry in log:
        if type(entry[1]) is Repeat:
            yield from entry[1].pattern.entries(entry[0], entry[2:], entry[1].values)
        else:
            yield entry


def work_of(plan: Plan) -> float:
    """Roughly, the microseconds that a call takes in built code. Any other kernel's are unknown."""
    primitive = plan.primitive
    if primitive in (matmul.matmul, affine.linear):
        depth: int = plan.operands[0].shape[-1]
        return hint(plan.spec.numel * depth) * tuning.MULTIPLICATION_COST
    if primitive is contraction.contraction:
        return hint(contraction.multiplications(plan)) * tuning.MULTIPLICATION_COST
    is_loop = primitive.is_generated or primitive.only_moves or primitive.decompose
    is_known = is_loop or isinstance(primitive, Pointwise)
    return hint(plan.spec.span) * tuning.FUSED_BYTE_COST if is_known else math.inf


def extent(log: Sequence[Entry]) -> tuple[int, int]:
    """How many calls it has, and how many bytes their results have."""
    passes = [entry[1].pattern for entry in log if type(entry[1]) is Repeat]
    spans = [entry[1].spec.span for entry in log if type(entry[1]) is not Repeat]
    return len(spans) + sum(x.calls for x in passes), sum(spans) + sum(x.nbytes for x in passes)
