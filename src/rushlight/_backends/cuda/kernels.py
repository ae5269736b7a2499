"""Renders the compiler's loops as CUDA kernels, with one thread for each element of the result.

Sizes and strides are parameters, so other shapes need no new build.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from rushlight._backends.cpu.loops import place_of
from rushlight._backends.cpu.printer import ARITHMETIC
from rushlight._backends.native.launch import Location
from rushlight._compiler import ir
from rushlight._compiler.ir import Node, Ref
from rushlight._compiler.passes.fusion import Step
from rushlight.core import dtypes
from rushlight.core.dtypes import dtype as DType
from rushlight.core.geometry import Shape
from rushlight.primitives import pointwise

_HALVES = (dtypes.float16, dtypes.bfloat16)
TYPES = ARITHMETIC | {
    dtypes.bool_: "bool",
    dtypes.float16: "rl_float16",
    dtypes.bfloat16: "rl_bfloat16",
    dtypes.complex64: "rl_complex<float>",
    dtypes.complex128: "rl_complex<double>",
}
_SMALL = 2**30  # positions below this are computed in 32 bits, which is much quicker
# Signed overflow is undefined in CUDA, so integers take these as unsigned ones.
_WRAPPING = {
    getattr(pointwise, name).c for name in ("add", "addcmul", "cube", "mul", "neg", "square", "sub")
}
_HEADER = 3  # words, as in prelude.cuh


class Launch(NamedTuple):
    """`words` follow the two addresses that every kernel is given."""

    text: str
    threads: int
    words: list[int | Location]
    can_fail: bool


def cast(value: str, source: DType | None, dtype: DType) -> str:
    """Convert as `Tensor.to` does. `source` is None for the result of C++'s own promotions."""
    if source is dtype:
        return value
    if source in _HALVES:
        return cast(f"rl_widened({value})", dtypes.float32, dtype)
    if source and source.is_complex and not dtype.is_complex:
        if dtype is dtypes.bool_:
            return f"({value} != 0)"
        return cast(f"{value}.re", source.to_real(), dtype)
    if dtype in _HALVES:
        return f"rl_to_{dtype._name}({value})"
    is_narrowing = source and source.is_floating_point and dtype._kind == "i" and dtype.itemsize < 4
    return f"(({TYPES[dtype]}){'(int32_t)' if is_narrowing else ''}({value}))"


class _Kernel:
    def __init__(self, locations: Mapping[Node, Location], threads: int) -> None:
        self._locations, self._threads, self._reach = locations, threads, threads
        self.lines: list[str] = []
        self._words: list[int | Location] = [threads]

    def word(self, value: int | Location) -> str:
        self._words.append(value)
        return f"a.w[{len(self._words) + _HEADER - 2}]"

    def size(self, value: int, times: int = 1) -> str:
        self._reach += abs(value) * times
        return f"(index){self.word(value)}"

    def pointer(self, ref: Ref) -> str:
        word = self.word(place_of(ref, self._locations))
        name, element = f"p{len(self._words)}", TYPES[ref.dtype]
        self.lines.append(f"{element} *{name} = ({element} *)rl_address(a.w[0], {word});")
        return name

    def offsets(self, position: str, shape: Shape, layouts: Sequence[Shape]) -> list[str]:
        """For each set of strides, how far in the element at a flat position is."""
        if len(shape) > 1 and any(map(any, layouts)):
            self.lines.append(f"index {position}0 = {position};")
            for dim in reversed(range(1, len(shape))):
                size = self.size(shape[dim])
                self.lines.append(f"index {position}{dim} = {position}0 % {size};")
                self.lines.append(f"{position}0 /= {size};")
        names = [f"{position}{dim}" for dim in range(len(shape))] if len(shape) > 1 else [position]
        return [
            " + ".join(
                f"{name} * {self.size(stride, size)}"
                for name, size, stride in zip(names, shape, strides, strict=False)
                if stride
            )
            or "0"
            for strides in layouts
        ]

    def elements(self, refs: Sequence[Ref]) -> list[str]:
        """Each reference's element for this thread."""
        refs, _ = ir.coalesce(refs)
        strided = [ref for ref in refs if not ref.is_contiguous]
        offsets = iter(self.offsets("i", refs[0].shape, [ref.strides for ref in strided]))
        return [f"{self.pointer(x)}[{'i' if x.is_contiguous else next(offsets)}]" for x in refs]

    def fail_unless(self, condition: str) -> None:
        self.lines.append(f"if (!({condition})) {{ *(int64_t *)a.w[1] = 1; return; }}")

    def launch(self) -> Launch:
        lines = [
            f"(const rl_words<{len(self._words) + _HEADER - 1}> a) {{",
            f"typedef {'int32_t' if self._reach < _SMALL else 'int64_t'} index;",
            "int64_t thread = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;",
            "if (thread >= a.w[2] || (a.w[1] && *(int64_t *)a.w[1])) return;",
            "index i = thread;",
            *self.lines,
        ]
        text = "\n    ".join(lines) + "\n}\n"
        return Launch(text, self._threads, self._words, "a.w[1] = 1" in text)


