"""Renders the kernels that only tiles have: matrix products in registers, loads and exports.

Here `start` and `stop` are the rows of the tile, which may be fewer than its lanes.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable

from rushlight.compiler.codegen.c_types import c_type
from rushlight.compiler.codegen.ir import Node, Ref
from rushlight.compiler.codegen.loops import Kernel, index
from rushlight.compiler.codegen.memory import Location

_ACCUMULATORS = 12  # with its operands, a block then fits 16 vector registers


def _vector(ref: Ref) -> str:
    return f"rl_vector_{c_type(ref.dtype)}"


def _blocks(
    kernel: Kernel, name: str, size: int, block: int, render: Callable[[int], None]
) -> None:
    """Cover `size` with whole blocks in a loop, and the rest with one smaller block."""
    whole = size - size % block
    for first, end, step in ((0, whole, block), (whole, size, size - whole)):
        if first < end:
            kernel.lines.append(
                f"RL_ROLLED for (int64_t {name} = {first}; {name} < {end}; {name} += {step}) {{"
            )
            render(step)
            kernel.close()


def _even_block(size: int, largest: int) -> int:
    """The block size that covers `size` in as few blocks as `largest` does, most evenly."""
    return -(-size // -(-size // largest))


def render_product(kernel: Kernel, node: Node, vector_bytes: int) -> None:
    weight, tile = node.inputs
    (depth, columns), lanes = weight.shape, tile.shape[-1]
    vector, per_vector = _vector(tile), vector_bytes // tile.dtype.itemsize
    vectors = lanes // per_vector
    wide = vectors if columns * vectors <= _ACCUMULATORS else 2 if vectors % 3 else 3
    w, x, out = (
        kernel.pointer(weight),
        kernel.pointer(tile, vector),
        kernel.pointer(node.whole(), vector),
    )
    lines = kernel.lines

    def block(tall: int) -> None:
        cells = list(itertools.product(range(tall), range(wide)))
        lines.append(f"{vector} " + ", ".join(f"s{j}_{v} = {{0}}" for j, v in cells) + ";")
        lines.append(f"RL_ROLLED for (int64_t k = 0; k < {depth}; k++) {{")
        for v in range(wide):
            lines.append(f"{vector} x{v} = {x}[k * {tile.strides[0] // per_vector} + v + {v}];")
        for j in range(tall):
            at = f"k * {weight.strides[0]} + (j + {j}) * {weight.strides[1]}"
            lines.append(f"{c_type(weight.dtype)} w{j} = {w}[{at}];")
            lines.append(" ".join(f"s{j}_{v} += w{j} * x{v};" for v in range(wide)))
        kernel.close()
        lines.extend(f"{out}[(j + {j}) * {vectors} + v + {v}] = s{j}_{v};" for j, v in cells)

    tall = _even_block(columns, _ACCUMULATORS // wide)
    _blocks(kernel, "v", vectors, wide, lambda _: _blocks(kernel, "j", columns, tall, block))
    kernel.fuses_multiply_add = True


def _clear_spare_lanes(kernel: Kernel, ref: Ref, pointer: str) -> None:
    """What was computed from the padding of a short tile must not reach a sum."""
    lanes, size = ref.shape[-1], ref.dtype.itemsize
    kernel.lines.append(f"if (stop - start < {lanes}) {{")
    for dim, length in enumerate(ref.shape[:-1]):
        kernel.lines.append(f"RL_ROLLED for (int64_t i{dim} = 0; i{dim} < {length}; i{dim}++)")
    first = f"({c_type(ref.dtype)} *){pointer} + {index(ref.strides[:-1])} + (stop - start)"
    kernel.lines += [f"rl_clear({first}, ({lanes} - (stop - start)) * {size});", "}"]


def render_accumulate(kernel: Kernel, node: Node, total: Location, vector_bytes: int) -> None:
    first = node.inputs[0]
    vector, per_vector = _vector(first), vector_bytes // first.dtype.itemsize
    vectors, lines = first.shape[-1] // per_vector, kernel.lines
    pointers = [kernel.pointer(ref, vector) for ref in node.inputs]
    sums = kernel.pointer_to(total, vector)
    for ref, pointer in zip(node.inputs, pointers, strict=True):
        _clear_spare_lanes(kernel, ref, pointer)
    kernel.fuses_multiply_add = True
    if len(node.inputs) == 1:
        for dim, size in enumerate(first.shape[:-1]):
            lines.append(f"RL_ROLLED for (int64_t i{dim} = 0; i{dim} < {size}; i{dim}++)")
        at = index([stride // per_vector for stride in first.strides[:-1]])
        terms = " + ".join(f"{pointers[0]}[{at} + {v}]" for v in range(vectors))
        lines.append(f"{sums}[{index(node.op.strides)}] += {terms};")
        return
    (left, right), (a, b) = node.inputs, pointers
    rows, columns = left.shape[0], right.shape[0]
    left_step, right_step = left.strides[0] // per_vector, right.strides[0] // per_vector

    def block(tall: int, wide: int) -> None:
        cells = list(itertools.product(range(tall), range(wide)))
        lines.append(f"{vector} *at = {sums} + i * {columns} + j;")
        lines.append(
            f"{vector} " + ", ".join(f"s{i}_{j} = at[{i * columns + j}]" for i, j in cells) + ";"
        )
        lines.append(f"RL_ROLLED for (int64_t v = 0; v < {vectors}; v++) {{")
        for j in range(wide):
            lines.append(f"{vector} b{j} = {b}[(j + {j}) * {right_step} + v]; RL_HOLD(b{j});")
        for i in range(tall):
            lines.append(f"{vector} a{i} = {a}[(i + {i}) * {left_step} + v]; RL_HOLD(a{i});")
            lines.append(" ".join(f"s{i}_{j} += a{i} * b{j};" for j in range(wide)))
        kernel.close()
        lines.extend(f"at[{i * columns + j}] = s{i}_{j};" for i, j in cells)

    wide = _even_block(columns, 3)
    tall = _even_block(rows, min(_ACCUMULATORS // wide, 6))
    _blocks(
        kernel,
        "i",
        rows,
        tall,
        lambda t: _blocks(kernel, "j", columns, wide, lambda w: block(t, w)),
    )


def render_load(kernel: Kernel, node: Node) -> None:
    (ref,) = node.inputs
    source, tile = kernel.pointer(ref), kernel.pointer(node.whole())
    lanes, size = node.shape[-1], ref.dtype.itemsize
    kernel.lines.append(f"if (stop - start < {lanes}) rl_clear({tile}, {node.nbytes});")
    features = ref.shape[1:]
    if size == 4 and ref.strides[1:] == (1,):
        rows = f"{source} + start * {ref.strides[0]}, {ref.strides[0]}"
        kernel.lines.append(
            f"rl_transpose32({tile}, {lanes}, {rows}, stop - start, {features[0]});"
        )
        return
    for dim, length in enumerate(features):
        kernel.loop(dim, length)
    inside, outside = index(node.whole().strides[:-1]), index(ref.strides[1:])
    kernel.lines.append("RL_INDEPENDENT for (int64_t row = start; row < stop; row++)")
    kernel.lines.append(
        f"{tile}[{inside} + row - start] = {source}[{outside} + row * {ref.strides[0]}];"
    )
    kernel.close(len(features))


def render_export(kernel: Kernel, node: Node) -> None:
    (ref,) = node.inputs
    tile, whole = kernel.pointer(ref), kernel.pointer(node.op.whole.whole())
    width, lanes = ref.shape
    if ref.dtype.itemsize == 4 and width > 1:
        rows = f"{whole} + start * {width}, {width}"
        kernel.lines.append(f"rl_transpose32({rows}, {tile}, {lanes}, {width}, stop - start);")
        return
    kernel.lines.append("for (int64_t row = start; row < stop; row++)")
    kernel.lines.append(f"RL_ROLLED for (int64_t i = 0; i < {width}; i++)")
    kernel.lines.append(f"{whole}[row * {width} + i] = {tile}[i * {lanes} + row - start];")
