"""Renders loops over strided operands as C. The C compiler turns the inner ones into vectors."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from rushlight._backends.cpu.printer import c_cast, c_type
from rushlight._backends.native.launch import LOCAL, Function, Launch, Location, grain_for
from rushlight._compiler import ir
from rushlight._compiler.ir import Node, Ref
from rushlight._compiler.ir.builder import COMMUTATIVE
from rushlight._compiler.passes.fusion import Step
from rushlight.core import dtypes, geometry
from rushlight.core.geometry import Shape

_PARTIAL_SUMS = 16  # independent accumulators along a reduced inner dimension
_COLUMN_BLOCK = 96  # accumulators along a kept inner dimension
_TASK_ALIGNMENT = 32  # iterations, so that threads do not share cache lines
_SHORT_SUM = 256  # float32 sums of more values than this are carried in float64


def place_of(ref: Ref, locations: Mapping[Node, Location]) -> Location:
    slot, offset = locations[ref.node]
    return Location(slot, offset + ref.offset * ref.dtype.itemsize)


@dataclass
class Kernel:
    """The body of a C function, and the addresses that one call of it is given.

    The body depends only on shapes and strides, so calls on other operands share it.
    """

    locations: Mapping[Node, Location]
    is_shared_out: bool  # whether `start` and `stop` bound the outer loop, for threads to split
    count: int = 1  # the length of that loop
    work: int = 1  # roughly, operations in all
    fuses_multiply_add: bool = False

    def __post_init__(self) -> None:
        self.lines: list[str] = []
        self.addresses: list[int] = []

    def pointer(self, ref: Ref, element: str | None = None) -> str:
        return self.pointer_to(place_of(ref, self.locations), element or c_type(ref.dtype))

    def pointer_to(self, location: Location, element: str) -> str:
        number = len(self.addresses) // 2
        self.addresses += location
        slot = location.slot
        space = "RL_SHARED" if slot > LOCAL else "RL_LOCAL" if slot == LOCAL else "RL_KEPT"
        self.lines.append(f"{element} *p{number} = {space}({number});")
        return f"p{number}"

    def loop(self, dim: int, size: int, is_outer: bool = False, is_inner: bool = False) -> None:
        """Open a loop with the variable `i<dim>`."""
        first, end = 0, size
        if is_outer and self.is_shared_out:
            first, end, self.count = "start", "stop", size  # type: ignore[assignment]
        hint = "RL_INDEPENDENT " if is_inner else ""
        self.lines.append(f"{hint}for (int64_t i{dim} = {first}; i{dim} < {end}; i{dim}++) {{")

    def loops(self, shape: Sequence[int]) -> None:
        for dim, size in enumerate(shape):
            self.loop(dim, size, is_outer=not dim, is_inner=dim == len(shape) - 1)

    def launch(self) -> Launch:
        grain = grain_for(self.count, self.work)
        grain += -grain % _TASK_ALIGNMENT if grain > _TASK_ALIGNMENT else 0
        function = Function("\n".join(self.lines), self.fuses_multiply_add)
        return Launch(function, [*self.addresses], self.count, grain)

    def close(self, count: int = 1) -> None:
        self.lines += ["}"] * count


def index(strides: Sequence[int]) -> str:
    terms = [f"i{dim}" if s == 1 else f"i{dim} * {s}" for dim, s in enumerate(strides) if s]
    return " + ".join(terms) or "0"


def _in_order_of_use(step: Step) -> list[list[Ref]]:
    """Each node's inputs. Where they may be swapped, loops that do the same get the same text."""
    rank: dict[Node | Ref, int] = {}
    inputs = []

    def key(ref: Ref) -> tuple[int, Shape]:
        return rank.get(ref.node, rank.get(ref, len(rank))), ref.strides

    for node in step.nodes:
        commutes = node.op.expression in COMMUTATIVE
        inputs.append(refs := sorted(node.inputs, key=key) if commutes else node.inputs)
        for ref in refs:
            rank.setdefault(ref, len(rank))
        rank.setdefault(node, len(rank))
    return inputs


