"""Primitives that show a tensor's memory another way, and the one that writes through them."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from rushlight._backends.arrays import host
from rushlight._core import dtypes, geometry
from rushlight._core.batching import batched_spec
from rushlight._core.dispatch import call, call_beside
from rushlight._core.geometry import Shape, replaced
from rushlight._core.placement import anywhere
from rushlight._core.primitive import Kernel, Plan, Primitive
from rushlight._core.spec import Spec, make_spec
from rushlight._core.symbolic import is_symbolic
from rushlight._core.tensor import Array, Storage, Tensor
from rushlight._primitives import copies
from rushlight._primitives.batching import all_batched
from rushlight._primitives.families import General, ViewOf

if TYPE_CHECKING:
    from rushlight._compiler.ir import Ref
    from rushlight._compiler.ir.builder import Builder

Layout = tuple[Spec, int]


def _view_layout(x: Spec, shape: Shape) -> Layout:
    shape = geometry.infer_shape(shape, x.numel)
    strides = geometry.view_strides(x.shape, x.strides, shape)
    if strides is None:
        raise RuntimeError(
            f"a tensor of shape {x.shape} and strides {x.strides} has no view of shape {shape}; "
            "use reshape(), which copies when it must"
        )
    return x.strided(shape, strides), 0


def _permute_layout(x: Spec, dims: Shape) -> Layout:
    order = [geometry.wrap_dim(dim, x.ndim) for dim in dims]
    if sorted(order) != list(range(x.ndim)):
        raise RuntimeError(f"permute must name each of {x.ndim} dimensions once, not {dims}")
    return x.strided([x.shape[dim] for dim in order], [x.strides[dim] for dim in order]), 0


@functools.lru_cache(maxsize=256)
def _inverse_order(dims: Shape) -> Shape:
    return tuple(sorted(range(len(dims)), key=lambda position: dims[position] % len(dims)))


def _permute_transpose(g: Tensor, dims: Shape) -> Tensor:
    return g.permute(_inverse_order(dims))


def _expand_layout(x: Spec, sizes: Shape) -> Layout:
    extra = len(sizes) - x.ndim
    shape = tuple(
        x.shape[dim - extra] if size == -1 and dim >= extra >= 0 else size
        for dim, size in enumerate(sizes)
    )
    if not geometry.expands_to(x.shape, shape):
        raise RuntimeError(f"shape {x.shape} cannot expand to {sizes}: only a size of 1 can grow")
    strides = list(geometry.broadcast_strides(x.shape, x.strides, shape))
    for dim in reversed(range(extra if x.ndim else 0)):
        if shape[dim] == 1:
            strides[dim] = shape[dim + 1] * strides[dim + 1]
    return x.strided(shape, strides), 0


def _slice_layout(x: Spec, dim: int, start: int, stop: int, step: int) -> Layout:
    shape = replaced(x.shape, dim, geometry.count_steps(start, stop, step))
    return x.strided(shape, replaced(x.strides, dim, x.strides[dim] * step)), start * x.strides[dim]


def _select_layout(x: Spec, dim: int, index: int) -> Layout:
    if not x.ndim:
        raise IndexError("a 0-dim tensor cannot be indexed; use item() to get its value")
    dim = geometry.wrap_dim(dim, x.ndim)
    size = x.shape[dim]
    if not -size <= index < size:
        raise IndexError(f"index {index} is out of range for dimension {dim} of size {size}")
    skipped = (index + size if index < 0 else index) * x.strides[dim]
    return x.strided(replaced(x.shape, dim), replaced(x.strides, dim)), skipped


def _unsqueeze_layout(x: Spec, dim: int) -> Layout:
    dim = geometry.wrap_dim(dim, x.ndim + 1)
    stride = x.shape[dim] * x.strides[dim] if dim < x.ndim else 1
    shape = (*x.shape[:dim], 1, *x.shape[dim:])
    return x.strided(shape, (*x.strides[:dim], stride, *x.strides[dim:])), 0


def _squeeze_layout(x: Spec, dims: Shape) -> Layout:
    kept = [dim for dim in range(x.ndim) if dim not in dims or x.shape[dim] != 1]
    return x.strided([x.shape[dim] for dim in kept], [x.strides[dim] for dim in kept]), 0


def _diagonal_layout(x: Spec, offset: int, dim1: int, dim2: int) -> Layout:
    dim1, dim2 = geometry.wrap_dim(dim1, x.ndim), geometry.wrap_dim(dim2, x.ndim)
    if dim1 == dim2:
        raise RuntimeError(f"a diagonal needs two different dimensions, not {dim1} twice")
    row, column = max(-offset, 0), max(offset, 0)
    length = max(min(x.shape[dim1] - row, x.shape[dim2] - column), 0)
    kept = [dim for dim in range(x.ndim) if dim not in (dim1, dim2)]
    shape = [*(x.shape[dim] for dim in kept), length]
    strides = [*(x.strides[dim] for dim in kept), x.strides[dim1] + x.strides[dim2]]
    skipped = row * x.strides[dim1] + column * x.strides[dim2] if length else 0
    return x.strided(shape, strides), skipped


def _unfold_layout(x: Spec, dim: int, size: int, step: int) -> Layout:
    length, stride = (x.shape[dim], x.strides[dim]) if x.ndim else (1, 1)
    if not 0 <= size <= length or step <= 0:
        raise RuntimeError(
            f"unfold needs a size from 0 to {length} and a positive step, not {size} and {step}"
        )
    if not x.ndim:
        return x.strided((size,), (1,)), 0
    shape = (*replaced(x.shape, dim, (length - size) // step + 1), size)
    return x.strided(shape, (*replaced(x.strides, dim, stride * step), stride)), 0


def _unfold_transpose(g: Tensor, x_spec: Spec, dim: int, size: int, step: int) -> Tensor:
    if not x_spec.ndim:
        return g.sum()
    starts = _steps(g, g.shape[dim], step)
    positions = (starts.unsqueeze(1) + _steps(g, size, 1)).flatten()
    windows = g.movedim(-1, dim + 1).flatten(dim, dim + 1)
    return g.new_zeros(x_spec.shape).index_add(dim, positions, windows)


def _as_strided_transpose(
    g: Tensor, x_spec: Spec, shape: Shape, strides: Shape, skipped: int
) -> Tensor:
    """Sum into memory, then share each location's total among the operand's elements there."""

    def locations(sizes: Shape, steps: Shape, first: int) -> Tensor:
        total = g.new_full((), first, dtype=dtypes.int64)
        for size, step in zip(sizes, steps, strict=True):
            total = total.unsqueeze(-1) + _steps(g, size, step)
        return total.flatten()

    before = max(-skipped, 0)
    shown = locations(shape, strides, before + skipped)
    ends = geometry.extent(x_spec.shape, x_spec.strides), skipped + geometry.extent(shape, strides)
    memory = g.new_zeros(before + max(ends))
    totals = memory.index_add(0, shown, g.flatten())
    if x_spec.is_contiguous:
        return totals.narrow(0, before, x_spec.numel).view(x_spec.shape)
    owned = locations(x_spec.shape, x_spec.strides, before)
    owners = memory.index_add(0, owned, g.new_ones(owned.shape))
    return (totals.index_select(0, owned) / owners.index_select(0, owned)).view(x_spec.shape)


def _steps(like: Tensor, count: int, step: int) -> Tensor:
    return call_beside(like, copies.arange, count, like.device) * step


def _dtype_layout(x: Spec, dtype: dtypes.dtype) -> Layout:
    old, new = x.dtype.itemsize, dtype.itemsize
    if old == new:
        return make_spec(x.shape, dtype, x.device, x.strides), 0
    scaled = [*x.shape[-1:], *x.strides[:-1]]
    if not x.ndim or x.strides[-1] != 1 or any(value * old % new for value in scaled):
        raise RuntimeError(
            f"to view {x.dtype} as {dtype}, the last dimension must have stride 1, and its size "
            f"and the other strides must span whole elements; got {x.shape}, strides {x.strides}"
        )
    last, *outer = (value * old // new for value in scaled)
    return make_spec((*x.shape[:-1], last), dtype, x.device, (*outer, 1)), 0


def _real_layout(x: Spec) -> Layout:
    if not x.dtype.is_complex:
        raise RuntimeError(f"view_as_real needs a complex tensor, not {x.dtype}")
    strides = (*(2 * stride for stride in x.strides), 1)
    return make_spec((*x.shape, 2), x.dtype.to_real(), x.device, strides), 0


def _complex_layout(x: Spec) -> Layout:
    outer = list(zip(x.shape[:-1], x.strides[:-1], strict=True))
    is_paired = x.shape[-1:] == (2,) and x.strides[-1] == 1
    is_paired = is_paired and not any(x.numel and size > 1 and step % 2 for size, step in outer)
    if x.dtype not in (dtypes.float32, dtypes.float64) or not is_paired:
        raise RuntimeError(
            "view_as_complex needs float32 or float64, a last dimension of size 2 and stride 1, "
            f"and otherwise even strides; got {x.dtype}, shape {x.shape}, strides {x.strides}"
        )
    return make_spec(x.shape[:-1], x.dtype.to_complex(), x.device, [s // 2 for _, s in outer]), 0


def _behind_batch(batch: Spec, *dims: int) -> Shape:
    """Where these dimensions of a sample are in the batch."""
    return tuple(dim % (batch.ndim - 1) + 1 for dim in dims)


def _along_a_dim(batch: Spec, view: Spec, dim: int, *rest: Any) -> tuple[Any, ...]:
    return *_behind_batch(batch, dim), *rest


def _unfold_batched(batch: Spec, view: Spec, dim: int, size: int, step: int) -> tuple[Any, ...]:
    # The view of a 0-dim sample has no dimension of windows, so there must be just one.
    return dim + 1, size, step if view.ndim > 1 else 2


def _as_strided_batched(
    batch: Spec, view: Spec, shape: Shape, strides: Shape, skipped: int
) -> tuple[Shape, Shape, int]:
    """The batch's parameters. Only the first sample is sure to have storage beyond its extent."""
    needed = geometry.extent(shape, strides)
    held = geometry.extent(batch.shape[1:], batch.strides[1:])
    if needed and (skipped < 0 or skipped + needed > held):
        raise RuntimeError(
            f"under vmap, as_strided must stay within the {held} elements that its input spans, "
            f"but it reaches from {skipped} to {skipped + needed - 1}; call it on the whole sample"
        )
    return (batch.shape[0], *shape), (batch.strides[0], *strides), skipped


