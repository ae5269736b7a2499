"""Printing, copying and pickling."""

from __future__ import annotations

import copy
from typing import Any

from rushlight._core import layouts
from rushlight._core.state import not_replayable
from rushlight._ops import printing
from rushlight._ops.interop import lacks_values
from rushlight._tensor import Tensor
from rushlight.sparse import _unstored as unstored
from rushlight.sparse._construction import sparse_compressed_tensor, sparse_coo_tensor
from rushlight.sparse._tensor import (
    COO,
    CSC,
    CSR,
    SparseTensor,
    implements,
    is_sparse,
    over,
    with_values,
)

_INDEX_NAMES = {
    COO: ("", "indices"),
    CSR: ("crow_indices", "col_indices"),
    CSC: ("ccol_indices", "row_indices"),
}
_OPENING = "tensor("


def _describe_part(name: str, part: Tensor) -> str:
    start = f"{name}={_OPENING}"
    size = f", size={tuple(part.shape)}" * (not part.numel() or lacks_values(part))
    return f"{start}{printing.contents(part, len(_OPENING) + len(start))}{size})"


def describe(x: SparseTensor) -> str:
    names = (*_INDEX_NAMES[x._kind_], "values")
    parts = zip(names, (x._pointers_, x._indices_, x._values_), strict=True)
    shown = [_describe_part(name, part) for name, part in parts if part is not None]
    text = _OPENING + f",\n{' ' * len(_OPENING)}".join(shown)
    usual = printing.suffixes_of(x, not lacks_values(x._values_))
    suffixes = [each for each in usual if each.startswith("device=")]
    suffixes += [f"size={tuple(x.shape)}", f"nnz={x._nnz()}"]
    suffixes += [each for each in usual if each.startswith("dtype=")]
    suffixes += [f"layout={x.layout}"]
    suffixes += [each for each in usual if each.startswith(("grad_fn=", "requires_grad="))]
    text = printing.with_suffixes(text, suffixes, len(_OPENING), force_newline=x._kind_ is COO)
    return f"Parameter containing:\n{text}" if hasattr(x, "_is_param") else text


def saved_form(x: SparseTensor) -> tuple[layouts.layout, tuple[Any, ...]]:
    """The layout and the parts, as PyTorch's files have them."""
    parts = x._indices_, x._values_.detach(), x.shape
    return x.layout, (*parts, x._is_coalesced_) if x._kind_ is COO else (x._pointers_, *parts)


def _rebuild(layout: layouts.layout, parts: tuple[Any, ...], requires_grad: bool = False) -> Tensor:
    """The tensor that `saved_form` describes. Its indices are checked, so any file may ask."""
    if layout is layouts.sparse_coo:
        result = sparse_coo_tensor(*parts[:3], is_coalesced=parts[3:] == (True,))
    else:
        result = sparse_compressed_tensor(*parts, layout=layout)
    return result.requires_grad_(requires_grad)


def _reduce(x: SparseTensor) -> tuple[Any, ...]:
    return _rebuild, (*saved_form(x), x.requires_grad), vars(x) or None


def _copy(x: SparseTensor) -> Tensor:
    result = unstored.reset(over(x, copy.copy(x._values_)))
    vars(result).update(vars(x))
    return result


def _deep_copy(x: SparseTensor, memo: dict[int, Any]) -> Tensor:
    not_replayable("makes a deep copy of a tensor")
    gradient = x.grad if x.is_leaf else None
    result = memo[id(x)] = unstored.reset(with_values(x, copy.deepcopy(x._values_, memo)))
    vars(result).update(copy.deepcopy(vars(x), memo))
    if hasattr(x, "_is_param"):
        result.grad = None
    elif gradient is not None and not is_sparse(gradient):
        result.grad = copy.deepcopy(gradient, memo)
    return result


implements("__format__")(lambda x, format_spec: object.__format__(x, format_spec))
implements("item")(lambda x: _only_element(x).item())
implements("__bool__ is_nonzero")(lambda x: bool(_only_element(x)))


def _only_element(x: SparseTensor) -> Tensor:
    if x.numel() != 1:
        raise RuntimeError(f"a sparse {x._spec_} is not one number")
    return x.to_dense()


for _name, _method in {
    "__repr__": describe,
    "__reduce__": _reduce,
    "__copy__": _copy,
    "__deepcopy__": _deep_copy,
}.items():
    setattr(SparseTensor, _name, _method)
_rebuild.__module__ = "rushlight.sparse"  # which is how pickles name it