def render_maps(kernel: Kernel, step: Step) -> None:
    inputs = _in_order_of_use(step)
    outside = [ref for ref in dict.fromkeys(chain(*inputs)) if ref.node not in step.nodes]
    refs = [ref.refined(step.shape) for ref in outside] + [n.whole(step.shape) for n in step.writes]
    refs, _ = ir.coalesce(refs)
    shape, pointers = refs[0].shape, [kernel.pointer(ref) for ref in refs]
    names: dict[Ref | Node, str] = {ref: f"x{number}" for number, ref in enumerate(outside)}

    def load_those_at(depth: int) -> None:
        for number, ref in enumerate(refs[: len(outside)]):
            if (
                max((dim + 1 for dim, stride in enumerate(ref.strides) if stride), default=0)
                == depth
            ):
                element = f"{pointers[number]}[{index(ref.strides)}]"
                kernel.lines.append(f"{c_type(ref.dtype)} x{number} = {element};")

    load_those_at(0)
    for dim, size in enumerate(shape):
        kernel.loop(dim, size, is_outer=not dim, is_inner=dim == len(shape) - 1)
        load_those_at(dim + 1)
    for number, node in enumerate(step.nodes):
        op, operands = node.op, []
        for position, ref in enumerate(inputs[number]):
            name = names.get(ref.node) or names[ref]
            operands.append(name if position < op.conditions else c_cast(name, ref.dtype, op.dtype))
        value = op.expression.format(*operands, T=c_type(op.dtype))
        if not shape:  # the vector form is long to build, and every optimizer step has a few
            value = value.replace("rl_pow(", "RL_LIBM(pow, ")
        if node.dtype is dtypes.bool_ and op.dtype is dtypes.bool_:
            value = c_cast(value, None, node.dtype)  # true + true is true
        names[node] = f"v{number}"
        kernel.lines.append(f"{c_type(node.dtype)} v{number} = {value};")
        kernel.work += 10 if "rl_" in op.expression else 1
    for node, ref, pointer in zip(
        step.writes, refs[len(outside) :], pointers[len(outside) :], strict=True
    ):
        kernel.lines.append(f"{pointer}[{index(ref.strides)}] = {names[node]};")
    kernel.close(len(shape))
    kernel.work = (kernel.work + len(refs)) * math.prod(shape)


def render_copy(kernel: Kernel, source: Ref, target: Ref, adds_zero: bool) -> None:
    if target.repeats:
        kernel.is_shared_out = False
    (source, target), _ = ir.coalesce([source, target])
    read, written = kernel.pointer(source), kernel.pointer(target)
    kernel.loops(source.shape)
    value = f"{read}[{index(source.strides)}]{' + 0' * adds_zero}"
    kernel.lines.append(f"{written}[{index(target.strides)}] = {value};")
    kernel.close(len(source.shape))
    kernel.work = 2 * math.prod(source.shape)


def render_reduce(kernel: Kernel, node: Node) -> None:
    op, (ref,) = node.op, node.inputs
    kept = [dim for dim, gone in enumerate(op.reduced) if not gone]
    reduced = sorted(set(range(len(ref.shape))) - set(kept), key=lambda dim: -abs(ref.strides[dim]))
    sizes = [1 if gone else size for size, gone in zip(ref.shape, op.reduced, strict=True)]
    dense = geometry.dense_strides(sizes)
    result_strides = [0 if gone else step for step, gone in zip(dense, op.reduced, strict=True)]
    is_long = math.prod(ref.shape[dim] for dim in reduced) > _SHORT_SUM
    is_widened = (
        op.kind == "sum" and ref.dtype.is_floating_point and (is_long or ref.dtype.itemsize > 4)
    )
    total = c_type(dtypes.float64 if is_widened else node.dtype)
    source, result = kernel.pointer(ref), kernel.pointer(node.whole())
    element, written = f"{source}[{index(ref.strides)}]", f"{result}[{index(result_strides)}]"
    first = index([stride if dim in kept else 0 for dim, stride in enumerate(ref.strides)])
    start = "0" if op.kind == "sum" else f"{source}[{first}]"

    def combine(into: str, value: str) -> str:
        if op.kind == "sum":
            return f"{into} += {value};"
        return f"{{ {total} next = {value}; {into} = rl_{op.kind}({into}, next); }}"

    def for_block(dim: int, length: str | int, statement: str) -> str:
        head = f"RL_INDEPENDENT for (int64_t l = 0; l < {length}; l++)"
        return f"{head} {{ int64_t i{dim} = block + l; {statement} }}"

    runs_across = bool(kept) and abs(ref.strides[kept[-1]]) == 1
    outer = kept[:-1] if runs_across else kept
    for dim in outer:
        kernel.loop(dim, ref.shape[dim], is_outer=dim == outer[0])
    lines = kernel.lines
    if runs_across:
        inner, size = kept[-1], ref.shape[kept[-1]]
        width = min(size, _COLUMN_BLOCK)
        low, high = "0", str(size)
        if not outer and kernel.is_shared_out and size > width:
            low, high, kernel.count = "start", "stop", size
        length = width if size == width else "length"
        lines.append(f"for (int64_t block = {low}; block < {high}; block += {width}) {{")
        lines.append(f"{total} totals[{width}]; int64_t length = rl_min({high} - block, {width});")
        lines.append(for_block(inner, length, f"totals[l] = {start};"))
        for dim in reduced:
            kernel.loop(dim, ref.shape[dim])
        lines.append(for_block(inner, length, combine("totals[l]", element)))
        kernel.close(len(reduced))
        lines += [for_block(inner, length, f"{written} = totals[l];"), "}"]
    else:
        inner, size = reduced[-1], ref.shape[reduced[-1]]
        width = _PARTIAL_SUMS if size >= 2 * _PARTIAL_SUMS else 1
        whole = size - size % width
        lines.append(
            f"{total} totals[{width}]; for (int l = 0; l < {width}; l++) totals[l] = {start};"
        )
        for dim in reduced[:-1]:
            kernel.loop(dim, ref.shape[dim])
        lines.append(f"for (int64_t block = 0; block < {whole}; block += {width})")
        lines.append(for_block(inner, width, combine("totals[l]", element)))
        if whole < size:
            lines.append(f"{{ int64_t block = {whole};")
            lines += [for_block(inner, size - whole, combine("totals[l]", element)), "}"]
        kernel.close(len(reduced) - 1)
        while width := width // 2:
            halves = combine("totals[l]", f"totals[l + {width}]")
            lines.append(f"RL_INDEPENDENT for (int l = 0; l < {width}; l++) {halves}")
        lines.append(f"{written} = totals[0];")
    kernel.close(len(outer))
    kernel.work = 2 * math.prod(ref.shape)