def _same_params(batch: Spec, view: Spec, *params: Any) -> tuple[Any, ...]:
    return params


def _batch_scatter(plan: Plan, size: int, operands: list[Any], is_batched: list[bool]) -> Tensor:
    (view, params), (x, source) = plan.params, all_batched(size, operands, is_batched)
    x = call(copies.convert, x, batched_spec(plan.spec, size))
    return call(view_scatter, x, source, view, view.batched(x._spec_, plan.operands[1], *params))


def scattered(g: Tensor, x_spec: Spec, view: Primitive, *params: Any) -> Tensor:
    """Zeros with `g` at the elements that a view shows: the transpose of taking that view."""
    return call(view_scatter, g.new_zeros(x_spec.shape), g, view, params)


def _slice_transpose(g: Tensor, x_spec: Spec, dim: int, start: int, stop: int, step: int) -> Tensor:
    left_out = x_spec.shape[dim] - g._spec_.shape[dim]
    if not is_symbolic(left_out) and not left_out:
        return call(copies.convert, g, g._spec_.fresh())
    return scattered(g, x_spec, slice_, dim, start, stop, step)


view = ViewOf(
    "view",
    "shape",
    layout=_view_layout,
    transpose=lambda g, x_spec: g.reshape(x_spec.shape),
    batched=lambda batch, view, shape: ((batch.shape[0], *view.shape),),
)
permute = ViewOf(
    "permute",
    "dims",
    layout=_permute_layout,
    transpose=_permute_transpose,
    batched=lambda batch, view, dims: ((0, *_behind_batch(batch, *dims)),),
)
expand = ViewOf(
    "expand",
    "sizes",
    layout=_expand_layout,
    transpose=lambda g, x_spec: g.sum_to_size(x_spec.shape),
    batched=lambda batch, view, sizes: ((batch.shape[0], *view.shape),),
    sample_rank=lambda x, view: view.ndim,
)
unsqueeze = ViewOf(
    "unsqueeze",
    "dim",
    layout=_unsqueeze_layout,
    transpose=lambda g, dim: g.squeeze(dim),
    batched=lambda batch, view, dim: (dim % view.ndim + 1,),
)
squeeze = ViewOf(
    "squeeze",
    "dims",
    layout=_squeeze_layout,
    transpose=lambda g, x_spec: g.reshape(x_spec.shape),
    batched=lambda batch, view, dims: (tuple(dim + 1 for dim in dims),),
)
slice_: ViewOf = ViewOf(
    "slice",
    "dim, start, stop, step",
    layout=_slice_layout,
    transpose=_slice_transpose,
    batched=_along_a_dim,
)
select: ViewOf = ViewOf(
    "select",
    "dim, index",
    layout=_select_layout,
    transpose=lambda g, x_spec, dim, index: scattered(g, x_spec, select, dim, index),
    batched=_along_a_dim,
)
diagonal: ViewOf = ViewOf(
    "diagonal",
    "offset, dim1, dim2",
    layout=_diagonal_layout,
    transpose=lambda g, x_spec, offset, dim1, dim2: scattered(
        g, x_spec, diagonal, offset, dim1, dim2
    ),
    batched=lambda batch, view, offset, *dims: (offset, *_behind_batch(batch, *dims)),
)
unfold = ViewOf(
    "unfold",
    "dim, size, step",
    layout=_unfold_layout,
    transpose=_unfold_transpose,
    batched=_unfold_batched,
    sample_rank=lambda x, view: max(x.ndim, 1),
)
as_strided = ViewOf(
    "as_strided",
    "shape, strides, skipped",
    layout=lambda x, shape, strides, skipped: (x.strided(shape, strides), skipped),
    transpose=_as_strided_transpose,
    batched=_as_strided_batched,
)
view_dtype = ViewOf(
    "view_dtype", "dtype", layout=_dtype_layout, transpose=None, batched=_same_params
)
view_as_real: ViewOf = ViewOf(
    "view_as_real",
    "",
    layout=_real_layout,
    transpose=lambda g: call(view_as_complex, call(copies.convert, g, g._spec_.fresh())),
    batched=_same_params,
)
view_as_complex: ViewOf = ViewOf(
    "view_as_complex",
    "",
    layout=_complex_layout,
    transpose=lambda g: call(view_as_real, g.contiguous() if g._spec_.repeats_elements else g),
    batched=_same_params,
)


