"""Makes one kernel of loops and regions that are independent. Each of these parts has some blocks.

    two loops   ->   switch (kind) { case 0: loop_0(block * 256 + thread, ...); break; case 1: ...

A block looks its part up in a directory, and brings that part's addresses and sizes, its words,
into shared memory. Parts that differ only in their words share their code, and a graph can run on
other tensors and other sizes. A lone loop with few words gets them as the kernel's parameter.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from rushlight._backends import tuning
from rushlight._backends.cuda.loops import FLAG, GpuLoop, Tile
from rushlight._backends.cuda.printer import VECTOR, CudaPrinter
from rushlight._backends.cuda.reductions import WARP
from rushlight._backends.cuda.stages import Capacity
from rushlight._backends.native.launch import LOCAL, Location
from rushlight._compiler.executable import Unbuildable
from rushlight._core.symbolic import hint, is_same, is_symbolic

ROOM = 8  # words at the end of a parameter, for numbers from the host
_MAX_BY_VALUE = 256  # words; a parameter has at most 4 KB
_ENTRY = 5  # words for each part in the directory, as in prelude.cuh
_MAX_RESIDENT = 16  # blocks, on the GPUs that allow the fewest
Word = int | Location


class TiledLoops(NamedTuple):
    phases: list[list[GpuLoop]]
    tile: Tile
    blocks: int
    shared_bytes: int
    partials: Location
    sum_bytes: int


Part = GpuLoop | TiledLoops


class GpuLaunch(NamedTuple):
    """The parameter begins with the address of the table. Then come the words, or their address."""

    text: str
    blocks: int
    threads: int
    shared_bytes: int
    words: list[Word]
    is_by_value: bool
    can_fail: bool


class _Words:
    """Those of one part, by what its code calls them."""

    def __init__(self, pattern: str) -> None:
        self._pattern, self._numbers = pattern, dict[object, int]()
        self.words: list[Word] = []

    def __call__(self, word: Word, is_reused: bool = True) -> str:
        parts = word if isinstance(word, Location) else (word,)
        key = tuple(each if type(each) is int else (id(each),) for each in parts)
        if key not in self._numbers or not is_reused:
            self._numbers[key] = len(self.words)
            self.words.append(word)
        return self._pattern.format(self._numbers[key])


class _Kernel:
    def __init__(self, threads: int, resident: int, width: int, is_guarded: bool) -> None:
        self._threads, self._resident, self._width = threads, resident, width
        self._is_guarded, self._functions = is_guarded, dict[str, int]()
        self._calls = Counter[int]()  # from regions, by function

    def by_value(self, loop: GpuLoop) -> tuple[str, list[Word]] | None:
        """The text and the words, if these fit in the parameter and never change."""
        lines = self._code(loop, words := _Words("a.w[1 + {}]"))
        numbers = (x.offset if isinstance(x, Location) else x for x in words.words)
        if len(words.words) > _MAX_BY_VALUE or is_symbolic(*numbers):
            return None
        words.words += [0] * (1 - len(words.words) % 2)  # the room must be aligned for any number
        lines.insert(0, "int64_t block = blockIdx.x, blocks = gridDim.x;")
        return self._text(1 + len(words.words) + ROOM, "RL_BY_VALUE", lines), words.words

    def by_directory(self, parts: list[Part], blocks: list[int]) -> tuple[str, list[Word]]:
        kinds: dict[tuple[str, ...], int] = {}
        directory, rest, longest = list[Word](), list[Word](), 0
        for part, count, end in zip(parts, blocks, itertools.accumulate(blocks), strict=True):
            calls, words = self._calls.copy(), _Words("w[{}]")
            if (code := tuple(self._code(part, words))) in kinds:
                self._calls = calls
            start, kind = _ENTRY * len(parts) + len(rest), kinds.setdefault(code, len(kinds))
            directory += end - count, count, kind, start, len(words.words)
            rest += words.words
            longest = max(longest, len(words.words))
        if _ENTRY + longest > tuning.GPU_WORD_ROOM:
            raise Unbuildable(f"a kernel would need {longest:,} addresses and sizes")
        lines = [
            f"RL_STATIC(entry, {_ENTRY + longest});",
            f"rl_enter(entry, a.w[0], (const int64_t *)a.w[1], {len(parts)});",
            f"const int64_t *w = entry + {_ENTRY};",
            "const int64_t block = blockIdx.x - entry[0], blocks = entry[1];",
            "switch (entry[2]) {",
        ]
        for code, kind in kinds.items():
            lines += f"case {kind}: {{", *(f"    {line}" for line in code), "    break;", "}"
        return self._text(2, "(char *)", [*lines, "}"]), directory + rest

    def _code(self, part: Part, words: _Words) -> list[str]:
        guard = [f"if (*RL_ADDRESS({words(FLAG)})) return;"] if self._is_guarded else []
        if isinstance(part, GpuLoop):
            return guard + self._spread(part, words)
        return guard + self._region(part, words)

    def _call(self, loop: GpuLoop, words: _Words, *leading: str) -> str:
        number = self._functions.setdefault(CudaPrinter().function(loop), len(self._functions))
        arguments, is_reused = [*leading], loop.tile is not None
        for variable, place in loop.pointers:
            if place.slot == LOCAL:
                arguments.append(str(place.offset // VECTOR))
                continue
            arguments.append(f"RL_ADDRESS({words(place, is_reused)})")
            if not is_same(moves := loop.row_bytes.get(variable.name, 0), 0):
                arguments[-1] += f" + row * {words(moves) if is_symbolic(moves) else moves}"
        arguments += (words(size, is_reused and is_symbolic(size)) for _, size in loop.sizes)
        self._calls[number] += loop.tile is not None
        return f"loop_{number}({', '.join(arguments)});"

    def _spread(self, loop: GpuLoop, words: _Words) -> list[str]:
        width = self._width
        call = self._call(loop, words, f"block * {width} + threadIdx.x", f"blocks * {width}", "0")
        return [f"if (threadIdx.x < {width}) {call}"]

    def _region(self, region: TiledLoops, words: _Words) -> list[str]:
        """Each loop of a phase begins at the thread where the last ended, and products go first."""
        threads, height, body = self._threads, region.tile.height, list[str]()
        for phase in region.phases:
            taken = 0
            for loop in sorted(phase, key=lambda loop: -len(loop.body)):
                first = f"((threadIdx.x - {taken % threads}) & {threads - 1})"
                call = self._call(loop, words, first, str(threads), "rows")
                body.append(f"if ({first} < {loop.items}) {call}" if loop.items < threads else call)
                taken += -(-loop.items // WARP) * WARP
            body.append("__syncthreads();")
        if is_same(region.tile.rows, 1):
            lines = ["const int rows = 1;", *body]
        else:
            total = words(region.tile.rows, False)
            lines = [
                f"for (int64_t row = block * {height}; row < {total}; row += blocks * {height}) {{",
                f"    int rows = rl_min({total} - row, {height});",
                *(f"    {line}" for line in body),
                "}",
            ]
        if not (size := region.sum_bytes):
            return lines
        partials = f"RL_ADDRESS({words(region.partials)}) + block * {size}"
        return [f"rl_clear({size});", *lines, f"rl_flush({partials}, {size});"]

    def _text(self, parameter: int, address: str, lines: list[str]) -> str:
        """A function with many calls is not inlined, which keeps its build quick."""
        kinds = "RL_INLINE", "__device__ __noinline__"
        functions = (
            f"{kinds[self._calls[n] > 1]} void loop_{n}{text}"
            for text, n in self._functions.items()
        )
        bounds = f"{self._threads}, {self._resident}"
        head = f"RL_KERNEL({bounds})(const RL_CONSTANT rl_words<{parameter}> a) {{"
        body = "\n    ".join([head, *lines]).replace("RL_ADDRESS", address)
        return "".join([*functions, body, "\n}\n"])


def _width_for(spread: list[GpuLoop], threads: int, capacity: Capacity) -> int:
    """How many of a block's threads run loops. Few items then reach more multiprocessors."""
    items = sum(hint(loop.items) for loop in spread)
    is_fixed = any(loop.is_generic for loop in spread)
    while not is_fixed and threads > 2 * WARP and 2 * items <= threads * capacity.multiprocessors:
        threads //= 2
    return threads


