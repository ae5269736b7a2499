"""The kernels that only tiles have: their matrix products, sums over rows, loads and exports.

Here `start` and `stop` are the rows of the tile, which may be fewer than its lanes.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence

from rushlight._backends.cpu.loops import Kernel, index, place_of
from rushlight._backends.cpu.printer import c_type
from rushlight._backends.native.launch import LOCAL, Launch, Location
from rushlight._backends.native.products import even_block, matrix_function
from rushlight._compiler.ir import Node, Ref
from rushlight._compiler.passes.regions import FLOATS, Accumulate, Export, Load, Region, TileProduct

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


def _clear_spare_lanes(kernel: Kernel, ref: Ref, pointer: str) -> None:
    """What was computed from the padding of a short tile must not reach a sum."""
    lanes, size = ref.shape[-1], ref.dtype.itemsize
    kernel.lines.append(f"if (stop - start < {lanes}) {{")
    for dim, length in enumerate(ref.shape[:-1]):
        kernel.lines.append(f"RL_ROLLED for (int64_t i{dim} = 0; i{dim} < {length}; i{dim}++)")
    first = f"({c_type(ref.dtype)} *){pointer} + {index(ref.strides[:-1])} + (stop - start)"
    kernel.lines += [f"rl_clear({first}, ({lanes} - (stop - start)) * {size});", "}"]


def _render_accumulate(kernel: Kernel, node: Node, total: Location, vector_bytes: int) -> None:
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

    wide = even_block(columns, 3)
    tall = even_block(rows, min(_ACCUMULATORS // wide, 6))
    _blocks(
        kernel,
        "i",
        rows,
        tall,
        lambda t: _blocks(kernel, "j", columns, wide, lambda w: block(t, w)),
    )


def _render_load(kernel: Kernel, node: Node) -> None:
    (ref,) = node.inputs
    source, tile = kernel.pointer(ref), kernel.pointer(node.whole())
    lanes, features = node.shape[-1], ref.shape[1:]
    kernel.lines.append(f"if (stop - start < {lanes}) rl_clear({tile}, {node.nbytes});")
    for dim, length in enumerate(features):
        kernel.loop(dim, length)
    inside, outside = index(node.whole().strides[:-1]), index(ref.strides[1:])
    kernel.lines.append("RL_INDEPENDENT for (int64_t row = start; row < stop; row++)")
    kernel.lines.append(
        f"{tile}[{inside} + row - start] = {source}[{outside} + row * {ref.strides[0]}];"
    )
    kernel.close(len(features))


def _render_export(kernel: Kernel, node: Node) -> None:
    (ref,) = node.inputs
    tile, whole = kernel.pointer(ref), kernel.pointer(node.op.whole.whole())
    width, lanes = ref.shape
    kernel.lines.append("for (int64_t row = start; row < stop; row++)")
    kernel.lines.append(f"RL_ROLLED for (int64_t i = 0; i < {width}; i++)")
    kernel.lines.append(f"{whole}[row * {width} + i] = {tile}[i * {lanes} + row - start];")


def tile_launch(
    node: Node, region: Region, locations: Mapping[Node, Location], vector_bytes: int
) -> Launch:
    """The call for a node that only tiles have: of a fixed kernel, wherever one fits."""
    op, inputs, lanes = node.op, node.inputs, region.lanes
    first, kernel = inputs[0], Kernel(locations, is_shared_out=False)

    def fixed(name: str, operands: Sequence[Ref | Location], *sizes: int) -> Launch:
        places = [place_of(x, locations) if isinstance(x, Ref) else x for x in operands]
        words = [word for place in places for word in place]
        return Launch(matrix_function(name, node.dtype.itemsize), [*words, *sizes])

    match op:
        case TileProduct():
            (depth, columns), (down, across) = first.shape, first.strides
            sizes = columns, lanes, depth, across, down, inputs[1].strides[-2]
            matrices = node.shape[0] // columns, inputs[1].strides[0]
            return fixed("rl_tile_product", [*inputs, node.whole()], *sizes, *matrices)
        case Accumulate(total, is_first, is_spread):
            place = Location(LOCAL, region.totals[total])
            if not is_spread:
                steps = first.strides[0], 1, inputs[1].strides[0]
                return fixed(
                    "rl_tile_accumulate", [*inputs, place], *node.shape, not is_first, *steps
                )
            _render_accumulate(kernel, node, place, vector_bytes)
        case Load(choices, wraps):
            if node.dtype in FLOATS and first.strides[1:] in ((1,), ()):
                picks, layout = inputs[-1], (node.numel // lanes, lanes, first.strides[0])
                picking = choices, picks.strides[0], wraps
                return fixed("rl_load_rows", [first, node.whole(), picks], *layout, *picking)
            _render_load(kernel, node)
        case Export(whole):
            if node.dtype in FLOATS:
                return fixed("rl_store_rows", [whole.whole(), first, first], *first.shape)
            _render_export(kernel, node)
    return kernel.launch()