def scatter_window(x: Spec, view: Primitive, params: tuple[Any, ...]) -> Plan:
    """Where `view_scatter` writes in its result."""
    return view.plan((x.like(), *params))


def _scatter_spec(x: Spec, source: Spec, view: Primitive, params: tuple[Any, ...]) -> Spec:
    shape = scatter_window(x, view, params).spec.shape
    if source.shape != shape:
        raise RuntimeError(f"{view}_scatter needs a source of shape {shape}, not {source.shape}")
    return x.like()


def _scatter_kernel(plan: Plan) -> Kernel:
    spec, window = plan.spec, scatter_window(plan.spec, *plan.params)

    def kernel(x: Array, source: Array) -> Array:
        result = host.copied(x, spec)
        host.assign(Storage(result.ravel("K")).window(window.spec, window.shift), source)
        return result

    return kernel


def _lower_scatter(b: Builder, plan: Plan, x: Ref, source: Ref, *params: Any) -> Ref:
    window = scatter_window(plan.spec, *params)
    target = b.place(window.shift // x.dtype.itemsize, source.shape, window.spec.strides, x.dtype)
    return b.overwrite(x.in_order_of(plan.spec), target, b.cast(source, x.dtype))


view_scatter: General = General(
    "view_scatter",
    "x, source; view, params",
    spec=_scatter_spec,
    specialise=_scatter_kernel,
    derivatives=[
        lambda g, source_spec, view, params: call(
            view_scatter, g, g.new_zeros(source_spec.shape), view, params
        ),
        lambda g, view, params: call(view, g, *params),
    ],
    linearity="joint",
    elsewhere={"source": anywhere},
    batch=_batch_scatter,
    lower=_lower_scatter,
    is_generated=lambda plan: plan.operands[1].dtype is plan.spec.dtype,
    only_moves=True,
)