def launch_of(parts: Sequence[Part], capacity: Capacity, is_guarded: bool) -> GpuLaunch:
    """One that `is_guarded` does nothing if a check has failed."""
    regions = [part for part in parts if isinstance(part, TiledLoops)]
    spread = [part for part in parts if isinstance(part, GpuLoop)]
    width = _width_for(spread, tuning.GPU_REGION_BLOCK if regions else tuning.GPU_BLOCK, capacity)
    threads = tuning.GPU_REGION_BLOCK if regions else width
    # Regions take longest, so they start first. A symbolic size may grow beyond its hint.
    blocks = [region.blocks for region in regions]
    most = tuning.GPU_MAX_WAVES * capacity.multiprocessors * tuning.GPU_RESIDENT // width
    blocks += (min(-(-hint(x.items) // width) * (1 + is_symbolic(x.items)), most) for x in spread)
    shared = max((region.shared_bytes for region in regions), default=0)
    # A block that has a multiprocessor to itself may have all its registers.
    is_alone = 2 * shared > capacity.shared_bytes or sum(blocks) <= capacity.multiprocessors
    resident = 1 if regions and is_alone else min(tuning.GPU_RESIDENT // threads, _MAX_RESIDENT)
    kernel = _Kernel(threads, resident, width, is_guarded)
    alone = kernel.by_value(spread[0]) if not regions and len(spread) == 1 else None
    text, words = alone or kernel.by_directory([*regions, *spread], blocks)
    loops = [*spread, *(loop for each in regions for phase in each.phases for loop in phase)]
    can_fail = any(loop.can_fail for loop in loops)
    return GpuLaunch(text, sum(blocks), threads, shared, words, bool(alone), can_fail)