def render_maps(locations: Mapping[Node, Location], step: Step) -> Launch:
    kernel = _Kernel(locations, math.prod(step.shape))
    inputs = dict.fromkeys(chain.from_iterable(node.inputs for node in step.nodes))
    outside = [ref for ref in inputs if ref.node not in step.nodes]
    refs = [ref.refined(step.shape) for ref in outside] + [n.whole(step.shape) for n in step.writes]
    elements = kernel.elements(refs)
    names: dict[Ref | Node, str] = {}
    for number, (ref, element) in enumerate(zip(outside, elements, strict=False)):
        names[ref] = f"x{number}"
        kernel.lines.append(f"{TYPES[ref.dtype]} x{number} = {element};")
    for number, node in enumerate(step.nodes):
        op, operands = node.op, []
        for position, ref in enumerate(node.inputs):
            name = names.get(ref.node) or names[ref]
            operands.append(name if position < op.conditions else cast(name, ref.dtype, op.dtype))
        if op.dtype._kind == "i" and op.expression in _WRAPPING:
            operands = [f"(uint64_t){each}" for each in operands]
        value = op.expression.format(*operands, T=TYPES[op.dtype])
        value = cast(value, op.dtype if op.expression == ir.COPY else None, node.dtype)
        names[node] = f"v{number}"
        kernel.lines.append(f"{TYPES[node.dtype]} v{number} = {value};")
    for node, element in zip(step.writes, elements[len(outside) :], strict=True):
        kernel.lines.append(f"{element} = {names[node]};")
    return kernel.launch()


def render_copy(
    locations: Mapping[Node, Location], source: Ref, target: Ref, adds_zero: bool
) -> Launch:
    kernel = _Kernel(locations, math.prod(source.shape))
    value, written = kernel.elements([source, target])
    if adds_zero:
        wide = dtypes.for_arithmetic(source.dtype)
        value = cast(f"{cast(value, source.dtype, wide)} + 0", None, source.dtype)
    kernel.lines.append(f"{written} = {value};")
    return kernel.launch()


def render_generated(locations: Mapping[Node, Location], node: Node) -> Launch:
    kernel, op = _Kernel(locations, node.numel), node.op
    refs = iter(node.inputs)
    if op.is_draw:
        kernel.lines.append(f"rl_noise noise = rl_philox(*{kernel.pointer(next(refs))}, i);")
    settings = [cast(f"{kernel.pointer(ref)}[0]", ref.dtype, op.dtype) for ref in refs]
    value = cast(cast(op.expression.format(*settings), None, op.dtype), op.dtype, node.dtype)
    kernel.lines.append(f"{kernel.pointer(node.whole())}[i] = {value};")
    return kernel.launch()


