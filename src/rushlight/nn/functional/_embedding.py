"""Looking up rows of a table, one by one or in bags."""

from __future__ import annotations

from rushlight._core import dtypes
from rushlight._ops._support import require_one_device
from rushlight._ops.linalg.norms import vector_norm
from rushlight._ops.pointwise import where
from rushlight._ops.sparsity import rows_of
from rushlight._primitives.copies import check, widened
from rushlight._tensor import Tensor
from rushlight.nn.functional._sequences import positions

__all__ = ["embedding", "embedding_bag"]

BAG_MODES = ("sum", "mean", "max")


def padding_row(padding_idx: int, rows: int) -> int:
    if not -rows <= padding_idx < rows:  # of the type that PyTorch raises
        raise AssertionError(f"padding_idx {padding_idx} is not among the {rows} embeddings")
    return padding_idx % rows


def _require_indices(role: str, tensor: Tensor) -> None:
    if tensor.dtype not in (dtypes.int64, dtypes.int32):
        raise RuntimeError(f"an embedding needs int64 or int32 {role}, not {tensor.dtype}")


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The row of `weight` that each element of `input` names.

    Row `padding_idx` gets no gradient. A row that is read and whose norm exceeds `max_norm` is
    first scaled down, in place. With `scale_grad_by_freq`, a row gets the mean of its gradients.
    With `sparse`, the gradient of `weight` is a sparse tensor of the rows that were read.
    """
    require_one_device("embedding", input=input, weight=weight)
    if weight.ndim != 2:
        raise RuntimeError(f"embedding needs a matrix of weights, not shape {tuple(weight.shape)}")
    _require_indices("indices", input)
    indices = input.flatten()
    if max_norm is not None:
        _limit_norms(weight.detach(), indices, max_norm, norm_type)
    padding = None if padding_idx is None else padding_row(padding_idx, len(weight))
    rows = rows_of(weight, indices, padding) if sparse else weight.index_select(0, indices)
    if scale_grad_by_freq and rows.is_floating_point():
        counts = _counts(indices, len(weight))
        rows = rows.detach().lerp(rows, counts[indices, None].to(rows.dtype).reciprocal())
    if padding is not None:
        rows = where((indices == padding).unsqueeze(1), rows.detach(), rows)
    return rows.view(*input.shape, weight.shape[1])


def _counts(indices: Tensor, bins: int) -> Tensor:
    return indices.new_zeros(bins).index_add(0, indices, indices.new_ones(len(indices)))


def _limit_norms(table: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> None:
    rows = table.index_select(0, indices)
    norms = vector_norm(rows, norm_type, 1, keepdim=True)
    table[indices] = where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)


def bag_of_each(input: Tensor, offsets: Tensor | None, has_end: bool) -> tuple[Tensor, int]:
    """Which bag each index falls in, and how many there are. One more takes what is left over."""
    if input.ndim == 2 and offsets is None:
        return positions(input, len(input)).unsqueeze(1).expand(input.shape).flatten(), len(input)
    if input.ndim != 1 or offsets is None or offsets.ndim != 1:
        raise ValueError(
            "embedding_bag needs a matrix of indices without offsets, or a vector with a vector of "
            f"offsets, not shapes {tuple(input.shape)} and "
            f"{None if offsets is None else tuple(offsets.shape)}"
        )
    _require_indices("offsets", offsets)
    if has_end and not len(offsets):
        raise RuntimeError("include_last_offset needs at least one offset")
    check(offsets[:1] == 0, RuntimeError, "the first bag's offset must be 0")
    check(offsets[:-1] <= offsets[1:], RuntimeError, "the offsets of bags must not decrease")
    check(offsets[-1:] <= len(input), RuntimeError, "an offset is past the {} indices", len(input))
    return _counts(offsets[1:].long(), len(input) + 1)[:-1].cumsum(0), len(offsets) - has_end


def first_maxima(rows: Tensor, bags: Tensor, count: int) -> Tensor:
    """For each bag and column, the first row with the maximum, or `len(rows)` if it has none."""
    rows, shape = rows.detach(), (count + 1, rows.shape[1])
    index = bags.unsqueeze(1).expand(rows.shape)
    peaks = rows.new_zeros(shape).scatter_reduce(0, index, rows, "amax", include_self=False)
    is_peak = (rows == peaks.index_select(0, bags)) | rows.isnan()
    places = where(is_peak, positions(rows, len(rows)).unsqueeze(1), len(rows))
    return bags.new_full(shape, len(rows)).scatter_reduce(0, index, places, "amin")[:count]


def bag_sizes(bags: Tensor, count: int) -> Tensor:
    return _counts(bags, count + 1)[:count]


def _pooled(rows: Tensor, bags: Tensor, count: int, mode: str) -> Tensor:
    if mode == "max":
        places = first_maxima(rows, bags, count)
        with_zeros = rows.new_zeros(len(rows) + 1, rows.shape[1]).slice_scatter(rows, 0, 0, -1)
        return with_zeros.gather(0, places)
    totals = rows.new_zeros(count + 1, rows.shape[1]).index_add(0, bags, rows)[:count]
    if mode == "sum":
        return totals.clone()
    return totals / bag_sizes(bags, count).clamp_min(1).unsqueeze(1)


def _require_sample_weights(factors: Tensor, input: Tensor, weight: Tensor, mode: str) -> None:
    if factors.shape != input.shape:
        raise ValueError(
            f"per_sample_weights needs the input's shape {tuple(input.shape)}, "
            f"not {tuple(factors.shape)}"
        )
    if mode != "sum":
        raise NotImplementedError(f"per_sample_weights needs mode='sum', not {mode!r}")
    if factors.dtype is not weight.dtype:
        raise RuntimeError(f"per_sample_weights must be {weight.dtype}, not {factors.dtype}")


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The sum, mean or maximum of each bag of embeddings. An empty bag gives zeros.

    A bag is a row of a matrix of indices, or the stretch of a vector that starts at an offset.
    Index `padding_idx` is left out of its bag. The other options are those of `embedding`.
    """
    others = {"offsets": offsets, "per_sample_weights": per_sample_weights}
    require_one_device("embedding_bag", input=input, weight=weight, **others)
    if mode not in BAG_MODES:
        raise ValueError(f"mode must be 'sum', 'mean' or 'max', not {mode!r}")
    if mode == "max" and scale_grad_by_freq:
        raise ValueError("scale_grad_by_freq needs mode='sum' or 'mean'")
    if weight.ndim != 2:
        raise ValueError(f"embedding_bag needs a matrix of weights, not {tuple(weight.shape)}")
    if not weight.is_floating_point():
        raise RuntimeError(f"embedding_bag needs floating weights, not {weight.dtype}")
    if per_sample_weights is not None:
        _require_sample_weights(per_sample_weights, input, weight, mode)
    _require_indices("indices", input)
    bags, count = bag_of_each(input, offsets, include_last_offset)
    indices = input.flatten()
    message = "an index is out of bounds for {} embeddings"
    check((indices >= 0) & (indices < len(weight)), RuntimeError, message, len(weight))
    skipped = padding_idx if sparse else None
    rows = embedding(indices, weight, skipped, max_norm, norm_type, scale_grad_by_freq, sparse)
    rows = widened(rows)
    if per_sample_weights is not None:
        rows = rows * per_sample_weights.reshape(-1, 1)
    if padding_idx is not None:
        bags = where(indices == padding_row(padding_idx, len(weight)), count, bags)
    return _pooled(rows, bags, count, mode).to(weight.dtype)
