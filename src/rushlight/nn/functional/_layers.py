"""The functions behind the linear, embedding and dropout layers."""

from __future__ import annotations

from rushlight._tensor import Tensor
from rushlight.core import dtypes, geometry
from rushlight.operators._support import require_one_device
from rushlight.operators.norms import vector_norm
from rushlight.operators.pointwise import where
from rushlight.operators.products import matmul
from rushlight.operators.sampling import bernoulli

__all__ = ["dropout", "embedding", "linear"]


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`."""
    require_one_device("linear", input=input, weight=weight, bias=bias)
    output = matmul(input, weight.t())
    if bias is None:
        return output
    if bias.dtype is not output.dtype:
        raise RuntimeError(f"linear got an input of {input.dtype} and a bias of {bias.dtype}")
    return output + bias


def padding_row(padding_idx: int, rows: int) -> int:
    if not -rows <= padding_idx < rows:  # of the type that PyTorch raises
        raise AssertionError(f"padding_idx {padding_idx} is not among the {rows} embeddings")
    return padding_idx % rows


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
    """
    if sparse:
        raise NotImplementedError("sparse gradients are not implemented; use sparse=False")
    require_one_device("embedding", input=input, weight=weight)
    if weight.ndim != 2:
        raise RuntimeError(f"embedding needs a matrix of weights, not shape {tuple(weight.shape)}")
    if input.dtype not in (dtypes.int64, dtypes.int32):
        raise RuntimeError(f"embedding needs int64 or int32 indices, not {input.dtype}")
    indices = input.flatten()
    if max_norm is not None:
        _limit_norms(weight.detach(), indices, max_norm, norm_type)
    rows = weight.index_select(0, indices)
    if scale_grad_by_freq and rows.is_floating_point():
        counts = indices.new_zeros(len(weight)).index_add(0, indices, indices.new_ones(len(rows)))
        rows = rows.detach().lerp(rows, counts[indices, None].to(rows.dtype).reciprocal())
    if padding_idx is not None:
        is_padding = indices == padding_row(padding_idx, len(weight))
        rows = where(is_padding.unsqueeze(1), rows.detach(), rows)
    return rows.view(*input.shape, weight.shape[1])


def _limit_norms(table: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> None:
    rows = table.index_select(0, indices)
    norms = vector_norm(rows, norm_type, 1, keepdim=True)
    table[indices] = where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)


def require_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"the dropout probability must be from 0 to 1, not {p}")


def _survivors(input: Tensor, p: float) -> Tensor:
    """Drawn in the order in which the elements lie in memory, as PyTorch draws them."""
    if input.is_contiguous():
        return bernoulli(input, p)
    order = geometry.memory_order(input.shape, input._spec.like().strides)
    return bernoulli(input.permute(order), p).movedim(input._spec.dims, order)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, set each element to 0 with probability `p`, and divide the rest by `1 - p`."""
    require_probability(p)
    if not training or not p:
        return input
    if not input.is_floating_point():
        raise RuntimeError(f"dropout works on floating tensors, not on {input.dtype}")
    factors = _survivors(input, 1 - p) / (1 - p) if p < 1 else 0
    return input.mul_(factors) if inplace else input * factors