def _slices_are_apart(op: ir.Scatter) -> bool:
    """Whether a scatter writes to other elements at each step of its outer loop."""
    target = op.target
    inner = [*zip(target.shape[1:], target.strides[1:], strict=True), *op.axes]
    return bool(target.shape) and sum((n - 1) * abs(s) for n, s in inner) < abs(target.strides[0])


def render_indexed(kernel: Kernel, node: Node) -> None:
    """A gather, or the writes of a scatter. An index out of range fails before it is used."""
    op = node.op
    if isinstance(op, ir.Gather):
        moving, fixed, indices = node.inputs[0], node.whole(), node.inputs[1:]
    else:
        moving, fixed, indices = op.target._replace(node=node), node.inputs[1], node.inputs[2:]
        kernel.is_shared_out &= _slices_are_apart(op)  # indices may repeat within one
    moved, plain, *positions = (kernel.pointer(ref) for ref in (moving, fixed, *indices))
    shape = moving.shape
    depth = max(
        (d + 1 for ref in indices for d, stride in enumerate(ref.strides) if stride), default=0
    )
    for dim in range(depth):
        kernel.loop(dim, shape[dim], is_outer=not dim)
    kernel.lines.append("int64_t at, shift = 0;")
    for pointer, ref, (size, stride) in zip(positions, indices, op.axes, strict=True):
        kernel.lines.append(f"at = {pointer}[{index(ref.strides)}];")
        if op.wraps:
            kernel.lines.append(f"if (at < 0) at += {size};")
        kernel.lines.append(f"if (at < 0 || at >= {size}) return 1; shift += at * {stride};")
    for dim in range(depth, len(shape)):
        kernel.loop(dim, shape[dim], is_outer=not dim, is_inner=dim == len(shape) - 1)
    there, here = f"{moved}[shift + {index(moving.strides)}]", f"{plain}[{index(fixed.strides)}]"
    if isinstance(op, ir.Gather):
        kernel.lines.append(f"{here} = {there};")
    else:
        assign = "=" if not op.accumulate else "|=" if node.dtype is dtypes.bool_ else "+="
        kernel.lines.append(f"{there} {assign} {here};")
    kernel.close(len(shape))
    kernel.work = 4 * math.prod(shape)


def render_check(kernel: Kernel, node: Node) -> None:
    (ref,) = node.inputs
    kernel.lines.append("uint8_t failed = 0;")
    pointer = kernel.pointer(ref)
    kernel.loops(ref.shape)
    kernel.lines.append(f"failed |= !{pointer}[{index(ref.strides)}];")
    kernel.close(len(ref.shape))
    kernel.lines.append("if (failed) return 1;")
