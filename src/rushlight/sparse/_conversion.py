"""Between layouts, dtypes and devices; copies; and the methods that give a tensor's parts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core import dtypes, geometry, layouts
from rushlight._core.state import not_replayable, state
from rushlight._ops import copying, tensor_types
from rushlight._ops._support import cast
from rushlight._tensor import Tensor
from rushlight.autograd._attributes import set_data
from rushlight.autograd._tape import check_writable
from rushlight.autograd.grad_mode import no_grad
from rushlight.sparse import _entries as entries
from rushlight.sparse import _unstored as unstored
from rushlight.sparse._tensor import (
    COO,
    CSC,
    CSR,
    Layout,
    Origin,
    SparseTensor,
    coo,
    implements,
    indexed_dims,
    is_sparse,
    kind_for,
    over,
    refuse,
    require_layout,
    viewed,
    with_values,
)

# Layouts


@unstored.linear()
def to_layout(
    x: Tensor, layout: layouts.layout, sparse_dim: int | None, dense_dim: int | None
) -> SparseTensor:
    kind = kind_for(layout)
    depth = x.ndim - dense_dim if dense_dim is not None else sparse_dim
    if not is_sparse(x):
        depth = x.ndim if depth is None else depth
        if not min(x.ndim, 1) <= depth <= x.ndim:
            raise RuntimeError(f"shape {tuple(x.shape)} cannot have {depth} sparse dimensions")
        is_stored = x.detach() != 0
        indices = (is_stored.flatten(depth).any(-1) if depth < x.ndim else is_stored).nonzero()
        indices = indices.t().contiguous()
        found = coo(indices, entries.picked(x, indices), x.shape, True)
        return unstored.from_dense(entries.from_coo(found, kind, dtypes.int64), x)
    if depth not in (None, indexed_dims(x)):
        refuse("changing the number of sparse dimensions")
    if x._kind_ is kind:
        return x
    listed = clone(entries.as_coo(x))
    return entries.from_coo(entries.coalesce(listed), kind, x._indices_.dtype)


@implements("to_dense")
def to_dense(
    x: SparseTensor, dtype: dtypes.dtype | None = None, *, masked_grad: bool | None = None
) -> Tensor:
    listed = entries.as_coo(x)
    dense = entries.placed(listed._values_.new_zeros(x.shape), listed._indices_, listed._values_)
    rest = unstored.of(x) if masked_grad is False else None
    return cast(dense if rest is None else dense + rest, dtype)


def masked(x: Tensor, mask: Any) -> SparseTensor:
    require_layout("sparse_mask", mask, COO, CSR, CSC)
    if x.shape != mask.shape:
        raise RuntimeError(f"a mask of shape {tuple(mask.shape)} does not fit {tuple(x.shape)}")
    values = entries.sampled(x, mask)
    if is_sparse(x) and x._origin_ is Origin.DENSE and (rest := unstored.of(x)) is not None:
        values = values + entries.sampled(rest, mask)
    return with_values(mask, values)


def empty(kind: Layout, shape: Sequence[int], depth: int, model: Tensor) -> SparseTensor:
    """A tensor that stores nothing, with the dtype and device of a dense `model`."""
    nothing = model.new_zeros(depth, 0, dtype=dtypes.int64)
    result = coo(nothing, model.new_zeros(0, *shape[depth:]), shape)
    return entries.from_coo(result, kind, dtypes.int64)


@implements("zeros_like empty_like")
def zeros_like(
    input: SparseTensor, *, layout: layouts.layout | None = None, **options: Any
) -> Tensor:
    return _zeros(input, input.shape, indexed_dims(input), layout, options)


@implements("new_zeros new_empty")
def new_zeros(
    x: SparseTensor, *size: Any, layout: layouts.layout | None = None, **options: Any
) -> Tensor:
    shape = geometry.integers(size or (options.pop("size"),))
    return _zeros(x, shape, len(shape), layout, options)


def _zeros(
    x: SparseTensor,
    shape: Sequence[int],
    depth: int,
    layout: layouts.layout | None,
    options: dict[str, Any],
) -> Tensor:
    _require_no_format(options.pop("memory_format", None))
    if layout is layouts.strided:
        return x._values_.new_zeros(shape, **options)
    return zeros(layout or x.layout, shape, depth, x._values_.new_zeros((), **options))


def zeros(layout: layouts.layout, shape: Sequence[int], depth: int, model: Tensor) -> Tensor:
    return empty(kind_for(layout), shape, depth, model).requires_grad_(model.requires_grad)


implements("new_tensor")(lambda x, *args, **options: x._values_.new_tensor(*args, **options))


def _require_no_format(memory_format: layouts.memory_format | None) -> None:
    if memory_format not in (None, layouts.preserve_format):
        raise RuntimeError(f"a sparse tensor cannot be laid out as {memory_format}")


# Parts


def _part(name: str, field: str, *kinds: Layout) -> None:
    def part(x: SparseTensor) -> Tensor:
        require_layout(f"{name}()", x, *kinds)
        if not (x._is_coalesced_ or name.startswith("_")):
            raise RuntimeError(f"{name}() needs a coalesced tensor; call coalesce() first")
        tensor: Tensor = getattr(x, field)
        return viewed(tensor) if name == "values" else tensor.detach()

    implements(name)(part)


_part("indices", "_indices_", COO)
_part("_indices", "_indices_", COO)
_part("values", "_values_", COO, CSR, CSC)
_part("_values", "_values_", COO, CSR, CSC)
_part("crow_indices", "_pointers_", CSR)
_part("col_indices", "_indices_", CSR)
_part("ccol_indices", "_pointers_", CSC)
_part("row_indices", "_indices_", CSC)
implements("_nnz")(lambda x: x._indices_.shape[-1])
implements("sparse_dim")(lambda x: indexed_dims(x) if x._kind_ is COO else 2)
implements("dense_dim")(lambda x: x.ndim - indexed_dims(x))
implements("is_contiguous")(lambda x, memory_format=None: False)
implements("is_inference")(lambda input: input._values_.is_inference())
implements("is_pinned")(lambda x: x._values_.is_pinned())
implements("resolve_conj resolve_neg positive __pos__")(lambda input: input)


@implements("is_coalesced")
def is_coalesced(x: SparseTensor) -> bool:
    require_layout("is_coalesced()", x, COO)
    return x._is_coalesced_


@implements("coalesce")
@unstored.linear()
def coalesce(x: SparseTensor) -> SparseTensor:
    require_layout("coalesce()", x, COO)
    return entries.coalesce(x)


@implements("_coalesced_")
def mark_coalesced(x: SparseTensor, coalesced: bool) -> SparseTensor:
    require_layout("_coalesced_()", x, COO)
    x._is_coalesced_ = bool(coalesced)
    return x


# Copies


@implements("clone")
@unstored.linear()
def clone(input: SparseTensor, *, memory_format: Any = None) -> SparseTensor:
    _require_no_format(memory_format)
    return with_values(input, input._values_.clone(memory_format=layouts.contiguous_format))


@implements("to")
def to(x: Tensor, *args: Any, memory_format: Any = None, **kwargs: Any) -> Tensor:
    if not is_sparse(x):  # only its model is
        return copying.to(x, *args, memory_format=memory_format, **kwargs)
    _require_no_format(memory_format)
    return _converted(x, lambda values: copying.to(values, *args, **kwargs))


@unstored.linear()
def _converted(x: SparseTensor, convert: Callable[[Tensor], Tensor]) -> SparseTensor:
    values = convert(x._values_)
    return x if values is x._values_ else with_values(x, values)


def _converter(name: str) -> None:
    method = getattr(Tensor, name)
    implements(name)(lambda x, *args, **kw: _converted(x, lambda v: method(v, *args, **kw)))


for _name in (
    "bfloat16", "bool", "byte", "cdouble", "cfloat", "char", "cpu", "cuda", "double", "float",
    "half", "int", "long", "pin_memory", "short",
):  # fmt: skip
    _converter(_name)
implements("type_as")(lambda x, other: to(x, other))


@implements("type")
def type_(x: SparseTensor, dtype: Any = None, non_blocking: bool = False) -> Tensor | str:
    if dtype is None:
        return tensor_types.type_(x)
    if not (isinstance(dtype, dtypes.dtype) or "sparse" in str(dtype)):
        raise RuntimeError(f"a sparse tensor cannot become a {dtype}; use to_dense()")
    wanted = dtype.replace(".sparse", "") if isinstance(dtype, str) else dtype
    return _converted(x, lambda values: values.type(wanted))


@implements("share_memory_")
def share_memory_(x: SparseTensor) -> SparseTensor:
    for part in (x._pointers_, x._indices_, x._values_):
        if part is not None:
            part.share_memory_()
    return x


# Writes that change which positions are stored


def assign(x: SparseTensor, source: SparseTensor) -> SparseTensor:
    """Give `x` the parts of a new tensor. A leaf stays one, and keeps its hooks and gradient."""
    values, is_changed = x._values_, x._spec_ is not source._spec_
    is_leaf, dense_gradient = values.requires_grad and values.is_leaf, None
    if hasattr(x, "_write_back_"):
        source = x._write_back_(source)
        values = source._values_
    elif not is_leaf:
        values = viewed(source._values_)
        x._unstored_, x._origin_ = source._unstored_, source._origin_
    else:
        if state.grad_enabled:
            check_writable(values, needs_gradient=False)
        source, gradient = entries.coalesce(source), x.grad
        set_data(values, source._values_)
        if is_sparse(gradient):
            values.grad = entries.sampled(gradient.to(values), source)
        elif gradient is not None and gradient.shape == source.shape:
            dense_gradient = gradient.to(values)
    if is_changed or x._kind_ is not source._kind_:
        not_replayable("changes the shape, dtype or layout of a sparse tensor in place")
    x._spec_, x._kind_, x._is_coalesced_ = source._spec_, source._kind_, source._is_coalesced_
    x._pointers_, x._indices_, x._values_ = source._pointers_, source._indices_, values
    if is_leaf and is_changed:
        unstored.reset(x).grad = x.grad if dense_gradient is None else dense_gradient
    return x


@implements("copy_")
def copy_(x: Tensor, src: Tensor, non_blocking: bool = False) -> Tensor:
    if not (is_sparse(x) and is_sparse(src) and x._kind_ is src._kind_):
        raise RuntimeError("copy_ needs two tensors of one layout; use to_dense() or to_sparse()")
    return assign(x, _converted(src, lambda values: values.to(x.device, x.dtype, copy=True)))


@implements("zero_")
def zero_(input: SparseTensor) -> SparseTensor:
    values = input._values_
    if values.requires_grad:  # a parameter keeps its positions, or it would never learn again
        values.zero_()
        return input if values.is_leaf else unstored.reset(input)
    return assign(input, empty(input._kind_, input.shape, indexed_dims(input), values))


def _get_data(x: SparseTensor) -> SparseTensor:
    def write_back(source: SparseTensor) -> SparseTensor:
        _set_data(x, source)
        return _get_data(x)

    data = over(x, x._values_.data)
    data._write_back_ = write_back
    return data


def _set_data(x: SparseTensor, value: Tensor) -> None:
    require_layout("the data of a sparse tensor", value, x._kind_)
    with no_grad():
        assign(x, value.detach())  # type: ignore[arg-type]


SparseTensor.data = property(_get_data, _set_data)  # type: ignore[assignment]
