"""Makes one kernel of loops and regions that are independent. Each of these parts has some blocks.

    two loops   ->   switch (kind) { case 0: loop_0(block * 256 + thread, ...); break; case 1: ...

A block looks its part up in a directory, and brings that part's addresses and sizes, its words,
into shared memory. Parts that differ only in their words share their code, and a graph can run on
other tensors and other sizes. A lone loop with few words gets them as the kernel's parameter.
"""

from __future__ import annotations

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
Word = int | Location


class TiledLoops(NamedTuple):
    phases: list[list[GpuLoop]]
    tile: Tile
    blocks: int
    shared_bytes: int
    partials: Location
    sum_bytes: int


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
    def __init__(self, threads: int, width: int) -> None:
        self._threads, self._width = threads, width
        self.functions: dict[str, int] = {}
        self.calls = Counter[int]()

    def call(self, loop: GpuLoop, words: _Words, *leading: str) -> str:
        number = self.functions.setdefault(CudaPrinter().function(loop), len(self.functions))
        arguments, is_reused = [*leading], loop.tile is not None
        for variable, place in loop.pointers:
            if place.slot == LOCAL:
                arguments.append(str(place.offset // VECTOR))
                continue
            arguments.append(f"RL_ADDRESS({words(place, is_reused)})")
            if not is_same(moves := loop.row_bytes.get(variable.name, 0), 0):
                arguments[-1] += f" + row * {words(moves) if is_symbolic(moves) else moves}"
        arguments += (words(size, is_reused and is_symbolic(size)) for _, size in loop.sizes)
        self.calls[number] += loop.tile is not None
        return f"loop_{number}({', '.join(arguments)});"

    def spread(self, loop: GpuLoop, words: _Words) -> list[str]:
        width = self._width
        call = self.call(loop, words, f"block * {width} + threadIdx.x", f"blocks * {width}", "0")
        return [f"if (threadIdx.x < {width}) {call}"]

    def region(self, region: TiledLoops, words: _Words) -> list[str]:
        """Each loop of a phase begins at the thread where the one before it ended."""
        threads, height, body = self._threads, region.tile.height, list[str]()
        for phase in region.phases:
            taken = 0
            for loop in sorted(phase, key=lambda loop: -len(loop.body)):
                first = f"((threadIdx.x - {taken % threads}) & {threads - 1})"
                call = self.call(loop, words, first, str(threads), "rows")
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

    def text(self, resident: int, parameter: int, address: str, lines: list[str]) -> str:
        """A function with many calls is not inlined, which keeps its build quick."""
        functions = (
            f"{'__device__ __noinline__' if self.calls[n] > 1 else 'RL_INLINE'} void loop_{n}{text}"
            for text, n in self.functions.items()
        )
        head = (
            f"RL_KERNEL({self._threads}, {resident})(const RL_CONSTANT rl_words<{parameter}> a) {{"
        )
        body = "\n    ".join([head, *lines]).replace("RL_ADDRESS", address)
        return "".join([*functions, body, "\n}\n"])


def launch_of(
    parts: Sequence[GpuLoop | TiledLoops], capacity: Capacity, is_guarded: bool
) -> GpuLaunch:
    """One that `is_guarded` does nothing if a check has failed."""
    multiprocessors = capacity.multiprocessors
    regions = [part for part in parts if isinstance(part, TiledLoops)]
    spread = [part for part in parts if isinstance(part, GpuLoop)]
    threads = width = tuning.GPU_REGION_BLOCK if regions else tuning.GPU_BLOCK
    # Few items are spread over more multiprocessors by blocks that use only some of their threads.
    items = sum(hint(loop.items) for loop in spread)
    while width > 2 * WARP and items <= width // 2 * multiprocessors:
        width //= 2
    if spread and spread[0].is_generic:
        width = threads
    threads = threads if regions else width

    def blocks_of(part: GpuLoop | TiledLoops) -> int:
        if isinstance(part, TiledLoops):
            return part.blocks
        wanted = -(-hint(part.items) // width) * (1 + is_symbolic(part.items))
        return max(
            min(wanted, tuning.GPU_MAX_WAVES * multiprocessors * tuning.GPU_RESIDENT // width), 1
        )

    loops = [*spread, *(loop for each in regions for phase in each.phases for loop in phase)]
    can_fail = any(loop.can_fail for loop in loops)
    kernel, shared = _Kernel(threads, width), max((x.shared_bytes for x in regions), default=0)
    # A block that has a multiprocessor to itself may have all its registers.
    is_alone = 2 * shared > capacity.shared_bytes or sum(map(blocks_of, parts)) <= multiprocessors
    resident = 1 if regions and is_alone else min(tuning.GPU_RESIDENT // threads, 16)

    def code_of(part: GpuLoop | TiledLoops, words: _Words) -> list[str]:
        guard = [f"if (*RL_ADDRESS({words(FLAG)})) return;"] if is_guarded else []
        if isinstance(part, GpuLoop):
            return guard + kernel.spread(part, words)
        return guard + kernel.region(part, words)

    if not regions and len(spread) == 1:
        lines = code_of(spread[0], words := _Words("a.w[1 + {}]"))
        numbers = (x for word in words.words for x in (word if type(word) is Location else [word]))
        if len(words.words) <= _MAX_BY_VALUE and not is_symbolic(*numbers):
            head = "int64_t block = blockIdx.x, blocks = gridDim.x;"
            text = kernel.text(resident, 1 + len(words.words) + ROOM, "RL_BY_VALUE", [head, *lines])
            return GpuLaunch(text, blocks_of(spread[0]), threads, 0, words.words, True, can_fail)

    kinds: dict[tuple[str, ...], int] = {}
    directory: list[Word] = []
    rest: list[Word] = []
    blocks = most = 0
    # Regions take longest, so they start first.
    for part in sorted(parts, key=lambda part: isinstance(part, GpuLoop)):
        calls, words = kernel.calls.copy(), _Words("w[{}]")
        if (code := tuple(code_of(part, words))) in kinds:
            kernel.calls = calls
        start, kind = _ENTRY * len(parts) + len(rest), kinds.setdefault(code, len(kinds))
        directory += blocks, blocks_of(part), kind, start, len(words.words)
        rest += words.words
        blocks, most = blocks + blocks_of(part), max(most, len(words.words))
    if most + _ENTRY > tuning.GPU_WORD_ROOM:
        raise Unbuildable(f"a kernel would need {most:,} addresses and sizes")
    lines = [
        f"RL_STATIC(entry, {_ENTRY + most});",
        f"rl_enter(entry, a.w[0], (const int64_t *)a.w[1], {len(parts)});",
        f"const int64_t block = blockIdx.x - entry[0], blocks = entry[1], *w = entry + {_ENTRY};",
        "switch (entry[2]) {",
    ]
    for code, kind in kinds.items():
        lines += f"case {kind}: {{", *(f"    {line}" for line in code), "    break;", "}"
    text = kernel.text(resident, 2, "(char *)", [*lines, "}"])
    return GpuLaunch(text, blocks, threads, shared, directory + rest, False, can_fail)
