"""Sparse tensors from their indices and values."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any, ClassVar

from rushlight._core import devices, dtypes, geometry, layouts
from rushlight._core.state import note_a_new_setting
from rushlight._ops import creation, interop, tensor_types
from rushlight._ops.manipulation import stack
from rushlight._primitives.copies import check
from rushlight._tensor import Tensor
from rushlight.sparse import _entries as entries
from rushlight.sparse._conversion import empty
from rushlight.sparse._tensor import COO, CSR, SparseTensor, compressed, coo, kind_for, viewed


class check_sparse_tensor_invariants(contextlib.ContextDecorator):
    """In this block, new sparse tensors are also checked for the order of their indices."""

    _is_on: ClassVar[bool] = False

    def __init__(self, enable: bool = True) -> None:
        self._wanted, self._previous = enable, list[bool]()

    @staticmethod
    def is_enabled() -> bool:
        """Whether the checks are made."""
        return check_sparse_tensor_invariants._is_on

    @staticmethod
    def enable() -> None:
        """Make the checks from now on."""
        _set_checks(True)

    @staticmethod
    def disable() -> None:
        """Check only the bounds of indices from now on."""
        _set_checks(False)

    def __enter__(self) -> None:
        self._previous.append(self._is_on)
        _set_checks(self._wanted)

    def __exit__(self, *exception: object) -> None:
        _set_checks(self._previous.pop())


def _set_checks(is_on: bool) -> None:
    if is_on != check_sparse_tensor_invariants._is_on:
        note_a_new_setting()
    check_sparse_tensor_invariants._is_on = is_on


def _as_indices(data: Any, values: Tensor) -> Tensor:
    indices = interop.as_tensor(data, device=values.device).detach()
    return indices if indices.dtype is dtypes.int32 else indices.long()


def _extent(indices: Tensor) -> int:
    return int(indices.max()) + 1 if indices.numel() else 0


def _finished(
    x: SparseTensor, check_invariants: bool | None, pin_memory: bool, requires_grad: bool
) -> SparseTensor:
    if check_invariants is not False:
        _check(x, check_invariants or check_sparse_tensor_invariants._is_on)
    if pin_memory:
        x._values_ = x._values_.pin_memory()
    return x.requires_grad_() if requires_grad else x  # type: ignore[return-value]


def _check(x: SparseTensor, checks_order: bool) -> None:
    if (pointers := x._pointers_) is not None:
        ends = (pointers[..., 0] == 0) & (pointers[..., -1] == x._indices_.shape[-1])
        message = "compressed indices must rise from 0 to the number of entries"
        check(ends & (pointers.diff() >= 0).all(-1), RuntimeError, message)
        dim = pointers.ndim - (x._kind_ is not CSR)
        bounded = [(dim, x._indices_)]
    else:
        bounded = list(enumerate(x._indices_.unbind()))
    for dim, row in bounded:
        message = "a sparse index is out of bounds for dimension {} of size {}"
        check((row >= 0) & (row < x.shape[dim]), RuntimeError, message, dim, x.shape[dim])
    if checks_order and x._is_coalesced_:
        listed = entries.as_coo(x if x._kind_ in (COO, CSR) else x.transpose(dim, dim + 1))  # type: ignore[arg-type]
        message = "the indices of a coalesced or compressed tensor must be in order, and distinct"
        check(entries.keys_of(listed._indices_, listed.shape).diff() > 0, RuntimeError, message)


def sparse_coo_tensor(
    indices: Any = None,
    values: Any = None,
    size: Sequence[int] | None = None,
    *,
    dtype: dtypes.dtype | None = None,
    device: devices.DeviceLike = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
    is_coalesced: bool | None = None,
) -> Tensor:
    """A tensor with `values[k]` at the coordinates `indices[:, k]`. Repeated ones add up.

    With only a size, it stores nothing. Without one, it is as small as the indices allow.
    """
    if values is None:
        shape = geometry.integers((indices if size is None else size,))
        model = creation.zeros((), dtype=dtype, device=device)
        return _finished(empty(COO, shape, len(shape), model), False, pin_memory, requires_grad)
    values = interop.as_tensor(values, dtype, device)
    indices = _as_indices(indices, values).long()
    values = viewed(values) if values.ndim else values.view(1)
    if indices.ndim != 2 or indices.shape[1] != len(values):
        raise RuntimeError(
            f"{len(values)} values need indices of shape (sparse dimensions, {len(values)}), "
            f"not {tuple(indices.shape)}"
        )
    if size is None:
        size = (*map(_extent, indices.unbind()), *values.shape[1:])
    shape = geometry.integers((size,))
    if len(shape) < len(indices) or shape[len(indices) :] != values.shape[1:]:
        raise RuntimeError(
            f"{len(indices)} rows of indices and values of shape {tuple(values.shape)} "
            f"do not make a tensor of shape {shape}"
        )
    result = coo(indices, values, shape, bool(is_coalesced))
    return _finished(result, check_invariants, pin_memory, requires_grad)


def sparse_compressed_tensor(
    compressed_indices: Any,
    plain_indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    *,
    dtype: dtypes.dtype | None = None,
    layout: layouts.layout,
    device: devices.DeviceLike = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
) -> Tensor:
    """A CSR or CSC tensor. Dimensions in front of the indices' last one are a batch."""
    if (kind := kind_for(layout)) is COO:
        raise RuntimeError(f"{layout} is not a compressed layout; use sparse_coo_tensor")
    values = viewed(interop.as_tensor(values, dtype, device))
    pointers, indices = (_as_indices(x, values) for x in (compressed_indices, plain_indices))
    batch, dense = indices.shape[:-1], values.shape[indices.ndim :]
    order = 1 if kind is CSR else -1
    fits = bool(indices.ndim) and pointers.ndim == indices.ndim and pointers.shape[:-1] == batch
    if fits and size is None:
        size = (*batch, *(pointers.shape[-1] - 1, _extent(indices))[::order], *dense)
    shape = geometry.integers((() if size is None else size,))
    matrix = shape[len(batch) : len(batch) + 2]
    if not (
        fits
        and len(matrix) == 2
        and shape == (*batch, *matrix, *dense)
        and values.shape[: indices.ndim] == indices.shape
        and pointers.shape[-1] == matrix[::order][0] + 1
    ):
        shapes = ", ".join(str(tuple(each.shape)) for each in (pointers, indices, values))
        raise RuntimeError(f"indices and values of shapes {shapes} make no {layout} of size {size}")
    if pointers.dtype is not indices.dtype:
        raise RuntimeError(f"the indices need one dtype, not {pointers.dtype} and {indices.dtype}")
    result = compressed(kind, pointers, indices, values, shape)
    return _finished(result, check_invariants, pin_memory, requires_grad)


