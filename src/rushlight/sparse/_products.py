"""Matrix products. Their work grows with the stored entries, never with the sparse shape."""

from __future__ import annotations

from rushlight._core import geometry
from rushlight._ops import products
from rushlight._ops._support import Operand, cast, require_one_device, scaled, spec_of
from rushlight._ops.manipulation import cat, stack
from rushlight._primitives.copies import widened
from rushlight._tensor import Tensor
from rushlight.sparse import _entries as entries
from rushlight.sparse import _unstored as unstored
from rushlight.sparse._arithmetic import add
from rushlight.sparse._tensor import (
    COO,
    CSC,
    CSR,
    SparseTensor,
    coo,
    implements,
    indexed_dims,
    is_sparse,
    refuse,
    require_layout,
    with_values,
)

_REDUCTIONS = {"max": "amax", "min": "amin"} | {x: x for x in ("sum", "mean", "amax", "amin")}


def _require_fit(x: Tensor, y: Tensor) -> None:
    require_one_device("a matrix product", input=x, other=y)
    if spec_of(x).dtype is not spec_of(y).dtype:
        raise RuntimeError(f"a matrix product needs one dtype, not {x.dtype} and {y.dtype}")
    if not (x.ndim and y.ndim) or x.shape[-1] != y.shape[-min(y.ndim, 2)]:
        raise RuntimeError(f"shapes {tuple(x.shape)} and {tuple(y.shape)} cannot be multiplied")
    for each in (x, y):
        if is_sparse(each) and not 2 <= indexed_dims(each) == each.ndim:
            refuse("a product of a vector, or of a tensor with dense dimensions,")


def _by_dense(x: SparseTensor, y: Tensor) -> Tensor:
    """Each entry scales a row of `y`, and adds that to its own row of the result."""
    (rows, columns), factors = x._indices_[-2:].unbind(), widened(x._values_)[:, None]
    if x.ndim == 2:
        terms = widened(y).index_select(-2, columns) * factors
        zeros = terms.new_zeros(*y.shape[:-2], len(x), y.shape[-1])
        return cast(zeros.index_add(-2, rows, terms), y.dtype)
    batch, leading = x.shape[:-2], x._indices_[:-2]
    if not geometry.expands_to(y.shape[:-2], batch):
        raise RuntimeError(f"{y._spec_} does not broadcast to the batch of a sparse {x._spec_}")
    source = widened(y).expand(*batch, *y.shape[-2:])
    terms = entries.picked(source, cat([leading, columns[None]])) * factors
    zeros = terms.new_zeros(*x.shape[:-1], y.shape[-1])
    return cast(entries.placed(zeros, x._indices_[:-1], terms), y.dtype)


def _by_sparse(x: SparseTensor, y: SparseTensor) -> SparseTensor:
    """Each entry of `x` is paired with those in one row of `y`, and the products are merged."""
    if x.ndim != 2 or y.ndim != 2:
        refuse("a product of two sparse batches")
    y = entries.coalesce(y)
    left, right = entries.matches(y._indices_[0], x._indices_[1])
    indices = stack([x._indices_[0][left], y._indices_[1][right]])
    terms = widened(x._values_)[left] * widened(y._values_)[right]
    return entries.coalesce(coo(indices, terms, (len(x), y.shape[1]))).to(x.dtype)  # type: ignore[return-value]


@implements("matmul linalg.matmul")
def matmul(input: Tensor, other: Tensor) -> Tensor:
    _require_fit(input, other)
    product = _of_entries(input, other)
    return unstored.settled(unstored.bilinear(product, products.matmul, input, other))


def _of_entries(input: Tensor, other: Tensor) -> Tensor:
    if is_sparse(input):
        x = entries.as_coo(input)
        if is_sparse(other):
            kind = COO if input._kind_ is COO else CSR
            product = _by_sparse(x, entries.as_coo(other))
            return entries.from_coo(product, kind, input._indices_.dtype)
        return _by_dense(x, other) if other.ndim > 1 else _by_dense(x, other[:, None])[..., 0]
    assert is_sparse(other)
    transposed = entries.swapped(entries.as_coo(other), -2, -1)
    if input.ndim == 1:
        return _by_dense(transposed, input[:, None])[..., 0]
    return _by_dense(transposed, input.mT).mT.contiguous()


implements("__rmatmul__")(lambda x, other: matmul(other, x))


def _of_ranks(name: str, x: Tensor, y: Tensor, ranks: tuple[int, int]) -> Tensor:
    if (spec_of(x).ndim, spec_of(y).ndim) != ranks or (ranks[0] == 3 and len(x) != len(y)):
        raise RuntimeError(f"{name} cannot multiply shapes {tuple(x.shape)} and {tuple(y.shape)}")
    return matmul(x, y) if is_sparse(x) or is_sparse(y) else products.matmul(x, y)


implements("mm")(lambda input, mat2: _of_ranks("mm", input, mat2, (2, 2)))
implements("mv")(lambda input, vec: _of_ranks("mv", input, vec, (2, 1)))
implements("bmm")(lambda input, mat2: _of_ranks("bmm", input, mat2, (3, 3)))


def _added(input: Tensor, product: Tensor, beta: Operand, alpha: Operand) -> Tensor:
    if not geometry.expands_to(spec_of(input).shape, product.shape):
        raise RuntimeError(f"{input._spec_} cannot be added to a product of {product._spec_}")
    product, input = _scaled(product, alpha), _scaled(input, beta)
    if not isinstance(beta, Tensor) and beta == 0:  # so that a NaN in `input` has no effect
        return product if is_sparse(input) else product.to_dense(masked_grad=False)
    return add(input, product) if is_sparse(input) or is_sparse(product) else input + product