def render_fold(locations: Mapping[Node, Location], node: Node) -> Launch:
    kernel, op, refs = _Kernel(locations, node.numel), node.op, node.inputs
    kept, reduced = refs[0].shape[: op.kept], refs[0].shape[op.kept :]
    wide, lines = dtypes.for_arithmetic(node.dtype), kernel.lines
    if op.chunks == 1:
        lines.append("index k = i, chunk = 0, chunks = 1;")
    elif op.has_chunks_last:
        lines.append(
            f"index chunks = {kernel.size(op.chunks)}, k = i / chunks, chunk = i % chunks;"
        )
    else:
        count, chunks = kernel.size(math.prod(kept)), kernel.size(op.chunks)
        lines.append(f"index k = i % {count}, chunk = i / {count}, chunks = {chunks};")
    pointers = [kernel.pointer(ref) for ref in refs]
    starts = kernel.offsets("k", kept, [ref.strides[: op.kept] for ref in refs])
    lines += [f"{pointer} += {start};" for pointer, start in zip(pointers, starts, strict=True)]
    carried = "uint64_t" if wide._kind == "i" and op.kind == "sum" else TYPES[wide]
    lines += [f"{carried} total = 0;", "#pragma unroll 4"]
    lines.append(f"for (index r = chunk; r < {kernel.size(math.prod(reduced))}; r += chunks) {{")
    steps = kernel.offsets("r", reduced, [ref.strides[op.kept :] for ref in refs])
    terms = [
        cast(f"{pointer}[{step}]", ref.dtype, wide)
        for ref, pointer, step in zip(refs, pointers, steps, strict=True)
    ]
    lines.append(f"{carried} x = {terms[0]};")
    if len(terms) == 2:
        lines.append(f"total = rl_multiply_add(x, ({carried}){terms[1]}, total);")
    elif op.kind == "sum":
        lines.append("total = total + x;")
    else:
        lines.append(f"total = r == chunk ? x : rl_{op.kind}(total, x);")
    lines.append("}")
    lines.append(f"{kernel.pointer(node.whole())}[i] = {cast('total', wide, node.dtype)};")
    return kernel.launch()


def render_indexed(locations: Mapping[Node, Location], node: Node) -> Launch:
    """A gather, or the writes of a scatter. An index out of range fails before it is used."""
    op = node.op
    if isinstance(op, ir.Gather):
        moving, fixed, indices = node.inputs[0], node.whole(), node.inputs[1:]
    else:
        moving = op.target._replace(node=node, dtype=node.dtype)
        fixed, indices = node.inputs[1], node.inputs[2:]
    kernel = _Kernel(locations, math.prod(moving.shape))
    unmoved, here, *positions = kernel.elements([moving, fixed, *indices])
    kernel.lines += ["int64_t at;", f"{TYPES[moving.dtype]} *there = &{unmoved};"]
    for position, (size, stride) in zip(positions, op.axes, strict=True):
        limit = kernel.word(size)
        kernel.lines.append(f"at = {position};")
        if op.wraps:
            kernel.lines.append(f"if (at < 0) at += {limit};")
        kernel.fail_unless(f"at >= 0 && at < {limit}")
        kernel.lines.append(f"there += at * {kernel.word(stride)};")
    if isinstance(op, ir.Gather):
        kernel.lines.append(f"{here} = *there;")
    else:
        value = cast(here, fixed.dtype, node.dtype)
        kernel.lines.append(
            f"rl_add_to(there, {value});" if op.accumulate else f"*there = {value};"
        )
    return kernel.launch()


def render_check(locations: Mapping[Node, Location], node: Node) -> Launch:
    kernel = _Kernel(locations, math.prod(node.inputs[0].shape))
    kernel.fail_unless(*kernel.elements(node.inputs))
    return kernel.launch()


def texts_of(steps: Iterable[object]) -> list[str]:
    return list(dict.fromkeys(each.text for each in steps if isinstance(each, Launch)))