def sparse_csr_tensor(
    crow_indices: Any,
    col_indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    **options: Any,
) -> Tensor:
    """A matrix whose row `r` has the entries from `crow_indices[r]` up to `crow_indices[r + 1]`."""
    parts = crow_indices, col_indices, values, size
    return sparse_compressed_tensor(*parts, **_in_layout(layouts.sparse_csr, options))


def sparse_csc_tensor(
    ccol_indices: Any,
    row_indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    **options: Any,
) -> Tensor:
    """As `sparse_csr_tensor`, by columns."""
    parts = ccol_indices, row_indices, values, size
    return sparse_compressed_tensor(*parts, **_in_layout(layouts.sparse_csc, options))


def _in_layout(layout: layouts.layout, options: dict[str, Any]) -> dict[str, Any]:
    if options.get("layout") not in (None, layout):
        raise RuntimeError(f"this function makes {layout}, not {options['layout']}")
    return options | {"layout": layout}


def spdiags(
    diagonals: Tensor, offsets: Tensor, shape: Sequence[int], layout: layouts.layout | None = None
) -> Tensor:
    """A matrix with `diagonals[k, j]` in column `j` of the diagonal `offsets[k]`."""
    diagonals, offsets = diagonals[None] if diagonals.ndim == 1 else diagonals, offsets.reshape(-1)
    if diagonals.ndim != 2 or len(diagonals) != len(offsets) or len(shape) != 2:
        raise RuntimeError(
            f"spdiags needs a row for each offset and two sizes, not {tuple(diagonals.shape)} for "
            f"{len(offsets)} offsets and {tuple(shape)}"
        )
    check(offsets.sort().values.diff() > 0, RuntimeError, "spdiags needs distinct offsets")
    columns = entries.counting(diagonals.shape[1], diagonals).expand(diagonals.shape)
    rows = columns - offsets[:, None]
    is_inside = (rows >= 0) & (rows < shape[0]) & (columns < shape[1])
    everything = coo(stack([rows, columns]).flatten(1), diagonals.flatten(), tuple(shape))
    result = entries.kept(everything, is_inside.flatten())
    return entries.from_coo(result, kind_for(layout or layouts.sparse_coo), dtypes.int64)


class SparseType(tensor_types.TensorType):
    """A class such as `sparse.FloatTensor`, which makes COO tensors from sizes or from parts."""

    is_sparse = True

    def __call__(cls, *args: Any, device: devices.DeviceLike = None) -> Tensor:
        if args and isinstance(args[0], Tensor):
            return sparse_coo_tensor(*args, device=device)
        size = geometry.integers(args or (0,))
        return sparse_coo_tensor(size=size, dtype=cls.dtype, device=device or cls._device_type)


def legacy_type(dense: tensor_types.TensorType) -> SparseType:
    fields = {"dtype": dense.dtype, "is_cuda": dense.is_cuda, "__module__": "rushlight.sparse"}
    return SparseType(dense.__name__, (), fields | {"__doc__": SparseType.__doc__})