def _scaled(x: Tensor, factor: Operand) -> Tensor:
    if not is_sparse(x):
        return scaled(x, factor)
    return unstored.bilinear(with_values(x, scaled(x._values_, factor)), scaled, x, factor)


def addmm(
    mat: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Operand = 1, alpha: Operand = 1
) -> Tensor:
    """`beta * mat + alpha * mat1 @ mat2`. A sparse factor gets a gradient only at its entries."""
    return _addmm(mat, unstored.stored(mat1), unstored.stored(mat2), beta=beta, alpha=alpha)


@implements("addmm")
def _addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Operand = 1, alpha: Operand = 1
) -> Tensor:
    return _added(input, _of_ranks("addmm", mat1, mat2, (2, 2)), beta, alpha)


@implements("addmm_")
def addmm_(x: Tensor, mat1: Tensor, mat2: Tensor, **weights: Operand) -> Tensor:
    return x.copy_(_addmm(x, mat1, mat2, **weights))


@implements("addmv")
def addmv(
    input: Tensor, mat: Tensor, vec: Tensor, *, beta: Operand = 1, alpha: Operand = 1
) -> Tensor:
    return _added(input, _of_ranks("addmv", mat, vec, (2, 1)), beta, alpha)


@implements("nn.functional.linear")
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product = _of_ranks("linear", input, weight.t(), (input.ndim, 2))
    return product if bias is None else _added(bias, product, 1, 1)


def spmm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices, of which either may be sparse."""
    return input.mm(mat2) if not is_sparse(mat2) else _of_ranks("spmm", input, mat2, (2, 2))


def mm(mat1: Tensor, mat2: Tensor, reduce: str = "sum") -> Tensor:
    """A matrix product. The terms of a row's stored entries may be reduced another way.

    `reduce` is "sum", "mean", "amax" or "amin". A row without entries gives zeros. A sparse factor
    gets a gradient only at its entries.
    """
    if reduce not in _REDUCTIONS:
        raise RuntimeError(f"reduce must be 'sum', 'mean', 'amax' or 'amin', not {reduce!r}")
    if reduce == "sum":
        return spmm(unstored.stored(mat1), unstored.stored(mat2))
    if not is_sparse(mat1) or is_sparse(mat2) or (mat1.ndim, mat2.ndim) != (2, 2):
        raise RuntimeError(f"reduce={reduce!r} needs a sparse matrix and a dense one")
    _require_fit(mat1, mat2)
    x = entries.as_coo(entries.coalesce(mat1))
    (rows, columns), count = x._indices_.unbind(), len(x._values_)
    if reduce == "mean":
        sizes = entries.summed(rows.new_ones(count), rows, len(x))
        return _by_dense(x, mat2) / sizes.clamp_min(1)[:, None]
    terms = mat2.index_select(0, columns) * x._values_[:, None]
    index, shape, seen = rows[:, None].expand(terms.shape), (len(x), mat2.shape[1]), terms.detach()
    peaks = seen.new_zeros(shape).scatter_reduce(
        0, index, seen, _REDUCTIONS[reduce], include_self=False
    )
    is_peak = (seen == peaks[rows]) | seen.isnan()
    places = entries.counting(count, rows)[:, None].where(is_peak, count)
    firsts = rows.new_full(shape, count).scatter_reduce(0, index, places, "amin")  # among ties
    return cat([terms, terms.new_zeros(1, shape[1])]).gather(0, firsts)


def hspmm(mat1: Tensor, mat2: Tensor) -> Tensor:
    """The product of a COO matrix and a dense one, as a COO tensor of dense rows."""
    require_layout("hspmm", mat1, COO)
    assert is_sparse(mat1)
    used, rows = mat1._indices_[0].unique(return_inverse=True)
    packed = coo(stack([rows, mat1._indices_[1]]), mat1._values_, (len(used), *mat1.shape[1:]))
    values = _of_ranks("hspmm", packed, mat2, (2, 2))
    return coo(used[None], values, (len(mat1), mat2.shape[1]), True)


def smm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of a COO matrix and a dense one, as a COO matrix."""
    hybrid = hspmm(input, mat2)
    rows, values = hybrid._indices().T, hybrid.values()
    pair = rows.expand(values.shape), entries.counting(values.shape[1], rows).expand(values.shape)
    return coo(stack(pair).flatten(1), values.flatten(), hybrid.shape, True)


def sampled_addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Operand = 1, alpha: Operand = 1
) -> Tensor:
    """`beta * input + alpha * mat1 @ mat2`, computed only where `input` has entries."""
    require_layout("sampled_addmm", input, CSR, CSC)
    assert is_sparse(input)
    _require_fit(mat1, mat2)
    fits = mat1.ndim >= 2 and mat1.shape[:-2] == mat2.shape[:-2] and not input.dense_dim()
    if not fits or input.shape != (*mat1.shape[:-1], mat2.shape[-1]) or input.dtype != mat1.dtype:
        raise RuntimeError(
            f"{input._spec_} is not like a product of {mat1._spec_} and {mat2._spec_}"
        )
    indices = entries.as_coo(input)._indices_
    left = entries.picked(widened(mat1), indices[:-1])
    right = entries.picked(widened(mat2).mT, cat([indices[:-2], indices[-1:]]))
    dots = (left * right).sum(-1, dtype=left.dtype).view(input._values_.shape)
    return with_values(input, _added(input._values_, cast(dots, input.dtype), beta, alpha))
