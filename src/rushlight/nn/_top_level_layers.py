"""Layers and activations with the names and arguments that they have at the top level."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rushlight._core import marks
from rushlight._ops.manipulation import cat
from rushlight._ops.pointwise import where
from rushlight._subclasses.interception import expose
from rushlight._tensor import Tensor
from rushlight.nn.functional import (
    _embedding,
    _recurrence,
    bilinear,
    celu,
    celu_,
    cosine_similarity,
    hardshrink,
    pairwise_distance,
    prelu,
    rrelu,
    rrelu_,
    selu,
    selu_,
    threshold,
    threshold_,
)
from rushlight.nn.functional._dropout import dropped, require_probability
from rushlight.nn.functional._recurrence import Weights, one_step

__calls__ = marks.Calls.INTERNAL

__all__ = [
    "alpha_dropout",
    "bilinear",
    "celu",
    "celu_",
    "cosine_similarity",
    "dropout",
    "dropout_",
    "embedding",
    "embedding_bag",
    "feature_alpha_dropout",
    "feature_dropout",
    "gru_cell",
    "hardshrink",
    "lstm_cell",
    "pairwise_distance",
    "prelu",
    "rnn_relu_cell",
    "rnn_tanh_cell",
    "rrelu",
    "rrelu_",
    "selu",
    "selu_",
    "threshold",
    "threshold_",
]


def _dropped(input: Tensor, p: float, train: bool, inplace: bool = False, **kind: bool) -> Tensor:
    require_probability(p, RuntimeError)
    return dropped(input, p, train, inplace, **kind)


def dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """As `nn.functional.dropout`."""
    return _dropped(input, p, train)


def dropout_(input: Tensor, p: float, train: bool) -> Tensor:
    """As `dropout`, in place."""
    return _dropped(input, p, train, inplace=True)


def feature_dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """`dropout` of whole channels, which lie along dimension 1."""
    return _dropped(input, p, train, by_channel=True)


def alpha_dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """As `nn.functional.alpha_dropout`."""
    return _dropped(input, p, train, keeps_moments=True)


def feature_alpha_dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """As `nn.functional.feature_alpha_dropout`."""
    return _dropped(input, p, train, by_channel=True, keeps_moments=True)


def embedding(
    weight: Tensor,
    indices: Tensor,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """As `nn.functional.embedding`, with the table first. A negative `padding_idx` means none."""
    padding = padding_idx if padding_idx >= 0 else None
    return _embedding.embedding(indices, weight, padding, None, 2, scale_grad_by_freq, sparse)


def embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """As `nn.functional.embedding_bag`, with modes 0, 1 and 2 for the sum, mean and maximum.

    It also gives each index's bag, each bag's size, and the row that each maximum came from. In
    the other modes that last result is the sizes again.
    """
    if mode not in range(len(_embedding.BAG_MODES)):
        raise RuntimeError(f"mode must be 0, 1 or 2, not {mode!r}")
    name = _embedding.BAG_MODES[mode]
    options = scale_grad_by_freq, name, sparse, per_sample_weights, include_last_offset, padding_idx
    pooled = _embedding.embedding_bag(indices, weight, offsets, None, 2, *options)
    bags, count = _embedding.bag_of_each(indices, offsets, include_last_offset)
    counted = bags
    if padding_idx is not None:
        counted = where(indices == _embedding.padding_row(padding_idx, len(weight)), count, bags)
    sizes = _embedding.bag_sizes(counted, count)
    if name != "max":
        return pooled, bags, sizes, sizes.clone()
    places = _embedding.first_maxima(weight.index_select(0, indices), counted, count)
    return pooled, bags, sizes, cat([indices, indices.new_zeros(1)]).take(places)


def rnn_tanh_cell(
    input: Tensor,
    hx: Tensor,
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> Tensor:
    """What `nn.RNNCell` computes."""
    return one_step(_recurrence.tanh_step, input, (hx,), Weights(w_ih, w_hh, b_ih, b_hh))[0]


def rnn_relu_cell(
    input: Tensor,
    hx: Tensor,
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> Tensor:
    """What `nn.RNNCell` computes with `relu`."""
    return one_step(_recurrence.relu_step, input, (hx,), Weights(w_ih, w_hh, b_ih, b_hh))[0]


def gru_cell(
    input: Tensor,
    hx: Tensor,
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> Tensor:
    """What `nn.GRUCell` computes."""
    return one_step(_recurrence.gru_step, input, (hx,), Weights(w_ih, w_hh, b_ih, b_hh))[0]


def lstm_cell(
    input: Tensor,
    hx: Sequence[Tensor],
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> tuple[Tensor, ...]:
    """What `nn.LSTMCell` computes."""
    return one_step(_recurrence.lstm_step, input, (hx[0], hx[1]), Weights(w_ih, w_hh, b_ih, b_hh))


if not TYPE_CHECKING:
    expose(globals(), [name for name in __all__ if globals()[name].__module__ == __name__])
